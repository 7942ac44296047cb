package engine

import (
	"strconv"
	"strings"
)

func readStatistics(o *Observation) {
	text := o.Text
	o.Replica = int(max(figure(text, "Engine "), 0))
	o.PromptRate, o.GenerationRate = figure(text, "prompt throughput:"), figure(text, "generation throughput:")
	o.Running, o.Waiting = figure(text, "Running:"), figure(text, "Waiting:", "Pending:")
	o.KVUsage, o.HitRate = percent(text, "KV cache usage:"), percent(text, "Prefix cache hit rate:")
	o.Preempted, o.Corrupted = figure(text, "Preemptions:", "Swapped:"), figure(text, "Corrupted:")
	if min(o.PromptRate, o.GenerationRate, o.Running) == Absent { // cut short by a pager
		o.Sign = Unremarkable
	}
}

func readStep(o *Observation) {
	text := o.Text
	o.Clock, o.Replica = clockOf(text), int(max(figure(text, " DP"), 0))
	o.Running, o.Waiting, o.KVUsage = figure(text, "#running-req:"), figure(text, "#queue-req:"), figure(text, "token usage:")
	if o.Sign == PrefillStep {
		o.NewTokens, o.CachedTokens = max(figure(text, "#new-token:"), 0), max(figure(text, "#cached-token:"), 0)
		return
	}
	o.AcceptLength = figure(text, "accept len:")
	o.Graphed, o.Eager = strings.Contains(text, "cuda graph: True"), strings.Contains(text, "cuda graph: False")
}

func readDrafts(o *Observation) {
	o.AcceptLength = figure(o.Text, "acceptance length:")
	o.Accepted, o.Drafted = figure(o.Text, "Accepted:", "accepted tokens:"), figure(o.Text, "Drafted:", "draft tokens:")
}

func readLlamaDrafts(o *Observation) {
	_, counts, _ := strings.Cut(o.Text, "draft acceptance")
	o.Accepted, o.Drafted = figure(counts, "("), figure(counts, "accepted /")
}

func readOffload(o *Observation) {
	_, counts, _ := strings.Cut(o.Text, "offloaded")
	// None at all is a choice, or a build for CPUs.
	if onGPU := figure(counts, ""); onGPU <= 0 || onGPU >= figure(counts, "/") {
		o.Sign = Unremarkable
	}
}

// readAccess leaves out probes of health, which get 503 from any server that is still loading.
func readAccess(o *Observation) {
	if o.Status = int(figure(o.Text, `HTTP/1.1"`)); !strings.Contains(o.Text, `"POST `) {
		o.Status = Absent
	}
}

func readLlamaAccess(o *Observation) {
	_, request, _ := strings.Cut(o.Text, "POST /")
	if words := strings.SplitN(request, " ", 3); len(words) == 3 { // path, client, status
		o.Status = int(figure(words[2], ""))
	}
}

// figure is the number after the first of the names that the text has, or Absent.
func figure(text string, names ...string) float64 {
	for _, name := range names {
		_, rest, found := strings.Cut(text, name)
		if !found {
			continue
		}
		rest = strings.TrimLeft(rest, " ")
		end := 0
		for fits(rest, end, "0") || fits(rest, end, ".0") {
			end++
		}
		if end == 0 {
			continue
		}
		if value, err := strconv.ParseFloat(rest[:end], 64); err == nil {
			return value
		}
	}
	return Absent
}

func percent(text, name string) float64 {
	if value := figure(text, name); value != Absent {
		return value / 100
	}
	return Absent
}

// Mentioned guesses from a path or a function's name which engine wrote a message. It returns nil if it cannot.
func Mentioned(text string) *Engine {
	switch {
	case strings.Contains(text, "sglang"), strings.Contains(text, "launch_server.py"):
		return &sglang
	case strings.Contains(text, "vllm"), strings.Contains(text, "EngineCore"):
		return &vllm
	case strings.Contains(text, "llama_model_load"), strings.Contains(text, "llama-server"), strings.Contains(text, "ggml_"),
		strings.Contains(text, "error: invalid argument: -"), strings.Contains(text, "error while handling argument"):
		return &llamacpp
	}
	return nil
}
