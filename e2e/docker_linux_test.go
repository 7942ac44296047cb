package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestTrialContainersAreRewrittenButTheExportedOneIsNot(t *testing.T) {
	t.Parallel()
	p := newPodmanUser(t)
	const own = "-dit --name mine --restart unless-stopped -p 8000:8000 -v data:/data"
	p.podman("create", "--name", "mine", scriptedImage)
	p.env = append(p.env, "HF_TOKEN=not-for-the-logs")
	p.write("space.yaml", dockerSpace(own+" -e OMP_NUM_THREADS=4", "  env.OMP_NUM_THREADS: [2, 4, 8]\nenv: {MODE: fast, HF_TOKEN: $HF_TOKEN}\n"))
	p.tune(2, "--try", "env.OMP_NUM_THREADS=8").expect(0, "vllm 0.32.0")

	trials, launches := p.trials(), p.launches()
	if len(trials) != 2 || len(launches) != 2 {
		t.Fatalf("%d containers for the trials %+v", len(launches), trials)
	}
	for i, threads := range []string{"OMP_NUM_THREADS=4", "OMP_NUM_THREADS=8"} {
		if args := launches[i].Args; flagOf(args, "--port") == "8000" || flagOf(args, "--host") != "0.0.0.0" {
			t.Errorf("a server ran with %v", args)
		}
		expectContains(t, strings.Join(launches[i].Env, " "), threads, "MODE=fast", "HF_TOKEN=not-for-the-logs")
		expectContains(t, trials[i].Command, `HF_TOKEN="${HF_TOKEN}" docker run `+own, threads, "MODE=fast", "-e HF_TOKEN ", scriptedImage+" org/model --port 8000")
		if trials[i].State != "ok" || strings.Contains(trials[i].Command, "autotune-") || strings.Contains(trials[i].Command, "--host") {
			t.Errorf("trial %+v", trials[i])
		}
	}
	p.podman("rm", "mine") // which fails if the study has removed it

	p.export("--trial", "2", "-o", "serve.sh").expect(0)
	p.spawn("./serve.sh").expect(0)
	await(t, "the exported container listens", time.Minute, func() bool { return strings.Contains(p.podman("logs", "mine"), "listening") })
	bench := p.start("bench", "--url", "http://127.0.0.1:8000", "--requests", "2", "--warmup", "0", "--output-tokens", "4")
	expectContains(t, bench.expect(0).stdout.String(), "2 sent, 2 ok")
	expectContains(t, strings.Join(p.launches()[2].Env, " "), "OMP_NUM_THREADS=8", "MODE=fast", "HF_TOKEN=not-for-the-logs")
	p.podman("rm", "--force", "mine")
}

func TestInitThenStudyOfAContainerOnTheHostsNetwork(t *testing.T) {
	t.Parallel()
	p := newPodmanUser(t)
	const command = "podman run -d --network host --ipc=host " + scriptedImage + " --model org/model --lora-modules summary=/sft"
	p.start("init", "--inspect", "-o", "space.yaml", command).expect(0)
	expectContains(t, p.read("space.yaml"), "vllm 0.32.0", "models: [summary]")
	p.tune(2, briefLoad...).expect(0)
	if trials := p.trials(); trials[0].Command != command || trials[1].State != "ok" {
		t.Errorf("trials %+v", trials)
	}
	if args := p.launches()[0].Args; flagOf(args, "--host") != "127.0.0.1" {
		t.Errorf("the server ran with %v", args)
	}
}

func TestImageIsInspectedBeforeAnyLaunch(t *testing.T) {
	t.Parallel()
	p := newPodmanUser(t)
	p.write("space.yaml", dockerSpace("--network host", "  max-num-batch-tokens: [1, 2]\n"))
	p.tune(1).expect(2, "vllm 0.32.0 has no flag --max-num-batch-tokens", "max-num-batched-tokens")
	p.write("space.yaml", strings.Replace(dockerSpace("--pull=never", ""), "v0.32.0", "v9", 1))
	p.tune(1).expect(2, "space.yaml:1: cannot run the image", "image not known")
	p.write("space.yaml", dockerSpace("--network none", ""))
	p.tune(1).expect(2, "--network none")
	if len(p.launches()) > 0 {
		t.Error("a server was started")
	}
}

func TestCrashedAndInterruptedContainersAreRemoved(t *testing.T) {
	t.Parallel()
	p := newPodmanUser(t)
	p.write("space.yaml", dockerSpace("-dit --restart unless-stopped -p 8000:8000", ""))
	p.script(rule{Launch: 2, Say: "torch.OutOfMemoryError: CUDA out of memory", Exit: 1}, rule{Launch: 3, HangAfter: -1})
	tuner := p.tune(5)
	p.awaitRequestIn(3)
	name, port := p.containers()[0], flagOf(p.launches()[2].Args, "--port")
	got := p.podman("inspect", "--format", "tty={{.Config.Tty}} restart={{.HostConfig.RestartPolicy.Name}} {{.HostConfig.PortBindings}}", name)
	if want := fmt.Sprintf("tty=false restart= map[%[1]s/tcp:[{127.0.0.1 %[1]s}]]", port); strings.Replace(got, "restart=no", "restart=", 1) != want {
		t.Errorf("the container has %s, want %s", got, want)
	}
	tuner.signal(syscall.SIGINT)
	tuner.expect(130)
	if code, left := p.trials()[1].Failure.Code, p.containers(); code != "out-of-memory" || len(left) > 0 {
		t.Errorf("the crash was %q, and %v are left", code, left)
	}
}

// One study is killed in each way in turn, as starting containers is what takes the time.
func TestContainerIsRemovedWhoeverIsKilled(t *testing.T) {
	t.Parallel()
	p := newPodmanUser(t)
	p.write("space.yaml", dockerSpace("--network host", ""))
	p.script(rule{Launch: 2, HangAfter: -1}, rule{Launch: 3, HangAfter: -1}, rule{Launch: 4, HangAfter: -1})

	tuner := p.tune(2)
	p.awaitRequestIn(2)
	tuner.signal(syscall.SIGKILL)
	tuner.wait()
	await(t, "the trial has removed its container", time.Minute, func() bool { return len(processesIn(p.dir)) == 0 })
	if left := p.containers(); len(left) > 0 {
		t.Fatalf("%v outlived the controller", left)
	}

	tuner = p.tune(2)
	p.awaitRequestIn(3)
	p.signalProcess(childOf(tuner.cmd.Process.Pid), syscall.SIGKILL)

	p.awaitRequestIn(4)
	trial := childOf(tuner.cmd.Process.Pid)
	p.signalProcess(trial, syscall.SIGSTOP) // so that it cannot clean up between the two kills
	tuner.signal(syscall.SIGKILL)
	tuner.wait()
	p.signalProcess(trial, syscall.SIGKILL)
	left := p.containers()
	if len(left) != 1 {
		t.Fatalf("only the last container should have outlived both, but there are %v", left)
	}

	p.tune(2).expect(0)
	events := p.podman("events", "--stream=false", "--format", "{{.Status}} {{.Name}}")
	if _, after, _ := strings.Cut(events, "remove "+left[0]); !strings.Contains(after, "create ") {
		t.Errorf("%s was not removed before the next launch:\n%s", left[0], events)
	}
	if trials := ended(p.trials()); len(trials) != 2 || trials[1].State != "ok" {
		t.Errorf("trials %+v", trials)
	}
}
