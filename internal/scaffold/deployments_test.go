package scaffold

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"pgregory.net/rapid"

	"autotune/internal/deploy"
	"autotune/internal/engine"
	"autotune/internal/record"
	"autotune/spaces"
)

const (
	composeWithAnchors = `name: shop
x-gpu: &gpu
  ipc: host
  deploy: {resources: {reservations: {devices: [{driver: nvidia, device_ids: ["0", "2"], capabilities: [gpu]}]}}}
services:
  web: {image: nginx, ports: ["80:80"]}
  llm:
    <<: *gpu
    image: vllm/vllm-openai:${TAG:-v1}
    environment: {HF_TOKEN: "${HF_TOKEN}", DB_PASS: hunter2, PRICE: $$5, LATER: }
    ports: [{target: 8000, published: "80"}]
    volumes: [./m:/m:ro, "~/c:/c", {type: volume, source: data, target: /d}]
    healthcheck: {test: [CMD, "true"]}
    command: >
      m --max-num-seqs ${SEQS}
      --seed ${LATER} --j '{"a": "b c"}' ${NOTHING:+--x} ${MORE:---a ${A:-1}}
volumes: {data: }
`
	unitWithDropIn = `# /etc/systemd/system/llm.service
[Unit]
Description=ExecStart=not this
[Service]
Environment="OPTS=--a 1 --b '2 3'" M=m
Environment=HF_TOKEN=hunter2
ExecStart=/bin/old
[Service]
ExecStart=
ExecStart=-/opt/bin/vllm serve %h/${M} \
; a comment
  $OPTS --p 5%% --q "\x41\"$$" --api-key ${MY_KEY}
`
	servingRuntime = `kind: ServingRuntime
metadata: {name: rt}
spec:
  containers:
  - name: kserve-container
    command: [vllm, serve]
    args: [--model=/mnt/models, "--served-model-name={{.Name}}"]
    env: [{name: A, value: runtime}]
---
`
	inferenceService = `kind: InferenceService
metadata: {name: desk}
spec:
  transformer: {containers: [{image: t, args: [--x]}]}
  predictor:
    model:
      runtime: rt
      storageUri: hf://org/m
      args: [--max-model-len=900]
      env: [{name: A, value: service}]
`
)

func TestDeploymentsGiveTheirCommandAsBaseline(t *testing.T) {
	for input, want := range map[string]string{
		composeWithAnchors: `docker run --gpus '"device=0,2"' --env DB_PASS=t --env HF_TOKEN=t --env LATER --env 'PRICE=$5' --ipc host --publish 80:8000 ` +
			`--volume /here/m:/m:ro --volume /home/me/c:/c --volume shop_data:/d vllm/vllm-openai:v1 m --max-num-seqs 48 --seed later --j '{"a": "b c"}' --a 1`,
		"services:\n  a:\n    image: i\n    entrypoint: python3 -m sglang.launch_server\n    command: [--model-path, m]":               "docker run --entrypoint python3 i -m sglang.launch_server --model-path m",
		"services:\n  a:\n    image: i\n    entrypoint: [sh, -c]\n    environment: [N=07]\n    command: [\"vllm serve m --seed $$N\"]": "docker run --env N=07 --entrypoint vllm i serve m --seed 07",
		unitWithDropIn:                    `OPTS="--a 1 --b '2 3'" M=m HF_TOKEN=t /opt/bin/vllm serve /home/me/m --a 1 --b '2 3' --p 5% --q 'A"$' --api-key m`,
		servingRuntime + inferenceService: "A=service vllm serve --model=org/m --served-model-name=desk --max-model-len=900",
		"kind: InferenceService\nmetadata: {name: desk}\nspec: {predictor: {model: {modelFormat: {name: huggingface}, args: [--model_id=org/m, --max_model_len, 900]}}}":                                "vllm serve org/m --served-model-name desk --max_model_len 900",
		"kind: LLMInferenceService\nspec:\n  model: {uri: 'hf://org/m', name: desk}\n  template: {containers: [{name: main, env: [{name: VLLM_ADDITIONAL_ARGS, value: --a 1}]}]}":                       "vllm serve org/m --served-model-name desk --a 1",
		"port: 80\nmodel: m\nmax_model_len: 900\nenable-prefix-caching: no\ndisable-log-stats: false\nenforce_eager: true\nserved-model-name: [a, b]\napi-key: hunter2\ncompilation-config: {level: 3}": `vllm serve m --port 80 --max-model-len 900 --no-enable-prefix-caching --enforce-eager --served-model-name a b --api-key k --compilation-config '{"level":3}'`,
		"[Service]\nExecStart=docker run --name %n vllm/vllm-openai m": "docker run vllm/vllm-openai m",
		"model-path: m\nmem-fraction-static: 0.8":                      "python -m sglang.launch_server --mem-fraction-static 0.8 --model-path m",
	} {
		w := write(t, input)
		command, _ := w.Baseline(w.dialect)
		if got := command.Reveal(w.Secrets).Shell(nil); got != want || strings.Contains(w.text+w.notes, "hunter2") {
			t.Errorf("%s\ngave the baseline\n%s\nwant\n%s\nin\n%s", input, got, want, w.text)
		}
	}
	if notes := write(t, composeWithAnchors).notes; !strings.Contains(notes, "left out of the service: healthcheck") {
		t.Error(notes)
	}
	if notes := write(t, "command: [vllm, serve, m]\nextraArgs: [--a]").notes; !strings.Contains(notes, "helm template") {
		t.Error(notes)
	}
}

