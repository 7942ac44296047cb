//go:build gpu && linux

// Package gpu tests autotune on the first visible NVIDIA GPU, which should be otherwise idle.
//
// It needs NVML, and PyTorch in $PYTHON or python3. The test program holds the server and acts as autotune,
// so it runs by itself on another machine.
package gpu

import (
	"bytes"
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"autotune/internal/cli"
	"autotune/internal/testproc"
	"autotune/probe"
)

const (
	actAsAutotune = "GPU_TEST_IS_AUTOTUNE"
	mib           = 1 << 20
	heldMiB       = 2048
	// slackMiB is by how much two readings of the same used memory may differ.
	slackMiB = 256
)

//go:embed server.py
var server []byte

var (
	python     = cmp.Or(os.Getenv("PYTHON"), "python3")
	isEmulated = os.Getenv("EMULATED_H100_STATE") != ""
)

func TestMain(m *testing.M) {
	if os.Getenv(actAsAutotune) != "" {
		os.Exit(cli.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
	}
	if isEmulated {
		fmt.Println("EMULATED_H100_STATE is set: this tries the tests on an emulation, and says nothing about a GPU.")
	}
	m.Run()
}

var findGPU = sync.OnceValues(func() (uuid string, err error) {
	reader := probe.Open()
	defer reader.Close()
	value, isSet := os.LookupEnv("CUDA_VISIBLE_DEVICES")
	gpus := probe.Visible(reader.GPUs(), value, isSet)
	switch {
	case len(gpus) == 0:
		return "", fmt.Errorf("no GPU is visible. %s", reader.Notice())
	case gpus[0].MemoryUsedBytes == nil || gpus[0].MemoryTotalBytes == nil || gpus[0].Utilization == nil:
		return "", fmt.Errorf("%s does not report its memory and utilization, as under MIG", gpus[0].Name)
	case isEmulated:
		return gpus[0].UUID, nil
	}
	if out, err := exec.Command(python, "-c", "import torch; torch.cuda.init()").CombinedOutput(); err != nil {
		return "", fmt.Errorf("%s has no PyTorch that can use the GPU; set PYTHON to one that has: %w\n%s", python, err, out)
	}
	return gpus[0].UUID, nil
})

// study is a folder with the server and a space for it.
type study struct {
	*testing.T
	dir, uuid string
	idle      probe.GPU
}

// The second value of hold-mib is more than the GPU has. It is asked for at once, so other users of the GPU lose nothing.
const space = `command: "'%s' server.py --port {port} --hold-mib %[2]d"
objective: throughput
guard-rails: false
workload: {api: completions, concurrency: 2, warmup: 0, prompt-tokens: 16, output-tokens: 8}
params: {hold-mib: [%[2]d, %[3]d, %[4]d]}
`

func newStudy(t *testing.T) *study {
	uuid, err := findGPU()
	if err != nil && isEmulated {
		t.Fatal(err)
	} else if err != nil {
		fmt.Fprintf(os.Stderr, "%s is skipped: %v\n", t.Name(), err)
		t.SkipNow()
	}
	s := &study{T: t, dir: t.TempDir(), uuid: uuid}
	s.idle, _ = s.probe()
	s.check(os.WriteFile(filepath.Join(s.dir, "server.py"), server, 0o644))
	s.check(os.WriteFile(filepath.Join(s.dir, "space.yaml"), fmt.Appendf(nil, space, python, heldMiB, heldMiB/2, s.tooMuchMiB()), 0o644))
	return s
}

func (s *study) tooMuchMiB() uint64 { return *s.idle.MemoryTotalBytes/mib + 1024 }

func (s *study) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *study) autotune(args ...string) *exec.Cmd {
	self, err := os.Executable()
	s.check(err)
	cmd := exec.Command(self, args...)
	cmd.Dir, cmd.Env = s.dir, append(os.Environ(), actAsAutotune+"=1", "CUDA_VISIBLE_DEVICES="+s.uuid)
	return cmd
}

func (s *study) decode(into any, args ...string) {
	s.Helper()
	out, err := s.autotune(append(args, "--json")...).Output()
	s.check(err)
	s.check(json.Unmarshal(out, into))
}

func (s *study) probe() (gpu probe.GPU, driver string) {
	var machine struct {
		GPUs   []probe.GPU
		Driver string
	}
	s.decode(&machine, "probe")
	for _, gpu = range machine.GPUs {
		if gpu.UUID == s.uuid {
			return gpu, machine.Driver
		}
	}
	s.Fatalf("autotune probe does not list %s", s.uuid)
	return gpu, ""
}

// addedMiB is how much more memory is in use than before the study.
func (s *study) addedMiB() float64 {
	gpu, _ := s.probe()
	return (float64(*gpu.MemoryUsedBytes) - float64(*s.idle.MemoryUsedBytes)) / mib
}

// tune starts the study, in a process group of its own. Its output is logged if the test fails.
func (s *study) tune(trials int, flags ...string) *exec.Cmd {
	cmd := s.autotune(append([]string{"--space", "space.yaml", "--study", "study", "--trials", strconv.Itoa(trials),
		"--confirm", "0", "--no-output-check", "--no-early-stop"}, flags...)...)
	var said bytes.Buffer
	cmd.Stderr, cmd.SysProcAttr, cmd.WaitDelay = &said, &syscall.SysProcAttr{Setpgid: true}, time.Second
	s.check(cmd.Start())
	s.Cleanup(func() {
		if cmd.ProcessState == nil {
			_ = testproc.SignalGroup(cmd, syscall.SIGINT)
			_ = cmd.Wait()
		}
		if s.Failed() {
			s.Log(said.String())
		}
	})
	return cmd
}

type trial struct {
	State   string
	Failure struct{ Code, Message string }
	GPUs    []probe.Usage
}

func (s *study) trials() (trials []trial) {
	s.decode(&trials, "trials", "--study", "study")
	return trials
}

func (s *study) await(what string, happened func() bool) {
	s.Helper()
	for start := time.Now(); !happened(); time.Sleep(100 * time.Millisecond) {
		if time.Since(start) > 2*time.Minute {
			s.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (s *study) awaitLoad() {
	s.Helper()
	s.await("the server has a request", func() bool { _, err := os.Stat(filepath.Join(s.dir, "loaded")); return err == nil })
}
