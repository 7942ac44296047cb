package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const zephyrHelp = `usage: zephyrd [options]

options:
  --host HOST
  --port PORT
  --weights WEIGHTS
  --shards SHARDS
  --lanes LANES
`

// buildWithZephyr builds the program as if a developer had added a package, a space and an import line.
func buildWithZephyr(u *user) (program string) {
	root := must(filepath.Abs(".."))
	list := filepath.Join(root, "internal/engine/all/all.go")
	u.write("all.go", strings.Replace(string(must(os.ReadFile(list))), "\n)", "\n\t_ \"autotune/internal/engine/zephyr\"\n)", 1))
	u.write("overlay.json", string(must(json.Marshal(map[string]map[string]string{"Replace": {
		filepath.Join(root, "internal/engine/zephyr/zephyr.go"): filepath.Join(root, "e2e/testdata/newengine/zephyr.go"),
		filepath.Join(root, "spaces/zephyr.yaml"):               filepath.Join(root, "e2e/testdata/newengine/zephyr.yaml"),
		list: filepath.Join(u.dir, "all.go"),
	}}))))
	program = filepath.Join(u.dir, "autotune")
	if out, err := exec.Command("go", "build", "-overlay", filepath.Join(u.dir, "overlay.json"), "-o", program, "autotune/cmd/autotune").CombinedOutput(); err != nil {
		u.Fatalf("%v\n%s", err, out)
	}
	return program
}

func TestANewEngineIsOnePackageAndOneSpace(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	program := buildWithZephyr(u)
	run := func(args ...string) *job { return u.spawn(program, args...) }
	u.write("help.txt", zephyrHelp)
	check(t, os.WriteFile(filepath.Join(u.dir, "zephyrd"), []byte("#!/bin/sh\nexec server \"$@\"\n"), 0o755))
	u.env = append(u.env, "PATH="+u.dir+":"+binDir+":"+os.Getenv("PATH"), "SCRIPTED_VERSION=1.2.3")

	const command = "zephyrd --weights org/model --shards 2 --lanes 3"
	run("init", "-o", "space.yaml", command).expect(0)
	space := u.read("space.yaml")
	expectContains(t, space, "for zephyr 1.2.3", "engine: zephyr", "model: org/model", "lanes: [1, 2, 3, 4] # requests at a time")
	if strings.Contains(space, "turbo") {
		t.Errorf("the space tunes a flag that this version lacks:\n%s", space)
	}
	expectContains(t, run("check", "--space", "zephyr.yaml", "--model", "m", "--objective", "p50-ttft").expect(0).stdout.String(), "zephyrd --weights m")

	u.script(rule{When: "--lanes 4 "}, rule{FirstTokenMS: 400})
	run(append([]string{"--space", "space.yaml", "--study", "study", "--confirm", "0", "--trials", "4", "--sampler", "grid", "--no-guard-rails", "--objective", "p50-ttft"}, briefLoad...)...).expect(0)
	if trials := u.trials(); len(trials) != 4 || trials[0].Command != command || u.best().Command != "zephyrd --weights org/model --shards 2 --lanes 4" {
		t.Fatalf("the best is %q, of %+v", u.best().Command, trials)
	}

	export := func(format string) *job { return run("export", "--study", "study", "--format", format) }
	expectContains(t, export("shell").expect(0).stdout.String(), "for zephyr 1.2.3", "exec zephyrd", "--lanes 4")
	compose := strings.Join(strings.Fields(export("compose").expect(0, "set --host 0.0.0.0").stdout.String()), " ")
	expectContains(t, compose, "zephyr-server: image: example/zephyr:v1.2.3 entrypoint: - zephyrd", `--lanes - "4"`, `"127.0.0.1:7070:7070"`, "count: 2")
	export("vllm").expect(2, "this command runs zephyr")
}
