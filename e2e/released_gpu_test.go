//go:build linux && cgo

package e2e

import (
	"encoding/json"
	"maps"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"autotune/internal/nvmlstub"
)

// The studies of the stored daemon that had not ended for good. The first five had.
const storedFailed, storedPaused, storedRunning, storedQueued = "6", "7", "8", "9"

func (d *daemon) route(method, path, body string) result {
	d.Helper()
	got := d.ask(method, "/api/v1"+path, body)
	if !json.Valid([]byte(got.body)) || got.header.Get("Content-Type") != "application/json" {
		d.Fatalf("%s %s: %+v", method, path, got)
	}
	return result{got.status, json.RawMessage(got.body)}
}

// pinResultShapes pins each result's status, and the shape of its output.
func pinResultShapes(results any) any {
	for _, r := range results.(map[string]any) {
		if r := r.(map[string]any); r["output"] != nil {
			r["output"] = pinShape(r["output"])
		}
	}
	return results
}

func TestReleasedDaemonFolderOpensAndResumes(t *testing.T) {
	forEachReleased(t, "*/daemon/files", func(t *testing.T, fixture string) {
		u := newUser(t)
		u.restore(fixture)
		u.withRestoredGPUs()
		d := u.serve()
		stored := map[string]result{}
		for _, id := range []string{"1", "2", "3", "4", "5", storedFailed, storedPaused} {
			stored["GET /studies/"+id] = d.route("GET", "/studies/"+id, "")
			stored["GET /studies/"+id+"/trials"] = d.route("GET", "/studies/"+id+"/trials", "")
		}
		stored["status 1"] = d.start("status", "1", "--json").result()
		stored["POST /studies/1/resume"] = d.route("POST", "/studies/1/resume", "")
		stored["GET /studies/99"] = d.route("GET", "/studies/99", "")
		stored["POST /studies"] = d.route("POST", "/studies", "{}")
		d.expectGolden(filepath.Join(fixture, "stored.json"), stored, pinValues)
		expectContains(t, d.ask("GET", "/api/v1/studies/1/trials/1/log", "").body, "listening on")

		d.write("open", "")
		d.awaitStudy(storedRunning, "finished", "")
		if queued := d.awaitStudy(storedQueued, "finished", ""); queued.Deadline.Sub(queued.Started) != time.Hour {
			t.Errorf("the queued study lost its --time: %+v", queued)
		}
		await(t, "its hook is done", time.Minute, func() bool { return d.study(storedQueued).OnEnd == "done" })
		if told := d.read("told"); told != "finished from-the-submitter\n" {
			t.Errorf("the hook was told %q", told)
		}
		d.start("resume", storedFailed).expect(0)
		d.awaitStudy(storedFailed, "finished", "")

		// Another process disturbed two trials of the paused study. It disturbs the third too, which must count.
		d.start("resume", storedPaused).expect(0)
		await(t, "the third trial has ended", time.Minute, func() bool {
			trials := d.trialsOf(storedPaused)
			return len(trials) > 2 && trials[2].State != "running"
		})
		if third := d.trialsOf(storedPaused)[2]; third.State != "ok" {
			t.Fatalf("the stored interference was not counted: the third trial is %s", third.State)
		}
		check(t, nvmlstub.Write(filepath.Join(d.dir, "gpus.state"), idleGPUs()))
		d.awaitStudy(storedPaused, "finished", "")
		resumed := map[string][]string{}
		for _, id := range []string{storedRunning, storedQueued, storedFailed, storedPaused} {
			for _, trial := range d.trialsOf(id) {
				resumed[id] = append(resumed[id], trial.Phase+" "+trial.State)
			}
		}
		d.expectGolden(filepath.Join(fixture, "resumed.json"), resumed, pinValues)
	})
}

