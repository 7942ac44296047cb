package engine

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"autotune/probe"
	"autotune/spaces"
)

// fakePrograms is a machine with these programs, all of which are one engine.
type fakePrograms struct {
	programs      []string
	version, help string
}

func (f fakePrograms) LookPath(_ context.Context, program string, _ []string) (string, error) {
	if !slices.Contains(f.programs, program) {
		return "", exec.ErrNotFound
	}
	return "/bin/" + program, nil
}

func (f fakePrograms) Output(_ context.Context, args, _ []string, _ time.Duration) (string, int, error) {
	if strings.HasPrefix(args[len(args)-1], "--help") {
		return f.help, 0, nil
	}
	return f.version, 0, nil
}

func machineWith(version, help string, programs ...string) Machine {
	return Machine{Name: "worker", Programs: fakePrograms{programs, version, help}, Log: hclog.NewNullLogger()}
}

func shippedSpace(t *testing.T, name string) (*Engine, *spaces.Space) {
	t.Helper()
	space, err := spaces.Load(name+".yaml", nil)
	if err != nil {
		t.Fatal(err)
	}
	e, space, err := ForSpace(space)
	if err != nil {
		t.Fatal(err)
	}
	return e, space
}

func summary(space *spaces.Space) string {
	text := fmt.Sprint(space.Command, space.Constraints())
	for _, p := range space.Params {
		text += fmt.Sprintln(p.Name, p, p.IsConditional())
	}
	return text
}

func TestTheCallersSpaceIsLeftAsItIs(t *testing.T) {
	for name, help := range map[string]string{"vllm": newVLLMHelp, "sglang": sglangHelp, "llamacpp": llamaCppHelp} {
		e, space := shippedSpace(t, name)
		before := summary(space)
		adapted, err := e.Adapt(t.Context(), space, machineWith("1.0.0+cpu", help, "vllm", "python3", "llama-server"))
		if err != nil || summary(adapted.Space) == before || summary(space) != before {
			t.Errorf("%s: error %v; it was\n%s\nand is\n%s", name, err, before, summary(space))
		}
	}
	bare := &spaces.Space{Engine: spaces.Setting{Value: "vllm"}}
	if _, completed, err := ForSpace(bare); err != nil || bare.Command.Args != nil || completed.Command.Args == nil {
		t.Errorf("error %v, and the caller's command is %v", err, bare.Command)
	}
}

func TestPythonIsChosenForAllMachinesBeforeTheyAreAskedInParallel(t *testing.T) {
	e, space := shippedSpace(t, "sglang")
	both, only3 := machineWith("1.0.0", sglangHelp, "python", "python3"), machineWith("1.0.0", sglangHelp, "python3")
	for want, others := range map[string][]Machine{"python": {both, both}, "python3": {both, only3, only3}} {
		adapted, err := e.Adapt(t.Context(), space, both, others...)
		if err != nil {
			t.Fatal(err)
		}
		var asking sync.WaitGroup
		for _, machine := range append(others, only3) {
			asking.Go(func() {
				_, absent := machine.Programs.LookPath(t.Context(), want, nil)
				if version, err := adapted.VersionOn(t.Context(), adapted.Space, machine); !errors.Is(err, absent) || (version == "1.0.0") != (absent == nil) {
					t.Errorf("with %s: version %q, error %v", want, version, err)
				}
			})
		}
		if asking.Wait(); adapted.Space.Command.Args[0] != want {
			t.Errorf("the command runs %s, want %s", adapted.Space.Command.Args[0], want)
		}
	}
}

func TestAVX512IsTheWorkersAndNotTheControllers(t *testing.T) {
	e, space := shippedSpace(t, "vllm")
	for _, has := range []bool{true, false} {
		machine := machineWith("0.32.0+cpu", oldVLLMHelp, "vllm")
		machine.Host = probe.Host{AVX512F: has}
		adapted, err := e.Adapt(t.Context(), space, machine)
		if err != nil || (adapted.Space.Param("kv-cache-dtype") != nil) != has {
			t.Errorf("with AVX-512 %v: error %v, notes %v", has, err, adapted.Notes)
		}
	}
}

func TestAnAbsentEngineIsAnErrorOrAWarning(t *testing.T) {
	e, space := shippedSpace(t, "vllm")
	if _, err := e.Adapt(t.Context(), space, machineWith("", "")); !errors.As(err, new(*spaces.Error)) {
		t.Errorf("got %v", err)
	}
	if adapted, err := e.AdaptIfInstalled(t.Context(), space, machineWith("", "")); err != nil || len(adapted.Notes) != 1 || !adapted.Notes[0].Warning {
		t.Errorf("error %v, notes %v", err, adapted.Notes)
	}
}
