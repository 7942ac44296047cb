package scaffold

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"autotune/internal/engine"
	_ "autotune/internal/engine/all"
	_ "autotune/internal/seeded"
	"autotune/spaces"
)

var (
	initEnviron  = []string{"HOME=/home/me", "PWD=/here", "SEQS=48"}
	studyEnviron = []string{"HF_TOKEN=t", "DB_PASS=t", "API_KEY=k", "MY_KEY=m", "LATER=later", "LICENCE=l"}
)

type written struct {
	*spaces.Space
	text, notes string
	dialect     *engine.Installed
}

func write(t *testing.T, input string) written {
	t.Helper()
	result, err := Write(t.Context(), "pasted", []byte(input), Options{Machine: engine.Machine{Environ: initEnviron}})
	if err != nil {
		t.Fatalf("%v, for:\n%s", err, input)
	}
	space, err := spaces.Parse("space", result.Text, studyEnviron)
	if err != nil {
		t.Fatalf("%v, in:\n%s", err, result.Text)
	}
	server, space, err := engine.ForSpace(space)
	if err != nil {
		t.Fatalf("%v, in:\n%s", err, result.Text)
	}
	space.Command = space.Command.Fill(engine.ModelPlaceholder, space.Model)
	return written{space, string(result.Text), strings.Join(result.Notes, "\n"), server.Defaults(nil)}
}

func (w written) baseline() string {
	command, _ := w.Baseline(w.dialect)
	return command.Shell(w.Secrets)
}

const deployment = `# with a sidecar
apiVersion: v1
kind: Service
---
apiVersion: apps/v1
kind: Deployment
spec:
  template:
    spec:
      initContainers: [{image: busybox, command: [vllm, serve, not-this]}]
      containers:
      - {image: proxy, args: [--listen, 80]}
      - image: vllm/vllm-openai:latest
        args: [m, --max-num-seqs, 8, --seed, $(SEED), --x, $(LICENCE)]
        livenessProbe: {exec: {command: [cat, /ok]}}
        env:
        - {name: SEED, value: 07}
        - {name: LICENCE, valueFrom: {secretKeyRef: {name: s, key: k}}}
        - {name: HF_TOKEN, value: hunter2}
`

func TestPastedFormsGiveTheCommandAsBaseline(t *testing.T) {
	const plain = "vllm serve m --a 1 --b 2"
	for input, want := range map[string]string{
		"$ vllm serve m --a 1 --b 2\nINFO it's starting (pid 3)":                              plain,
		"(venv) [me@box my dir]$ vllm serve m \\\n> --a 1 \\\n> --b 2":                        plain,
		"root@0a1b:/app# vllm serve m --a 1 --b 2":                                            plain,
		"\ufeff```bash\r\nvllm\u00a0serve m \\ \r\n\r\n  --a 1 \\\r\n\r\n  --b 2 \\\r\n```":   plain,
		"vllm serve m \\\n  --a 1 \\ # it's why\n  # --c 3 \\\n  --b 2 # last":                plain,
		"vllm serve m\n  --a 1\n  --b 2":                                                      plain,
		"PS C:\\> vllm serve m `\n --a 1 ^\n --b 2":                                           plain,
		"!vllm serve m --a 1 --b 2 \\":                                                        plain,
		"cd /app && nohup vllm serve m --a 1 --b 2 \\\n> log 2>&1 </dev/null &\ntail -f log":  plain,
		"#!/bin/sh\nset -e\nM=m\nexec vllm serve $M --a ${A:-1} --b 2 \"$@\" 2>&1 | tee log":  plain,
		"(vllm serve m --a 1 --b 2 &)\nuntil curl x; do sleep 1; done\nexport LATE=1":         plain,
		`bash -lc 'source env/bin/activate; vllm serve m --a 1 --b 2'`:                        plain,
		"command: [/bin/sh, -c]\nargs:\n- |\n  vllm serve m \\\n   --a 1 --b 2":               plain,
		`{"image": "x", "command": ["vllm", "serve"], "args": ["m", "--a", "1", "--b", "2"]}`: plain,
		"export A=1 B='x y'\nC=3\nexport C\nD=4 env E=5 vllm serve m":                         "A=1 B='x y' C=3 D=4 E=5 vllm serve m",
		"vllm serve ~/m -tp 2 --max_num_seqs=$SEQS --x $LATER":                                "vllm serve /home/me/m -tp 2 --max_num_seqs=48 --x later",
		"vllm serve --served-model-name m --model=m --j '{\"a\": \"# $b\",\n \"c\": 1}'":      "vllm serve --served-model-name m --model=m --j '{\"a\": \"# $b\",\n \"c\": 1}'",
		"export HF_TOKEN=hunter2\nvllm serve m --api-key=hunter2x":                            `HF_TOKEN="${HF_TOKEN}" vllm serve m --api-key="${API_KEY}"`,
		"vllm serve m --api-key $MY_KEY":                                                      `vllm serve m --api-key "${MY_KEY}"`,
		"T=hunter2\nexport X=1\ndocker run -v $(pwd):/w --env=HF_TOKEN=$T vllm/vllm-openai m": `docker run -v /here:/w --env=HF_TOKEN="${HF_TOKEN}" vllm/vllm-openai m`,
		`docker run --entrypoint bash img -c "A=1 vllm serve m"`:                              "docker run -e A=1 --entrypoint vllm img serve m",
		deployment: `SEED=07 LICENCE=l HF_TOKEN="${HF_TOKEN}" vllm serve m --max-num-seqs 8 --seed 07 --x l`,
	} {
		w := write(t, input)
		if got := w.baseline(); got != want || strings.Contains(w.text+w.notes, "hunter2") {
			t.Errorf("%s\ngave the baseline\n%s\nwant\n%s\nin\n%s", input, got, want, w.text)
		}
	}
}

