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
	if adapted, err := e.AdaptIfInstalled(t.Context(), space, machineWith("", "")); err != nil || len(adapted.Notes) != 2 || !adapted.Notes[0].Warning || adapted.Notes[1].Warning {
		t.Errorf("error %v, notes %v", err, adapted.Notes)
	}
}

// slowRegistry is a container client whose image takes an hour to pull.
type slowRegistry struct {
	fakePrograms
	pulled *bool
}

func (s slowRegistry) Output(ctx context.Context, args, env []string, timeout time.Duration) (string, int, error) {
	if *s.pulled = *s.pulled || args[1] != "image" && timeout > time.Hour; !*s.pulled {
		return "", 1, errors.New("no such image, or not in time")
	}
	return s.fakePrograms.Output(ctx, args, env, timeout)
}

func TestHelpIsReadAfterALongPull(t *testing.T) {
	space, a := install(t, "command: docker run vllm/vllm-openai m\nparams: {max-num-seqs: [1, 2]}", "")
	for _, noPull := range []bool{false, true} {
		machine := machineWith("0.6.5", oldVLLMHelp, "docker")
		machine.Programs, machine.NoPull = slowRegistry{machine.Programs.(fakePrograms), new(false)}, noPull
		if adapted, err := a.Adapt(t.Context(), space, machine); err != nil || adapted.Lists("max-num-seqs") == noPull {
			t.Errorf("with NoPull %v: error %v, help %v", noPull, err, adapted.help)
		}
	}
}

func TestChunkedPrefillIsTurnedOffOnlyWhereThatIsSupported(t *testing.T) {
	e, space := shippedSpace(t, "vllm")
	for version, supported := range map[string]bool{"0.6.5": true, "0.10.2": false, "0.32.0": false, "": false} {
		adapted, err := e.Adapt(t.Context(), space, machineWith(version, oldVLLMHelp, "vllm"))
		if err != nil || (adapted.Space.Param("enable-chunked-prefill") != nil) != supported || adapted.Space.Param("max-num-batched-tokens").IsConditional() != supported {
			t.Errorf("%s: error %v, space %s", version, err, summary(adapted.Space))
		}
	}
}

func TestHostsMemoryBoundsTheShareOfAGPUThatHasNone(t *testing.T) {
	const param = "\nparams: {gpu-memory-utilization: [0.8, 0.95], max-num-seqs: [1, 2]}"
	for _, c := range []struct {
		space, want string
		warns       bool
	}{
		{"adapt: true\ncommand: vllm serve m", "--gpu-memory-utilization 0.65] []} []gpu-memory-utilization 0.45, 0.55, 0.65", false},
		{"adapt: true\ncommand: vllm serve m --gpu-memory-utilization 0.8", "0.8] []} []max-num-seqs", true},
		{"command: vllm serve m", "m] []} []gpu-memory-utilization 0.8, 0.95", true},
	} {
		space, a := install(t, c.space+param, oldVLLMHelp)
		a.Host.MemoryTotalBytes, a.GPUs = 120<<30, []probe.GPU{{Name: "NVIDIA GB10"}}
		if err := a.run(); err != nil || !strings.Contains(summary(space), c.want) || slices.ContainsFunc(a.Notes, func(n Note) bool { return n.Warning }) != c.warns {
			t.Errorf("%s: error %v, notes %v, space %s", c.space, err, a.Notes, summary(space))
		}
	}
}

func TestFlagsThatAnErrorCallsUnknown(t *testing.T) {
	_, a := install(t, "command: vllm serve m\nparams: {a: [1]}", "")
	for message, want := range map[string]bool{
		"exit status 2: vllm: error: unrecognized arguments: --other 1 --enable-x=2": true,
		"vllm: error: unrecognized arguments: --no-enable-x":                         true,
		"error: invalid argument: --enable-x":                                        true,
		"error: unrecognized arguments: --enable-xy enable-x":                        false,
		"error: ambiguous option: --enable could match --enable-x, --enable-y":       false,
		"error: argument --enable-x: invalid choice: 'a'":                            false,
	} {
		if a.CallsUnknown(message, "enable-x") != want {
			t.Errorf("%s: want %v", message, want)
		}
	}
}
