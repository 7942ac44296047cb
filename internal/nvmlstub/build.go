// Package nvmlstub gives tests a stand-in for NVIDIA's libnvidia-ml.so.1, so that
// the real binding runs on a machine without a GPU. Only tests may import it.
//
// The loader reads LD_LIBRARY_PATH when a process starts, so the stub serves
// child processes: start them with Env.
package nvmlstub

import (
	_ "embed"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
)

// StateVariable names the environment variable that holds the state file's path.
const StateVariable = "NVML_STUB_STATE"

//go:embed driver/nvml.c
var source string

// Minimal is the least with which GPUs, their memory and their utilization can be read.
var Minimal = []string{
	"nvmlInit_v2", "nvmlShutdown", "nvmlDeviceGetCount_v2", "nvmlDeviceGetHandleByIndex_v2",
	"nvmlDeviceGetName", "nvmlDeviceGetUUID", "nvmlDeviceGetMemoryInfo", "nvmlDeviceGetUtilizationRates",
}

// Old is a driver with only the first version of each reading, and no energy counter or MIG.
var Old = append([]string{
	"nvmlErrorString", "nvmlSystemGetDriverVersion", "nvmlDeviceGetPowerUsage",
	"nvmlDeviceGetCurrentClocksThrottleReasons", "nvmlDeviceGetComputeRunningProcesses",
}, Minimal...)

// Build compiles the stub and returns the folder that holds it. The library exports
// only the given symbols, or all of them if none is given. The test is skipped
// off Linux and where there is no C compiler.
func Build(t testing.TB, symbols ...string) (libDir string) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("NVML is read on Linux only")
	}
	cc, err := exec.LookPath("cc")
	if err != nil {
		t.Skip("the NVML stub needs a C compiler")
	}
	if len(symbols) == 0 {
		symbols = []string{"nvml*"}
	}
	libDir = t.TempDir()
	library, exported := filepath.Join(libDir, "libnvidia-ml.so.1"), strings.Join(symbols, "; ")
	if binary, ok := compiled.Load(exported); ok {
		check(t, os.WriteFile(library, binary.([]byte), 0o755))
		return libDir
	}
	exports := filepath.Join(libDir, "exports.map")
	check(t, os.WriteFile(exports, []byte("{ global: "+exported+"; local: *; };\n"), 0o644))
	compile := exec.Command(cc, "-shared", "-fPIC", "-Wl,-soname,libnvidia-ml.so.1", "-Wl,--version-script="+exports, "-o", library, "-x", "c", "-")
	compile.Stdin = strings.NewReader(source)
	if output, err := compile.CombinedOutput(); err != nil {
		t.Fatalf("compiling the NVML stub: %v\n%s", err, output)
	}
	binary, err := os.ReadFile(library)
	check(t, err)
	compiled.Store(exported, binary)
	return libDir
}

// compiled holds the libraries built so far, by the symbols that they export.
var compiled sync.Map

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Env returns the variables that make a child process load the stub in libDir and read statePath.
func Env(libDir, statePath string) []string {
	search := libDir
	if inherited := os.Getenv("LD_LIBRARY_PATH"); inherited != "" {
		search += ":" + inherited
	}
	return []string{"LD_LIBRARY_PATH=" + search, StateVariable + "=" + statePath}
}
