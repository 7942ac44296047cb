package e2e

import (
	"fmt"
	"math"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"autotune/launcher"
)

// startReal starts a real server on a free port, and returns its URL once it is healthy.
func (u *user) startReal(command string) (server *job, url string) {
	port := must(launcher.FreePort())
	server, url = u.spawn("sh", "-c", fmt.Sprintf("exec %s --host 127.0.0.1 --port %d > server.log 2>&1", command, port)), fmt.Sprintf("http://127.0.0.1:%d", port)
	await(u, "the server is healthy", 5*time.Minute, func() bool {
		time.Sleep(200 * time.Millisecond)
		if len(processesIn(u.dir)) == 0 {
			u.Fatalf("%s ended:\n%s", command, u.read("server.log"))
		}
		response, err := http.Get(url + "/health")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
	return server, url
}

// playback is a load test's result, by the names of its metrics.
type playback map[string]float64

func (u *user) benchAt(url string, flags ...string) playback {
	var result struct {
		Metrics      playback
		Requests     struct{ OK float64 }
		PromptTokens float64 `json:"prompt_tokens"`
		OutputTokens float64 `json:"output_tokens"`
	}
	u.start(append([]string{"bench", "--url", url, "--json"}, flags...)...).expect(0).decode(&result)
	result.Metrics["prompt"], result.Metrics["output"] = result.PromptTokens/result.Requests.OK, result.OutputTokens/result.Requests.OK
	return result.Metrics
}

func startEmulatedH100(t testing.TB) (u *user, server *job, url string) {
	u, dir := withEngine(t, "emulated-h100")
	u.env = slices.DeleteFunc(u.env, func(assignment string) bool { return strings.HasPrefix(assignment, "CUDA_VISIBLE_DEVICES=") })
	u.env = append(u.env, "LD_LIBRARY_PATH="+filepath.Join(dir, "lib"))
	server, url = u.startReal("vllm serve " + filepath.Join(dir, "model"))
	return u, server, url
}

// recordAndPlayBack records a load test for as long as it sends, and returns the playback's readings over its own.
func (u *user) recordAndPlayBack(url string, duration time.Duration, load ...string) playback {
	recorder := u.start("record", "--url", url, "--duration", duration.String(), "-o", "traffic.yaml")
	original := u.benchAt(url, append(load, "--duration", duration.String(), "--warmup", "0")...)
	u.Log(recorder.expect(0).stderr.String())
	ratios := u.benchAt(url, "--workload", "traffic.yaml", "--duration", duration.String())
	u.Logf("original %v\nplayback %v", original, ratios)
	for name := range ratios {
		ratios[name] /= original[name]
	}
	return ratios
}

func TestRealRecordingFromVLLMPlaysBack(t *testing.T) {
	t.Parallel()
	u, server, url := startEmulatedH100(t)
	ratios := u.recordAndPlayBack(url, 12*time.Second, "--rate", "8", "--output-tokens", "24")
	for _, name := range []string{"prompt", "output"} {
		if !(math.Abs(ratios[name]-1) <= 0.15) {
			t.Errorf("the playback's %s length is %.2f times the original's", name, ratios[name])
		}
	}
	expectContains(t, u.read("traffic.yaml"), "the metrics of vLLM 0.", "\nrate: ", "\npeak-rate: ", "prefix-hit-rate: ")
	expectContains(t, u.start("diagnose", url, "--duration", "1s", "--json").expect(0).stdout.String(), `"findings": []`)
	u.start("bench", "--url", url, "--workload", "server.log").expect(2, "autotune record --url")
	u.start("record", "server.log").expect(2, "does not have each request's sizes")
	server.signal(syscall.SIGTERM)
	server.wait()
}

// BenchmarkRecording reports the playback's rate, lengths and latencies over the original's.
func BenchmarkRecording(b *testing.B) {
	for name, load := range map[string][]string{
		"chat":  {"--workload", "chat", "--rate", "8"},
		"rag":   {"--workload", "rag", "--rate", "2"},
		"mixed": {"--workload", "chat=4,rag=1", "--rate", "5", "--arrival", "gamma", "--burstiness", "2"},
	} {
		b.Run(name, func(b *testing.B) {
			u, server, url := startEmulatedH100(b)
			u.benchAt(url, "--requests", "8") // the first requests are slow
			for b.Loop() {
				ratios := u.recordAndPlayBack(url, 2*time.Minute, load...)
				for _, name := range []string{"request-rate", "prompt", "output", "p99-ttft", "mean-ttft", "mean-tpot"} {
					b.ReportMetric(ratios[name], name+"-ratio")
				}
			}
			server.signal(syscall.SIGTERM)
			server.wait()
		})
	}
}

func TestRealRecordingFromLlamaCpp(t *testing.T) {
	u, dir := withEngine(t, "llamacpp")
	server, url := u.startReal("llama-server --metrics -m " + filepath.Join(dir, "model.gguf"))
	recorder := u.start("record", "--url", url, "--duration", "10m", "-o", "metrics.yaml")
	await(t, "it records", time.Minute, func() bool { return strings.Contains(recorder.stderr.String(), "recording for") })
	// The second run repeats the first's prompts, so it hits the cache.
	u.write("prompts.txt", strings.Repeat("Tell me a story about a lighthouse. ", 5)+"\n"+strings.Repeat("Name a river. ", 20)+"\n")
	var sent playback
	for range 2 {
		sent = u.benchAt(url, "--workload", "prompts.txt", "--output-tokens", "8", "--warmup", "0", "--concurrency", "1")
	}
	recorder.signal(syscall.SIGINT)
	recorder.expect(130, "output-token-rate: ", "cannot tell the lengths")
	server.signal(syscall.SIGTERM)
	server.wait()

	u.start("record", "server.log", "-o", "traffic.yaml").expect(0, "requests: 4 ", "\nrate: ", "  8: 100%", "the mean was "+strconv.Itoa(int(math.Round(sent["prompt"]))), "prefix-hit-rate: 0.")
	u.start("bench", "--url", url, "--workload", "server.log").expect(2, "autotune record server.log -o")
}
