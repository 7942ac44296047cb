package worker

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"pgregory.net/rapid"

	"autotune/internal/engine"
	"autotune/internal/record"
	_ "autotune/internal/seeded"
	"autotune/internal/trial"
	"autotune/probe"
	"autotune/spaces"
)

func host(name string, gpus, cores int) Host {
	m := trial.Machine{Host: probe.Host{Hostname: name, Cores: cores}}
	for i := range gpus {
		m.GPUs = append(m.GPUs, probe.GPU{Index: i, UUID: fmt.Sprint("GPU-", name, i), Name: "Stub"})
	}
	for i := range cores {
		m.Cores = append(m.Cores, i)
	}
	return Host{Name: name, Machine: m}
}

func vllmOn(gpus int) Request {
	vllm, _ := engine.Named("vllm")
	return Request{Engine: vllm.Defaults(nil), Command: spaces.Command{Args: []string{"vllm", "serve", "m", "-tp", fmt.Sprint(gpus)}}}
}

func poolOf(t interface{ Fatal(...any) }, options Options, hosts ...Host) *Pool {
	p, err := New(NewMachines(options, hosts), vllmOn(1))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestNoGPUCoreOrSlotIsGivenTwice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		gpus := rapid.IntRange(1, 8).Draw(t, "gpus")
		p := poolOf(t, Options{GPUs: "all", SSH: []string{"a", "b"}, Jobs: rapid.IntRange(0, 20).Draw(t, "jobs")}, host("a", gpus, 64), host("b", 2, 64))
		for range 30 {
			if len(p.held) > 0 && rapid.Bool().Draw(t, "release") {
				p.Release(rapid.SampledFrom(p.held).Draw(t, "allocation"))
			}
			count, idle := rapid.IntRange(1, max(gpus, 2)).Draw(t, "count"), len(p.held) == 0
			if a, err := p.Allocate(vllmOn(count)); err != nil || a == nil && idle || a != nil && len(a.GPUs) != count {
				t.Fatalf("for %d GPUs: %+v, %v", count, a, err)
			}
			given := map[string]bool{}
			for _, a := range p.held {
				names := []string{fmt.Sprint("slot ", a.Slot)}
				for _, gpu := range a.GPUs {
					names = append(names, gpu.UUID)
				}
				for _, core := range a.Cores {
					names = append(names, fmt.Sprint(a.Host.Name, core))
				}
				for _, name := range names {
					if given[name] || len(p.held) > p.Jobs() {
						t.Fatalf("%s is given twice, or %d allocations are too many", name, len(p.held))
					}
					given[name] = true
				}
			}
		}
	})
}

func TestCoresFollowTheGPUWhereThereAreEnough(t *testing.T) {
	for cores, want := range map[int][]int{32: {24, 25, 26, 27}, 8: {0, 1, 2, 3}, 6: nil} {
		p := poolOf(t, Options{GPUs: "6,7"}, host("a", 8, cores))
		if a, _ := p.Allocate(vllmOn(1)); !slices.Equal(a.Cores, want) {
			t.Errorf("of %d cores it has %v", cores, a.Cores)
		}
	}
	alone := vllmOn(1)
	alone.Alone = true
	if a, _ := poolOf(t, Options{GPUs: "all"}, host("a", 8, 64)).Allocate(alone); a.Cores != nil {
		t.Errorf("a trial with no neighbour is kept to %v", a.Cores)
	}
}

func TestPinnedTrialKeepsToItsGPU(t *testing.T) {
	p := poolOf(t, Options{GPUs: "all", SSH: []string{"a", "b"}}, host("a", 4, 8), host("b", 4, 8))
	request, first := vllmOn(2), record.Where{Host: "b", GPUs: []record.GPU{{Index: 3, UUID: "GPU-b3"}}}
	request.Prefer, request.Pinned = &first, true
	a, _ := p.Allocate(request)
	if a.GPUs[0].UUID != "GPU-b2" || a.GPUs[1].UUID != "GPU-b3" {
		t.Errorf("%+v", a.GPUs)
	}
	p.Release(a)
	p.Retire(first)
	if _, err := p.Allocate(request); !errors.Is(err, ErrGone) {
		t.Errorf("got %v", err)
	}
}

func TestOutageIsWaitedOutForHalfAnHour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, begun, tries := poolOf(t, Options{SSH: []string{"a"}}, host("a", 0, 8)), time.Now(), 0
		var err error
		for ; err == nil; tries++ {
			a, _ := p.Allocate(vllmOn(1))
			for a == nil {
				<-p.NextRetry()
				a, _ = p.Allocate(vllmOn(1))
			}
			err = p.ConnectFailed(a, errors.New("no route"), hclog.NewNullLogger())
		}
		if took := time.Since(begun); took < MaxOutage || took > MaxOutage+2*time.Minute || tries > 40 || !strings.Contains(err.Error(), "no route") {
			t.Errorf("after %v and %d tries: %v", took, tries, err)
		}
	})
}

func TestTrialDoesNotWaitForEverForTheOnlyHostWithEnoughGPUs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := poolOf(t, Options{GPUs: "all", SSH: []string{"a", "b"}}, host("a", 1, 8), host("b", 2, 8))
		for begun := time.Now(); time.Since(begun) < 2*MaxOutage; <-p.NextRetry() {
			if a, _ := p.Allocate(vllmOn(2)); a != nil && p.ConnectFailed(a, errors.New("no route"), hclog.NewNullLogger()) != nil {
				return
			}
		}
		t.Error("it still waits")
	})
}
