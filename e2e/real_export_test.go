package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"autotune/internal/deploy"
	"autotune/internal/record"
	"autotune/spaces"
)

// printVLLMSettings prints what vLLM makes of each command in commands.json, by way of the parser of "vllm" itself.
const printVLLMSettings = `
import json
from vllm.entrypoints.cli.serve import ServeSubcommand
from vllm.utils.argparse_utils import FlexibleArgumentParser
parser = FlexibleArgumentParser()
ServeSubcommand().subparser_init(parser.add_subparsers())
settings = []
for args in json.load(open("commands.json")):
    parsed = vars(parser.parse_args(args))
    parsed["model"] = parsed.pop("model_tag") or parsed["model"]
    settings.append({name: repr(value) for name, value in parsed.items()})
print("\n" + json.dumps(settings))
`

var awkwardVLLMFlags = []string{
	`org/m -tp 2 --no-enable-prefix-caching --enforce-eager --max_model_len=8k --gpu-memory-utilization 0.90 --seed 010 --port 9000`,
	`--trust-remote-code -pp 2 org/m --async-scheduling`,
	`org/m --served-model-name on no 1e3 010 null 1:30 --revision 0123 --tokenizer-revision 1e3 --response-role yes`,
	`--model org/m --speculative-config '{"method": "ngram", "num_speculative_tokens": 3}' --hf-overrides '{"a": {"b": 1e-05, "c": "on"}}'`,
	`org/m --hf-overrides.a.b 0.5 --hf-overrides.flag true --hf-overrides.list+ x --hf-overrides.list+ y -cc.cudagraph_capture_sizes '[1, 2]' -O1 -ep`,
	"org/m --chat-template '{% if x %}\r\n\t\"$A\" # é\u2028 \\n{% endif %}\n' --max-model-len -1 --root-path= --tokenizer=-x --max-num-seqs 1 --max-num-seqs 2",
	`org/m --enable-lora --lora-modules a=/a '{"name": "b", "path": "/b"}' --middleware x.A --middleware x.B --api-key "${API_KEY}"`,
	`--config OWN --max-num-seqs 8 --no-enable-prefix-caching --served-model-name a b`,
	`org/other --config OWN`,
}

const ownVLLMConfig = `model: org/m
max_num_seqs: 4
enable-prefix-caching: true
enforce-eager: on
async-scheduling: no
seed: 010
api-key: not-a-real-key
hf-overrides: {a: [1, on, "off"]}
`

func TestRealVLLMReadsTheExportedConfigAsItReadsTheCommand(t *testing.T) {
	t.Parallel()
	u, dir := withEngine(t, "vllm")
	u.write("own.yaml", ownVLLMConfig)
	environ := []string{"API_KEY=not-a-real-key"}
	split := func(command string) []string {
		space := must(spaces.FromCommand("the command", strings.ReplaceAll(command, "\r", "<CR>"), environ))
		return space.Command.Reveal(space.Secrets).Fill("<CR>", "\r").Args[1:]
	}
	var emitted []string
	for _, flags := range awkwardVLLMFlags {
		emitted = append(emitted, "vllm serve "+strings.ReplaceAll(flags, "OWN", filepath.Join(u.dir, "own.yaml")))
	}
	var commands [][]string
	for i, command := range emitted {
		study := &record.Snapshot{Trials: []record.Trial{{Number: 1, Command: command}}}
		name := fmt.Sprint(i, ".yaml")
		file := must(must(deploy.Choose(study, deploy.Choice{Trial: 1})).Write(deploy.Config, deploy.Options{Path: name}))
		check(t, os.WriteFile(filepath.Join(u.dir, name), file.Text, 0o644))
		commands = append(commands, split(command), split(file.Run))
	}
	var settings []map[string]string
	u.runParser(dir, printVLLMSettings, commands, &settings)
	for i, command := range emitted {
		if diff := cmp.Diff(settings[2*i], settings[2*i+1]); diff != "" {
			t.Errorf("%s\n%s\n%s", command, u.read(fmt.Sprint(i, ".yaml")), diff)
		}
	}
	if first := settings[1]; first["enable_prefix_caching"] != "False" || first["tensor_parallel_size"] != "2" || first["model"] != "'org/m'" {
		t.Errorf("from the first file: %s", must(json.Marshal(first)))
	}
}
