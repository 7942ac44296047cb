package e2e

import (
	"path/filepath"
	"testing"
)

func TestRealLlamaCppOnSlurmAndOverSSH(t *testing.T) {
	for kind, workers := range map[string]func(*user) []string{
		"slurm": func(u *user) []string { u.withSlurm(); return []string{"--slurm", "", "--jobs", "2"} },
		"ssh": func(u *user) []string {
			u.withSSH(nil, "one", "two")
			return []string{"--ssh", "one", "--ssh", "two"}
		},
	} {
		t.Run(kind, func(t *testing.T) {
			u, dir := withEngine(t, "llamacpp")
			u.env = append(u.env, "XDG_CACHE_HOME="+u.dir) // so that the help is read on a worker
			// One thread each, as both servers share this machine.
			u.write("space.yaml", "command: "+filepath.Join(dir, "bin/llama-server")+" -m {model} -t 1\nparams: {ubatch-size: [64, 128, 256]}\nworkload: {concurrency: 1}")
			tuner := u.tuneShipped("space.yaml", filepath.Join(dir, "model.gguf"), 3, append(workers(u), "--no-output-check")...).expect(0, "reading the engine's version and flags")
			u.expectHealthyStudy(tuner, 3)
			if trials := u.trials(); trials[1].Where.Host == trials[2].Where.Host || !trials[1].overlaps(trials[2]) {
				t.Errorf("%+v", trials)
			}
		})
	}
}
