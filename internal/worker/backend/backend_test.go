package backend

import (
	"testing"

	"autotune/internal/worker"
)

func TestOfflinePlanNeedsNeitherSSHNorSlurm(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	for jobs, options := range map[int]worker.Options{
		2: {SSH: []string{"a", "b"}, GPUs: "0,1"},
		3: {Slurm: new("--gres=gpu:{gpus}"), Jobs: 3},
	} {
		backend, hosts, err := Open(t.Context(), options, worker.Setup{Offline: true})
		if err != nil || !hosts[0].Offline || !hosts[0].Remote {
			t.Fatalf("%+v: %v", options, err)
		}
		if pool, err := worker.New(backend, worker.Request{}); err != nil || pool.Jobs() != jobs {
			t.Errorf("%+v gives %+v, %v", options, pool, err)
		}
	}
}