func TestReleasedDaemonOutputsRemain(t *testing.T) {
	forEachReleased(t, "*/daemon", func(t *testing.T, release string) {
		u := newUser(t)
		check(t, nvmlstub.Write(u.withGPUs(), detailedGPUs(0)))
		d := u.serve()
		d.write("space.yaml", gatedSpace)
		id := d.submit(1, "--on-end", "cat >told.json")
		d.awaitTrial(id)
		var running struct{ Activity json.RawMessage }
		d.get("/api/v1/studies/"+id, &running)
		results := map[string]result{
			"activity":               {Output: running.Activity},
			"GET /gpus":              d.route("GET", "/gpus", ""),
			"submit":                 d.start("submit", "--space", "space.yaml", "--json").result(),
			"pause":                  d.start("pause", "2", "--json").result(),
			"resume":                 d.start("resume", "2", "--json").result(),
			"cancel":                 d.start("cancel", "2", "--json").result(),
			"POST /studies":          d.route("POST", "/studies", compactJSON(map[string]any{"args": []string{"--space", "x"}, "dir": d.dir, "space_text": gatedSpace})),
			"POST /studies/3/pause":  d.route("POST", "/studies/3/pause", ""),
			"POST /studies/3/resume": d.route("POST", "/studies/3/resume", ""),
			"POST /studies/3/cancel": d.route("POST", "/studies/3/cancel", ""),
			"without a token":        {Status: d.ask("GET", "/api/v1/studies", "", "Authorization", "").status},
		}
		d.write("open", "")
		await(t, "the hook is done", time.Minute, func() bool { return d.study(id).OnEnd == "done" })
		events := d.ask("GET", "/api/v1/studies/"+id+"/events", "").body
		metrics := map[string]bool{}
		for _, match := range regexp.MustCompile(`(?m)^# TYPE (autotune_.*)`).FindAllStringSubmatch(d.ask("GET", "/metrics", "").body, -1) {
			metrics[match[1]] = true
		}
		maps.Copy(results, map[string]result{
			"status":                d.start("status", "--json").result(),
			"GET /studies":          d.route("GET", "/studies", ""),
			"GET /studies/1/events": {Output: json.RawMessage(events[strings.LastIndex(events, "data: ")+len("data: "):])},
			"GET /metrics":          {Output: json.RawMessage(compactJSON(metrics))},
			"hook":                  {Output: json.RawMessage(d.read("told.json"))},
		})
		d.expectGolden(filepath.Join(release, "daemon-shapes.json"), results, pinResultShapes)
	})
}

// detailedGPUs has every reading set, so that no optional key is left out.
func detailedGPUs(utilization int) nvmlstub.State {
	state := nvmlstub.State{DriverVersion: "580.1"}
	for _, uuid := range []string{"GPU-aaaa", "GPU-bbbb"} {
		state.GPUs = append(state.GPUs, nvmlstub.GPU{
			UUID: uuid, Name: "Stub", CapabilityMajor: 9, MemoryTotalBytes: 80 << 30, MemoryUsedBytes: 1 << 20, MemoryReservedBytes: 1 << 19,
			Utilization: utilization, PowerMilliwatts: 70_000, EnergyMillijoules: 1000 + 1000*uint64(utilization),
		})
	}
	return state
}

func TestReleasedCommandOutputsRemain(t *testing.T) {
	forEachReleased(t, "*/daemon", func(t *testing.T, release string) {
		u := newUser(t)
		u.env = append(u.env, "XDG_STATE_HOME="+u.dir)
		u.writeModel()
		u.write("space.yaml", costSpace)
		u.write("server.yaml", "env: {A: b}\ncommand: vllm serve model --api-key some-key\nparams: {max-num-seqs: {values: [8, 64], default: 64}}"+quickLoad)
		u.write("server.log", agentsLog([6]float64{700, 95, 3, 0, 20, 54}, [6]float64{300, 38, 2, 0, 22, 54}, [6]float64{0, 4, 4, 0, 45, 54},
			[6]float64{0, 0.3, 4, 1, 70, 40}, [6]float64{12000, 3, 5, 3, 99, 0}))
		exact := map[string]result{}
		for _, command := range []string{
			"--space space.yaml --study study --sampler grid --trials 8 --confirm 2", "--space space.yaml --study none --sampler grid --trials 8 --slo speed>100",
			"compare --study study --confirm 2", "check --space server.yaml --gpu-memory 80GiB", "diagnose server.log",
			"best --study absent", "--no-such-flag", "pause 1",
		} {
			exact[command] = u.start(strings.Fields(command + " --json")...).result()
		}
		u.script(rule{HangAfter: -1})
		tuner := u.start("--space", "server.yaml", "--json")
		u.awaitRequestIn(1)
		tuner.signal(syscall.SIGINT)
		exact["interrupted"] = tuner.result()
		u.expectGolden(filepath.Join(release, "commands.json"), exact, pinValues)

		u.script(slowBaseline, rule{When: "--failing", FailEvery: 5, FirstTokenMS: 10}, rule{FirstTokenMS: 30})
		const load = " --concurrency 2 --requests 10 --warmup 0 --output-tokens 4 --json"
		_, address := u.startServer("server", "--failing")
		shapes := map[string]result{
			"bench": u.start(strings.Fields("bench --workload chat=1,rag=1 --prompt-tokens 32 --slo ttft<1m --url " + address + load)...).result(),
			"compare": u.start(append([]string{"compare", "vllm serve m --max-num-seqs 1", "vllm serve m"},
				strings.Fields("--objective p50-latency --no-guard-rails --confirm 2"+load+" --requests 2")...)...).result(),
		}
		busy := detailedGPUs(50)
		busy.GPUs[0].ThrottleBits, busy.GPUs[0].Processes = 64, []nvmlstub.Process{{PID: 4242, MemoryBytes: 1 << 20}}
		check(t, nvmlstub.Write(u.withGPUs(), busy))
		shapes["probe"] = u.start("probe", "--json").result()
		u.expectGolden(filepath.Join(release, "command-shapes.json"), shapes, pinResultShapes)
	})
}
