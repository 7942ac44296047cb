//go:build linux && cgo

package e2e

import "testing"

func TestTrialReportsAnUnderusedAndThrottledGPU(t *testing.T) {
	t.Parallel()
	const thermalSlowdown = 64
	u := newUser(t)
	u.withGPUs()
	u.write("space.yaml", "env: {CUDA_VISIBLE_DEVICES: 1}\n"+seqsSpace)
	busy := twoGPUs(0, 38)
	busy.GPUs[1].ThrottleBits = thermalSlowdown
	u.script(rule{Busy: &busy, FirstTokenMS: 300})
	u.tune(1).expect(0)
	findings := u.trials()[0].Findings
	findings.expect(t, "gpu-underused", "38% on GPU-bbbb")
	findings.expect(t, "throttled", "thermal")
}
