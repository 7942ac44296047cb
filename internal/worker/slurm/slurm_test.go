package slurm

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"autotune/internal/record"
	"autotune/internal/worker"
	"autotune/internal/worker/slurm/srun"
)

func openOffline(t *testing.T, options string) (*cluster, *worker.Pool) {
	backend, _, err := Open(t.Context(), worker.Options{Slurm: &options}, worker.Setup{Offline: true, Log: hclog.NewNullLogger()})
	if err != nil {
		t.Fatal(err)
	}
	pool, err := worker.New(backend, worker.Request{})
	if err != nil {
		t.Fatal(err)
	}
	return backend.(*cluster), pool
}

func TestHostsFromBeforeSlurmAreNotPassedToIt(t *testing.T) {
	_, pool := openOffline(t, "")
	laptop := record.Where{Host: "laptop"}
	if _, err := pool.Allocate(worker.Request{Prefer: &laptop, Pinned: true}); !errors.Is(err, worker.ErrGone) || !pool.Retire(laptop) {
		t.Fatal(err)
	}
	if a, _ := pool.Allocate(worker.Request{}); a.Avoid != nil {
		t.Errorf("it excludes %v", a.Avoid)
	}
}

func TestTimeInTheQueueIsNoOutage(t *testing.T) {
	c, pool := openOffline(t, "")
	synctest.Test(t, func(t *testing.T) {
		for range 3 {
			a, _ := pool.Allocate(worker.Request{})
			time.Sleep(2 * worker.MaxOutage)
			cause := c.submitFailed(srun.Job{}, errors.New("Job has been cancelled"), 2*worker.MaxOutage)
			if err := pool.ConnectFailed(a, cause, c.setup.Log); err != nil {
				t.Fatal(err)
			}
			<-pool.NextRetry()
		}
	})
}

func TestRejectedJobsShapeTheNextOnes(t *testing.T) {
	c, pool := openOffline(t, "--gres=gpu:{gpus}")
	reject := func(job srun.Job) error {
		a, _ := pool.Allocate(worker.Request{})
		return pool.ConnectFailed(a, c.submitFailed(job, rejection{errors.New("invalid")}, 0), c.setup.Log)
	}
	if err := reject(srun.Job{GPUs: 4}); err != nil || c.Capacity(worker.Request{}).MaxGPUs != 3 {
		t.Errorf("after a job of 4 GPUs: %+v, %v", c.Capacity(worker.Request{}), err)
	}
	if err := reject(srun.Job{GPUs: 1}); err == nil {
		t.Error("the baseline's job is asked for again")
	}
	if err := reject(srun.Job{GPUs: 2, Node: "small"}); !errors.Is(err, worker.ErrGone) {
		t.Errorf("after a job on one node: %v", err)
	}
	if a, _ := pool.Allocate(worker.Request{MinHostGPUs: 2}); !slices.Equal(a.Avoid, []string{"small"}) {
		t.Errorf("a job for 2 GPUs excludes %v", a.Avoid)
	}
}

func TestStudyEndsOnlyWhenNodesFailInARow(t *testing.T) {
	_, pool := openOffline(t, "")
	for i, node := range []string{"a", "b", "c", "d", "e", "f", "g"} {
		if i == maxRetiredInARow-1 {
			pool.Succeeded()
		}
		if goesOn := pool.Retire(record.Where{Host: node, Job: "1"}); goesOn != (node != "g") {
			t.Errorf("after node %s, going on is %v", node, goesOn)
		}
	}
}
