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

func box(name string, gpus, cores int) Host {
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
	return Request{Engine: vllm.Uninspected(nil), Command: spaces.Command{Args: []string{"vllm", "serve", "m", "-tp", fmt.Sprint(gpus)}}}
}

func poolOf(t interface{ Fatal(...any) }, options Options, hosts ...Host) *Pool {
	p, err := NewPool(options, vllmOn(1), hosts)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestNoGPUCoreOrSlotIsGivenTwice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		gpus := rapid.IntRange(1, 8).Draw(t, "gpus")
		p := poolOf(t, Options{GPUs: "all", SSH: []string{"a", "b"}, Jobs: rapid.IntRange(0, 20).Draw(t, "jobs")}, box("a", gpus, 64), box("b", 2, 64))
		for range 30 {
			if len(p.taken) > 0 && rapid.Bool().Draw(t, "release") {
				p.Release(rapid.SampledFrom(p.taken).Draw(t, "place"))
			}
			width, idle := rapid.IntRange(1, max(gpus, 2)).Draw(t, "width"), len(p.taken) == 0
			if place, err := p.Allocate(vllmOn(width)); err != nil || place == nil && idle || place != nil && len(place.gpus) != width {
				t.Fatalf("for %d GPUs: %+v, %v", width, place, err)
			}
			given := map[string]bool{}
			for _, place := range p.taken {
				names := []string{fmt.Sprint("slot ", place.slot)}
				for _, gpu := range place.gpus {
					names = append(names, gpu.UUID)
				}
				for _, core := range place.cores {
					names = append(names, fmt.Sprint(place.host.Name, core))
				}
				for _, name := range names {
					if given[name] || len(p.taken) > p.Jobs() {
						t.Fatalf("%s is given twice, or %d places are too many", name, len(p.taken))
					}
					given[name] = true
				}
			}
		}
	})
}

func TestCoresFollowTheGPUWhereThereAreEnough(t *testing.T) {
	for cores, want := range map[int][]int{32: {24, 25, 26, 27}, 8: {0, 1, 2, 3}, 6: nil} {
		p := poolOf(t, Options{GPUs: "6,7"}, box("a", 8, cores))
		if place, _ := p.Allocate(vllmOn(1)); !slices.Equal(place.cores, want) {
			t.Errorf("of %d cores it has %v", cores, place.cores)
		}
	}
	alone := vllmOn(1)
	alone.Alone = true
	if place, _ := poolOf(t, Options{GPUs: "all"}, box("a", 8, 64)).Allocate(alone); place.cores != nil {
		t.Errorf("a trial with no neighbour is kept to %v", place.cores)
	}
}

func TestSecondOfAPairKeepsToTheFirstsGPU(t *testing.T) {
	p := poolOf(t, Options{GPUs: "all", SSH: []string{"a", "b"}}, box("a", 4, 8), box("b", 4, 8))
	want, first := vllmOn(2), record.Where{Host: "b", GPUs: []record.GPU{{Index: 3, UUID: "GPU-b3"}}}
	want.Prefer, want.Pinned = &first, true
	place, _ := p.Allocate(want)
	if place.gpus[0].UUID != "GPU-b2" || place.gpus[1].UUID != "GPU-b3" {
		t.Errorf("%+v", place.gpus)
	}
	p.Release(place)
	p.Retire(first)
	if _, err := p.Allocate(want); !errors.Is(err, ErrGone) {
		t.Errorf("got %v", err)
	}
}

func TestOutageIsWaitedOutForHalfAnHour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, begun, tries := poolOf(t, Options{SSH: []string{"a"}}, box("a", 0, 8)), time.Now(), 0
		var err error
		for ; err == nil; tries++ {
			place, _ := p.Allocate(vllmOn(1))
			for place == nil {
				<-p.NextRetry()
				place, _ = p.Allocate(vllmOn(1))
			}
			err = p.ConnectFailed(place, errors.New("no route"), hclog.NewNullLogger())
		}
		if took := time.Since(begun); took < outagePatience || took > outagePatience+2*time.Minute || tries > 40 || !strings.Contains(err.Error(), "no route") {
			t.Errorf("after %v and %d tries: %v", took, tries, err)
		}
	})
}

func TestSrunArguments(t *testing.T) {
	for text, want := range map[string]string{
		"":                                      "--exclude=n1",
		"srun -p gpu \\\r\n  --gres=gpu:{gpus}": "-p|gpu|--gres=gpu:2|--exclude=n1",
		"-x n[7-8] --comment 'a b; c' -N 1":     "-x|n[7-8]|--comment|a b; c|-N|1|--exclude=n[7-8],n1",
		"--exclusive --licenses=x":              "--exclusive|--licenses=x|--exclude=n1",
	} {
		options, err := readSrunOptions(text)
		if got := strings.Join(options.arguments(request{gpus: 2, excluded: []string{"n1"}})[3:], "|"); err != nil || got != want {
			t.Errorf("%q gives %s, %v", text, got, err)
		}
	}
}

func TestTrialDoesNotWaitForEverForTheOnlyWideHost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := poolOf(t, Options{GPUs: "all", SSH: []string{"a", "b"}}, box("a", 1, 8), box("b", 2, 8))
		for begun := time.Now(); time.Since(begun) < 2*outagePatience; <-p.NextRetry() {
			if place, _ := p.Allocate(vllmOn(2)); place != nil && p.ConnectFailed(place, errors.New("no route"), hclog.NewNullLogger()) != nil {
				return
			}
		}
		t.Error("it still waits")
	})
}

func TestSlurmIsNotToldOfHostsFromBeforeIt(t *testing.T) {
	p, want := poolOf(t, Options{Slurm: new("")}, box("n1", 1, 8)), vllmOn(1)
	want.Prefer, want.Pinned = &record.Where{Host: "laptop"}, true
	if _, err := p.Allocate(want); !errors.Is(err, ErrGone) || !p.Retire(*want.Prefer) {
		t.Fatal(err)
	}
	if place, _ := p.Allocate(vllmOn(1)); place.request.excluded != nil {
		t.Errorf("%+v", place.request)
	}
}

func TestTimeInTheQueueIsNoOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := poolOf(t, Options{Slurm: new("")}, box("n1", 1, 8))
		for range 3 {
			place, _ := p.Allocate(vllmOn(1))
			time.Sleep(2 * outagePatience)
			if err := p.ConnectFailed(place, errors.New("Job has been cancelled"), hclog.NewNullLogger()); err != nil {
				t.Fatal(err)
			}
			<-p.NextRetry()
		}
	})
}