func TestBadInputIsBlamedOnItsLine(t *testing.T) {
	for input, want := range map[string]string{
		"# vllm serve m":                                      "pasted: it has no launch command",
		"\nvllm serve 'm":                                     "pasted:2: not valid shell syntax",
		"\nvllm serve <model> --port 1":                       "pasted:2: a server gets no standard input",
		"vllm serve a\n\nvllm serve b":                        "pasted:3: this and the command on line 1",
		"for i in 1; do vllm serve m; done":                   "pasted:1: conditions, loops",
		"\nvllm serve m --tp $(nproc)":                        "pasted:2: $(...) needs a shell",
		"vllm serve m –port 1":                                "typographic dash",
		"--tp 8 --dtype half":                                 "only flags",
		"\npython server.py":                                  "pasted:2: the command needs --port",
		"docker compose up":                                   "docker run",
		"docker run --gpus all\nvllm/vllm-openai m":           "has no image",
		"docker run i sh -c 'pip install x && vllm serve m'":  "does more than start the server",
		"vllm serve m\n\xff":                                  "pasted:2: this is not UTF-8",
		"containers:\n- image: mine\n  args: [--port, 1]":     "pasted:2: the container has no command",
		"containers:\n- image: mine\n  args: --port 1":        "pasted:3: not a valid manifest",
		"services:\n  a:\n    image: x":                       "pasted:3: the command needs --port",
		"vllm serve " + strings.Repeat("m", 1<<16):            "64 KiB",
		"vllm serve m\n" + strings.Repeat("#", MaxInputBytes): "1 MiB",
	} {
		_, err := Write(t.Context(), "pasted", []byte(input), Options{})
		if !errors.As(err, new(*spaces.Error)) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q gave %v, want %q", input, err, want)
		}
	}
}

func TestAnyWordsComeBackOrAreRefused(t *testing.T) {
	value := rapid.StringOf(rapid.SampledFrom([]rune("ab1 \t\n'\"\\$#{}:,>|&~*é-=")))
	rapid.Check(t, func(t *rapid.T) {
		args := []string{"vllm", "serve", "m", "--x", value.Draw(t, "x"), "--y=" + value.Draw(t, "y")}
		result, err := Write(t.Context(), "pasted", []byte(FromWords(args)), Options{})
		if err != nil {
			if all := strings.Join(args, " "); !strings.ContainsAny(all, "\\\n") {
				t.Fatalf("refused: %v", err)
			}
			return
		}
		space, err := spaces.Parse("space", result.Text, nil)
		if err != nil || !slices.Equal(space.Command.Fill(engine.ModelPlaceholder, space.Model).Args, args) {
			t.Fatalf("%v, in:\n%s", err, result.Text)
		}
	})
}

func TestAnyTextGivesASpaceOrABadInputError(t *testing.T) {
	piece := rapid.SampledFrom([]string{
		"vllm serve m", "docker run", "img", "sh -c", "export", "A=1", "$A", "$", ">", "\n", "\\\n", "'", "\"", "#", "&", "|", "(", ")", "--port 1", "--max-num-seqs",
		"--speculative-config", "{}", "null", "args:", "command:", "- ", "[", "]", "nohup", "env", "--entrypoint", "-", "8k", "--lora-modules",
	})
	rapid.Check(t, func(t *rapid.T) {
		input := rapid.SampledFrom([]string{"", "vllm serve m "}).Draw(t, "start") + strings.Join(rapid.SliceOfN(piece, 0, 8).Draw(t, "pieces"), " ")
		if _, err := Write(t.Context(), "pasted", []byte(input), Options{}); err != nil && !errors.As(err, new(*spaces.Error)) {
			t.Fatalf("%v", err)
		}
	})
}
