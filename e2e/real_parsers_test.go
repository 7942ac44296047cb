package e2e

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"autotune/internal/engine"
	"autotune/launcher"
	"autotune/probe"
	"autotune/spaces"
)

// parseAll prints the parser's complaint about each command in commands.json, or null.
const parseAll = `
import contextlib, io, json
complaints = []
for args in json.load(open("commands.json")):
    with contextlib.redirect_stderr(io.StringIO()) as said:
        try:
            parser.parse_args(args)
            complaints.append(None)
        except SystemExit:
            complaints.append(said.getvalue().splitlines()[-1])
print("\n" + json.dumps(complaints))
`

var realParsers = map[string]string{
	"vllm": `from vllm.entrypoints.cli.serve import ServeSubcommand
from vllm.utils.argparse_utils import FlexibleArgumentParser
parser = ServeSubcommand().subparser_init(FlexibleArgumentParser().add_subparsers())`,
	"sglang": `import argparse
from sglang.srt.server_args import ServerArgs
parser = argparse.ArgumentParser()
ServerArgs.add_cli_args(parser)`,
}

// draftFlags bring in the parts of a speculative space that need a draft model.
var draftFlags = map[string][]string{
	"vllm":   {"--speculative-config", `{"method": "eagle3", "model": "/models/draft", "num_speculative_tokens": 3}`},
	"sglang": {"--speculative-draft-model-path", "/models/draft"},
}

// userPrograms stands in for engine.LocalPrograms, whose supervisor would end the programs of every other test too.
type userPrograms struct{ *user }

func (userPrograms) LookPath(_ context.Context, program string, env []string) (string, error) {
	return launcher.LookPath(program, env)
}

func (u userPrograms) Output(_ context.Context, args, env []string, _ time.Duration) (said string, status int, err error) {
	path, err := launcher.LookPath(args[0], env)
	if err != nil {
		return "", 0, err
	}
	cmd := &exec.Cmd{Path: path, Args: args, Env: env, Dir: u.dir}
	printed, err := cmd.CombinedOutput()
	return string(printed), cmd.ProcessState.ExitCode(), err
}

func TestRealParsersTakeEveryShippedSpace(t *testing.T) {
	t.Parallel()
	for name, makeParser := range realParsers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u, dir := withEngine(t, name)
			machine := engine.Machine{
				Environ: u.env, Host: probe.ReadHost(t.Context()), Programs: userPrograms{u},
				CacheDir: filepath.Join(must(os.UserCacheDir()), "autotune"), Log: hclog.NewNullLogger(),
			}
			commands := sampleShipped(t, name, machine)
			// Last, one that must be refused, to show that the parser's refusals get through.
			var complaints []string
			u.runParser(dir, makeParser+parseAll, append(commands, append(slices.Clone(commands[0]), "--kv-cache-dtype", "FP8")), &complaints)
			for i, args := range commands {
				if complaints[i] != "" {
					t.Errorf("%v: %s", args, complaints[i])
				}
			}
			expectContains(t, complaints[len(commands)], "invalid choice")
			t.Logf("%d commands parsed", len(commands))
		})
	}
}

// runParser has an engine's Python run a script on commands.json, and decodes the last line that it prints.
func (u *user) runParser(dir, script string, commands [][]string, into any) {
	u.write("commands.json", string(must(json.Marshal(commands))))
	printed := strings.TrimSpace(u.spawn(filepath.Join(dir, "bin", "python"), "-c", script).expect(0).stdout.String())
	check(u, json.Unmarshal([]byte(printed[strings.LastIndex(printed, "\n")+1:]), into))
}

// sampleShipped renders the engine's own arguments for each shipped space's baseline, and for random configurations.
func sampleShipped(t *testing.T, name string, machine engine.Machine) (commands [][]string) {
	const samples = 200
	rng := rand.New(rand.NewPCG(1, 2))
	for _, file := range shippedSpaces(name + "*") {
		space := must(spaces.Load(file, nil))
		space.Command = space.Command.Fill(engine.ModelPlaceholder, realModel)
		if strings.Contains(file, "speculative") {
			space.Command.Args = append(space.Command.Args, draftFlags[name]...)
		}
		// Not adapted, so that a CPU build hides no flag and a value that the help lacks is an error.
		space.Adapt = name == "vllm" && strings.Contains(file, "speculative")
		installed, err := must(engine.Named(name)).Adapt(t.Context(), space, machine)
		check(t, err)
		space = installed.Space
		if slices.ContainsFunc(installed.Notes, func(note engine.Note) bool { return note.Warning }) || installed.Version == "" {
			t.Errorf("%s on version %q: %v", file, installed.Version, installed.Notes)
		}
		add := func(command spaces.Command) {
			args := installed.ForUser(installed.ForTrial(command)).Args
			commands = append(commands, args[installed.FlagsStart(args):])
		}
		baseline, _ := space.Baseline(installed)
		add(baseline)
		unseen := map[string]bool{}
		for _, p := range space.Params {
			for _, value := range p.Values {
				unseen[p.Name+"="+value.String()] = true
			}
		}
		for count := 0; count < samples; {
			config, allowed := space.Resolve(randomConfig(space, rng))
			if !allowed {
				continue
			}
			for name, value := range config {
				delete(unseen, name+"="+value.String())
			}
			add(space.Render(installed, config))
			count++
		}
		if len(unseen) > 0 {
			t.Errorf("%s: never sampled %v", file, unseen)
		}
	}
	return commands
}

func randomConfig(space *spaces.Space, rng *rand.Rand) spaces.Config {
	config := spaces.Config{}
	for _, p := range space.Params {
		if r := p.Range; r != nil {
			config[p.Name] = spaces.Number(r.Min + r.Step*float64(rng.IntN(int((r.Max-r.Min)/r.Step)+1)))
		} else {
			config[p.Name] = p.Values[rng.IntN(len(p.Values))]
		}
	}
	return config
}
