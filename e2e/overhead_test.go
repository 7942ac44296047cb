package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"autotune/launcher"
)

// BenchmarkTrialOverhead times a study's trials against the same work done bare: start a server, wait for it, run a
// command, stop the server. The difference is what the tuner adds to a trial.
func BenchmarkTrialOverhead(b *testing.B) {
	const trials, measure = 40, `echo '{"cost": 1}'`
	var bare, tuned time.Duration
	for b.Loop() {
		u := newUser(b)
		begun := time.Now()
		for range trials {
			port := strconv.Itoa(must(launcher.FreePort()))
			server := u.spawn(filepath.Join(binDir, "server"), "--port", port)
			await(b, "the server is ready", time.Minute, func() bool {
				response, err := http.Get("http://127.0.0.1:" + port + "/health")
				return err == nil && response.Body.Close() == nil
			})
			u.spawn("sh", "-c", measure).expect(0)
			server.signal(syscall.SIGTERM)
			server.wait()
		}
		bare += time.Since(begun)

		check(b, os.Remove(filepath.Join(u.dir, "launches.jsonl")))
		u.write("space.yaml", fmt.Sprintf("command: server --port {port}\nparams: {a: {min: 1, max: 100}, b: [x, y, z], c: {min: 0.1, max: 0.9}}\nobjective: min:cost\nmeasure: |\n  %s", measure))
		begun = time.Now()
		u.tune(trials, "--no-output-check").expect(0) // its requests are the server's time
		tuned += time.Since(begun)
	}
	launches := float64(b.N * trials)
	b.ReportMetric(bare.Seconds()/launches, "bare-s/trial")
	b.ReportMetric((tuned-bare).Seconds()/launches, "added-s/trial")
	b.ReportMetric((tuned-bare).Seconds()/launches/0.3, "of-target")
}