func TestOtherInputsAreRefusedByName(t *testing.T) {
	const two = "services:\n  a: {image: vllm/vllm-openai}\n  b: {image: vllm/vllm-openai}"
	bomb := "services:\n  a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("  a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 8))
	}
	for input, want := range map[string]string{
		two:  "pasted:3: the services a and b could each",
		bomb: "excessive aliasing",
		"services:\n  a: {build: ., command: vllm serve m}":               "pasted:2: the service a has no image",
		"services:\n  a:\n    image: vllm/vllm-openai\n    command: m 'x": "pasted:4: not a valid Compose file: a quote",
		"services:\n  a:\n    image: vllm/vllm-openai\n    extends: b":    "pasted:4: extends",
		"[Service]\nExecStart=/bin/vllm serve %i":                         "pasted:2: only systemd knows what %i",
		"[Unit]\nDescription=x\n[Container]\nImage=x":                     "no ExecStart",
		inferenceService:                                 "kubectl get servingruntime rt",
		"services:\n\ta: {}":                             "pasted:2: not valid YAML: indent with spaces",
		"replicaCount: 1\nmodel: m":                      "Helm chart's values",
		"spec:\n  image: {{ .Values.image }}":            "pasted:2: this is a Helm template",
		"apiVersion: v1\nkind: ConfigMap":                "(ConfigMap) has no container",
		"model: m\nepochs: 3\nlearning_rate: 0.1":        "with the keys model, epochs, learning_rate,",
		"tasks:\n- command: vllm serve m":                "with the keys tasks,",
		inferenceService + "    workerSpec: {}":          "has a workerSpec",
		"model_list:\n- model_name: m":                   "LiteLLM",
		"global: {scrape_interval: 5s}\nport: 1":         "with the keys global, port,",
		"command: vllm serve m\nparams: {a: [1]}":        "already a space",
		"# an image\nFROM vllm/vllm-openai\nCMD [\"m\"]": "Dockerfile",
		"\n" + `llama-server -m D:\models\m.gguf`:        "pasted:2: this is a Windows command",
	} {
		_, err := Write(t.Context(), "pasted", []byte(input), Options{})
		if !errors.As(err, new(*spaces.Error)) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q gave %v, want %q", input, err, want)
		}
	}
}

func TestWhatExportWritesIsReadBack(t *testing.T) {
	value := rapid.StringOfN(rapid.SampledFrom([]rune("ab1 '\"\\$%#{}:,;é")), 1, 8, -1)
	rapid.Check(t, func(t *rapid.T) {
		format := rapid.SampledFrom([]deploy.Format{deploy.Systemd, deploy.Compose, deploy.Kubernetes, deploy.Config}).Draw(t, "format")
		flags := []string{"--chat-template", "x" + value.Draw(t, "flag") + "x", "--max-num-seqs", "8", "--enforce-eager", "--api-key", "k"}
		program := []string{"/opt/bin/vllm", "serve", "org/m"}
		if rapid.Bool().Draw(t, "in a container") {
			program = []string{"docker", "run", "--gpus", "all", "-p", "8000:8000", "vllm/vllm-openai", "org/m"}
		}
		command := spaces.Command{Args: slices.Concat(program, flags[:len(flags)-1], []string{"${API_KEY}"})}
		study := &record.Snapshot{Study: record.Study{Engine: "vllm 0.32.0", FirstTrial: 1, Outcome: record.Outcome{Baseline: 1, Best: 1, Feasible: true, Ended: "done"}}}
		study.Trials = []record.Trial{{Number: 1, State: record.OK, Command: command.Shell(spaces.Secrets{"API_KEY": ""})}}
		launch, err := deploy.Choose(study, deploy.Choice{})
		if err != nil {
			t.Fatalf("%v", err)
		}
		file, err := launch.Write(format, deploy.Options{})
		if err != nil {
			t.Fatalf("%v", err)
		}
		result, err := Write(t.Context(), "exported", file.Text, Options{})
		if err != nil {
			t.Fatalf("%v, for:\n%s", err, file.Text)
		}
		space, err := spaces.Parse("space", result.Text, studyEnviron)
		if err != nil {
			t.Fatalf("%v", err)
		}
		if got := space.Command.Reveal(space.Secrets).Args; space.Model != "org/m" || !strings.Contains(strings.Join(got, "\x00"), strings.Join(flags, "\x00")) || strings.Contains(strings.Join(got, " "), "config.yaml") {
			t.Fatalf("%s\nwas read as\n%s", file.Text, result.Text)
		}
	})
}

