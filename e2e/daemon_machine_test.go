package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"autotune/internal/record"
	"autotune/internal/store"
)

func TestDaemonUnitIsValid(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("systemd-analyze"); err != nil {
		t.Skip("systemd-analyze is not installed")
	}
	u := newUser(t)
	u.write("autotune.service", strings.Replace(string(must(os.ReadFile("../docs/autotune.service"))), "%h/go/bin", binDir, 1))
	u.env = append(u.env, "XDG_RUNTIME_DIR="+u.dir)
	// An unknown key is only a warning.
	if said := u.spawn("systemd-analyze", "verify", "--user", "./autotune.service").expect(0).stderr.String(); strings.Contains(said, "autotune.service") {
		t.Error(said)
	}
}

func TestRealLlamaCppThroughTheDaemon(t *testing.T) {
	u, dir := withEngine(t, "llamacpp")
	submitter := u.env
	u.env = os.Environ() // the daemon's PATH has no engine
	d := u.serve()
	d.env = append(submitter, "XDG_STATE_HOME="+d.dir)
	id := d.submit(2, append([]string{"--space", "llamacpp.yaml", "--objective", "p99-ttft", "--concurrency", "2", "--model", filepath.Join(dir, "model.gguf")}, realLoad...)...)
	await(t, "the second trial runs", 5*time.Minute, func() bool { return d.study(id).Activity.Trial == 2 || !d.study(id).Ended.IsZero() })
	d.kill()
	d.expectNothingRunning()
	d.restart()
	if study := d.awaitStudy(id, "finished", ""); study.Progress.Ended != 2 || study.Progress.Best.Metrics["p99-ttft"] <= 0 {
		t.Errorf("%+v", study)
	}
	expectContains(t, d.ask("GET", "/api/v1/studies/"+id+"/trials/1/log", "").body, "model.gguf")
}

// BenchmarkIdleDaemon reads the daemon's resident memory when it is new, when it has started with 500 finished
// studies, and a while after it has served the list, the metrics, and a study of 1,000 trials with its
// page and its report, and last while a dashboard stays open.
func BenchmarkIdleDaemon(b *testing.B) {
	const studies, trials, settling = 500, 1000, 4 * time.Second
	for b.Loop() {
		d := newUser(b).serve()
		resident := func(unit string) {
			var size, pages, mapped float64 // how much of the binary is mapped depends on the page cache
			must(fmt.Sscan(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/statm", d.process.cmd.Process.Pid)))), &size, &pages, &mapped))
			b.ReportMetric(pages*float64(os.Getpagesize())/1e6, unit)
			b.ReportMetric((pages-mapped)*float64(os.Getpagesize())/1e6, unit+"-private")
		}
		measure := func(unit string) {
			time.Sleep(settling)
			resident(unit)
		}
		measure("MB-empty")

		d.write("space.yaml", seqsSpace)
		study := d.awaitStudy(d.submit(3), "finished", "")
		d.kill()
		padTrials(b, study.Folder, trials)
		record := d.read("autotune/queue/1.json")
		for id := 2; id <= studies; id++ {
			d.write(fmt.Sprintf("autotune/queue/%d.json", id), strings.Replace(record, `"id":"1"`, fmt.Sprintf(`"id":"%d"`, id), 1))
			check(b, os.Mkdir(filepath.Join(d.dir, "autotune/studies", fmt.Sprint(id)), 0o755))
		}
		d.restart()
		measure("MB-full")

		for range 5 {
			var listed []studyJSON
			if d.get("/api/v1/studies", &listed); len(listed) != studies || len(d.trialsOf(study.ID)) != trials {
				b.Fatalf("%d studies", len(listed))
			}
			for _, path := range []string{"/metrics", "/studies/1", "/studies/1/report"} {
				d.ask("GET", path, "")
			}
		}
		measure("MB-after-use")

		d.ask("GET", "/studies/1/report", "")
		for range 5 {
			d.ask("GET", "/api/v1/gpus", "")
			time.Sleep(time.Second)
		}
		resident("MB-watched")
	}
}

// padTrials repeats a study's last trial until it has so many.
func padTrials(t testing.TB, folder string, trials int) {
	opened := must(store.Open(t.Context(), folder))
	defer opened.Close()
	snapshot := must(opened.Load())
	var added []*record.Trial
	for number := len(snapshot.Trials) + 1; number <= trials; number++ {
		trial := snapshot.Trials[len(snapshot.Trials)-1]
		trial.Number = number
		added = append(added, &trial)
	}
	check(t, opened.Save(&snapshot.Study, added...))
}
