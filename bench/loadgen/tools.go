package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/tidwall/gjson"
)

type tools struct{ autotune, vllm, tokenizer, scratch string }

// load is one run, in terms that both tools have: even arrivals at a rate, or a closed loop.
type load struct {
	url, model, api            string
	rate, concurrency          int
	requests, seed             int
	promptTokens, outputTokens int
}

// reading is a run's metrics, by autotune's names, and what the client cost.
type reading struct {
	metrics   map[string]float64
	cpu       time.Duration
	peakBytes int64
}

func execute(program, options string) (stdout []byte, r reading, err error) {
	fmt.Fprintln(os.Stderr, filepath.Base(program), options)
	var stderr bytes.Buffer
	cmd := exec.Command(program, strings.Fields(options)...)
	cmd.Stderr = &stderr
	if stdout, err = cmd.Output(); err != nil {
		return nil, r, fmt.Errorf("%s: %w\n%s", program, err, stderr.Bytes()[max(stderr.Len()-2000, 0):])
	}
	r.cpu = cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	if r.peakBytes = cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss; runtime.GOOS != "darwin" {
		r.peakBytes *= 1024
	}
	return stdout, r, nil
}

func (t tools) ours(l load) (reading, error) {
	pace := fmt.Sprintf("--concurrency %d", l.concurrency)
	if l.rate > 0 {
		pace = fmt.Sprintf("--rate %d --arrival constant", l.rate)
	}
	stdout, r, err := execute(t.autotune, fmt.Sprintf(
		"bench --json --url %s --model %s --api %s --prompt-tokens %d --output-tokens %d --requests %d --seed %d --warmup 0 %s",
		l.url, l.model, l.api, l.promptTokens, l.outputTokens, l.requests, l.seed, pace))
	if err != nil {
		return r, err
	}
	if ok := gjson.GetBytes(stdout, "requests.ok").Int(); ok != int64(l.requests) {
		return r, fmt.Errorf("autotune completed %d of %d requests: %s", ok, l.requests, gjson.GetBytes(stdout, "errors"))
	}
	return r, json.Unmarshal([]byte(gjson.GetBytes(stdout, "metrics").Raw), &r.metrics)
}

var peerNames = map[string]string{
	"throughput": "output_throughput",
	"mean-ttft":  "mean_ttft_ms", "p50-ttft": "median_ttft_ms", "p99-ttft": "p99_ttft_ms",
	"mean-tpot": "mean_tpot_ms", "p50-tpot": "median_tpot_ms",
}

func (t tools) peer(l load) (reading, error) {
	pace := fmt.Sprintf("--max-concurrency %d", l.concurrency)
	if l.rate > 0 {
		pace = fmt.Sprintf("--request-rate %d --burstiness inf", l.rate)
	}
	api := "--backend openai --endpoint /v1/completions"
	if l.api == "chat" {
		api = "--backend openai-chat --endpoint /v1/chat/completions"
	}
	file := filepath.Join(t.scratch, "peer.json")
	_, r, err := execute(t.vllm, fmt.Sprintf(
		"bench serve --base-url %s --model %s %s --tokenizer %s --dataset-name random --random-input-len %d --random-output-len %d "+
			"--num-prompts %d --seed %d %s --ignore-eos --disable-tqdm --save-result --result-filename %s",
		l.url, l.model, api, t.tokenizer, l.promptTokens, l.outputTokens, l.requests, l.seed, pace, file))
	if err != nil {
		return r, err
	}
	saved, err := os.ReadFile(file)
	if err != nil {
		return r, err
	}
	if ok := gjson.GetBytes(saved, "completed").Int(); ok != int64(l.requests) {
		return r, fmt.Errorf("vllm bench serve completed %d of %d requests", ok, l.requests)
	}
	r.metrics = map[string]float64{}
	for ours, theirs := range peerNames {
		value := gjson.GetBytes(saved, theirs)
		if !value.Exists() {
			return r, fmt.Errorf("the result of vllm bench serve has no %s", theirs)
		}
		r.metrics[ours] = value.Num
	}
	return r, nil
}