func saved(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.yaml")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestFlagsCountHoweverTheyAreGiven(t *testing.T) {
	for _, input := range []string{
		"vllm serve m --max-num-se 7", "vllm serve m --config " + saved(t, "max_num_seqs: 7"),
		"vllm serve m --max-num-seqs 7 --config " + saved(t, "max_num_seqs: 9"),
		"[Service]\nEnvironmentFile=" + saved(t, "# the size\nN=\"7\" # seven\n") + "\nExecStart=vllm serve m --max-num-seqs $N",
	} {
		w := write(t, input)
		if _, config := w.Baseline(w.dialect); config["max-num-seqs"].String() != "7" || !slices.ContainsFunc(w.Param("max-num-seqs").Values, spaces.Number(7).Equal) {
			t.Errorf("%s gave the baseline %v in:\n%s", input, config, w.text)
		}
	}
	if w := write(t, "LLAMA_ARG_UBATCH=77 llama-server -m m"); !slices.ContainsFunc(w.Param("ubatch-size").Values, spaces.Number(77).Equal) {
		t.Error(w.text)
	}
	w := write(t, `docker run --entrypoint bash i -c 'if true; then exec llama-server "$@"; fi' -- -m m -ub 77`)
	if _, hasContext := w.Command.Flag(w.dialect, "ctx-size"); hasContext || w.Model != "m" || !slices.ContainsFunc(w.Param("ubatch-size").Values, spaces.Number(77).Equal) {
		t.Error(w.text)
	}
	// No flag could turn off what the file turns on.
	w = write(t, "vllm serve --config "+saved(t, "model: m\napi_key: hunter2\nspeculative_config: {method: ngram, num_speculative_tokens: 3}"))
	if got := w.baseline(); got != `vllm serve m --api-key "${API_KEY}" --speculative-config '{"method":"ngram","num_speculative_tokens":3}'` || !strings.Contains(w.notes, "could not turn off speculative-config") {
		t.Errorf("%s\n%s", got, w.notes)
	}
}

type recordedPrograms struct{ ran *[]string }

func (recordedPrograms) LookPath(_ context.Context, program string, _ []string) (string, error) {
	return program, nil
}

func (p recordedPrograms) Output(_ context.Context, args, _ []string, _ time.Duration) (string, int, error) {
	*p.ran = append(*p.ran, args[0])
	return "", 0, nil
}

func TestOnlyTheEngineItselfIsRunUnlessAsked(t *testing.T) {
	for input, direct := range map[string]bool{
		"/env/bin/vllm serve m": true, "python3 -u -m sglang.launch_server --model-path m": true, "llama-server -m m": true,
		"sudo vllm serve m": false, "uv run python -m sglang.launch_server": false, "./mine -m vllm.x": false, "python mine.py -m vllm.x": false,
		"docker run vllm/vllm-openai m": false, "LD_PRELOAD=mine.so vllm serve m": false,
	} {
		for _, asked := range []bool{false, true} {
			var ran []string
			machine := engine.Machine{Programs: recordedPrograms{&ran}, Log: hclog.NewNullLogger()}
			if _, err := Write(t.Context(), "pasted", []byte(input), Options{Machine: machine, Inspect: asked}); err != nil || (ran != nil) != (direct || asked) {
				t.Errorf("%s, asked %t: ran %q, %v", input, asked, ran, err)
			}
		}
	}
}
