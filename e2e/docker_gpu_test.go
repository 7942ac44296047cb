//go:build linux && cgo

package e2e

import (
	"strings"
	"testing"
)

func TestContainerGetsTheGPUThatItsTrialReads(t *testing.T) {
	t.Parallel()
	d := newDockerUser(newUser(t))
	d.withGPUs()
	const own = "--gpus all -e CUDA_VISIBLE_DEVICES=1"
	d.write("space.yaml", dockerSpace(own, ""))
	d.tune(1).expect(0)
	trial, c := d.trials()[0], d.started()[0]
	if len(trial.GPUs) != 1 || trial.GPUs[0].UUID != "GPU-bbbb" || c.gpus != `"device=GPU-bbbb"` || strings.Contains(strings.Join(c.env, " "), "CUDA_VISIBLE") {
		t.Errorf("the trial read %+v, and its container was %+v", trial.GPUs, c)
	}
	expectContains(t, trial.Command, "--gpus all", "CUDA_VISIBLE_DEVICES=1")
	expectContains(t, d.start("init", "docker run "+own+" "+scriptedImage+" m").expect(0).stdout.String(), "on 1 x Stub (80 GiB)")
}
