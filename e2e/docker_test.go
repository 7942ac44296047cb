package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

func dockerSpace(options, more string) string {
	return "command: docker run " + options + " " + scriptedImage + " org/model --port 8000\n" +
		"objective: p50-ttft\nguard-rails: false\nworkload: {concurrency: 2, requests: 8, warmup: 0, output-tokens: 4}\n" +
		"params:\n  max-num-seqs: {min: 1, max: 1000}\n" + more
}

func TestTrialContainersAreRewrittenButTheEmittedCommandIsNot(t *testing.T) {
	t.Parallel()
	d := newDockerUser(newUser(t))
	const own = "-dit --name mine --restart unless-stopped -p 8000:8000 -v /data:/data"
	d.env = append(d.env, "HF_TOKEN=not-for-the-logs")
	d.write("space.yaml", dockerSpace(own+" -e OMP_NUM_THREADS=4", "  env.OMP_NUM_THREADS: [2, 4, 8]\nenv: {MODE: fast, HF_TOKEN: $HF_TOKEN}\n"))
	d.tune(4).expect(0, "vllm 0.32.0")

	trials, servers := d.trials(), d.started()
	if len(ended(trials)) != 4 || len(servers) != 4 || trials[0].Params["env.OMP_NUM_THREADS"] != 4.0 {
		t.Fatalf("%d containers for the trials %+v", len(servers), trials)
	}
	for i, c := range servers {
		port := flagOf(c.args, "--port")
		if port == "8000" || !slices.Equal(c.publish, []string{"127.0.0.1:" + port + ":" + port}) || flagOf(c.args, "--host") != "0.0.0.0" {
			t.Errorf("a server with %v was published as %v", c.args, c.publish)
		}
		if !strings.HasPrefix(c.name, "autotune-") || c.detach || c.tty || c.restart != "" || c.others > 0 {
			t.Errorf("container %+v", c)
		}
		threads := fmt.Sprint("OMP_NUM_THREADS=", trials[i].Params["env.OMP_NUM_THREADS"])
		expectContains(t, strings.Join(c.env, " "), threads, "MODE=fast", "HF_TOKEN=not-for-the-logs")
		expectContains(t, trials[i].Command, `HF_TOKEN="${HF_TOKEN}" docker run `+own, threads, "MODE=fast", "-e HF_TOKEN ", scriptedImage+" org/model --port 8000")
		if trials[i].State != "ok" || strings.Contains(trials[i].Command, "autotune-") || strings.Contains(trials[i].Command, "--host") {
			t.Errorf("trial %+v", trials[i])
		}
	}
}

func TestContainerOnTheHostsNetworkListensOnLoopback(t *testing.T) {
	t.Parallel()
	d := newDockerUser(newUser(t))
	d.write("space.yaml", dockerSpace("--network host", ""))
	d.tune(1).expect(0)
	if c := d.started()[0]; c.publish != nil || c.network != "host" || flagOf(c.args, "--host") != "127.0.0.1" {
		t.Errorf("container %+v", c)
	}
}

func TestImageIsInspectedBeforeAnyLaunch(t *testing.T) {
	t.Parallel()
	d := newDockerUser(newUser(t))
	d.write("space.yaml", dockerSpace("", "  max-num-batch-tokens: [1, 2]\n"))
	d.tune(1).expect(2, "vllm 0.32.0 has no flag --max-num-batch-tokens", "max-num-batched-tokens")
	d.write("space.yaml", strings.Replace(dockerSpace("", ""), "v0.32.0", "v9", 1))
	d.tune(1).expect(2, "space.yaml:1: cannot run the image", "No such image")
	d.write("space.yaml", dockerSpace("--network none", ""))
	d.tune(1).expect(2, "--network none")
	if len(d.started()) > 0 {
		t.Error("a server was started")
	}
}

func TestCrashedAndInterruptedContainersAreRemoved(t *testing.T) {
	t.Parallel()
	d := newDockerUser(newUser(t))
	d.write("space.yaml", dockerSpace("", ""))
	d.script(rule{Launch: 2, Say: "torch.OutOfMemoryError: CUDA out of memory", Exit: 1}, rule{Launch: 3, HangAfter: -1})
	tuner := d.tune(5)
	d.awaitRequestIn(3)
	tuner.signal(syscall.SIGINT)
	tuner.expect(130)
	if code, left := d.trials()[1].Failure.Code, d.names(); code != "out-of-memory" || len(left) > 0 {
		t.Errorf("the crash was %q, and %v are left", code, left)
	}
}

func TestContainerIsRemovedWhoeverIsKilled(t *testing.T) {
	t.Parallel()
	for _, killed := range []string{"controller", "trial", "both"} {
		t.Run(killed, func(t *testing.T) {
			t.Parallel()
			d := newDockerUser(newUser(t))
			d.write("space.yaml", dockerSpace("", ""))
			d.script(rule{Launch: 2, HangAfter: -1})
			tuner := d.tune(3)
			d.awaitRequestIn(2)
			child := childOf(tuner.cmd.Process.Pid)
			switch killed {
			case "controller":
				tuner.signal(syscall.SIGKILL)
				tuner.wait()
				await(t, "the container is gone", time.Minute, func() bool { return len(d.names()) == 0 })
				tuner = d.tune(3)
			case "trial":
				d.signalProcess(child, syscall.SIGKILL)
			case "both":
				d.signalProcess(child, syscall.SIGSTOP) // so that it cannot clean up between the two kills
				tuner.signal(syscall.SIGKILL)
				tuner.wait()
				d.signalProcess(child, syscall.SIGKILL)
				if len(d.names()) != 1 {
					t.Fatal("the container should have outlived both")
				}
				tuner = d.tune(3)
			}
			tuner.expect(0)
			if next := d.started()[2]; next.others > 0 || len(ended(d.trials())) != 3 {
				t.Errorf("the next container found %d others; trials %+v", next.others, d.trials())
			}
		})
	}
}
