package diagnose

import (
	"fmt"
	"strings"
)

// The logs of these tests are written in the engines' formats.

func vllmLine(level, message string) string {
	return fmt.Sprintf("(APIServer pid=41) %s 03-09 14:02:11 [loggers.py:335] %s\n", level, message)
}

func stats(prompt, generation float64, running, waiting int, usage, hits float64) string {
	return vllmLine("INFO", fmt.Sprintf("Engine 000: Avg prompt throughput: %.1f tokens/s, Avg generation throughput: %.1f tokens/s, Running: %d reqs, Waiting: %d reqs, GPU KV cache usage: %.1f%%, Prefix cache hit rate: %.1f%%",
		prompt, generation, running, waiting, usage, hits))
}

func oldStats(generation float64, running int, usage float64) string {
	return fmt.Sprintf("INFO 01-07 09:00:05 metrics.py:467] Avg prompt throughput: 0.0 tokens/s, Avg generation throughput: %.1f tokens/s, Running: %d reqs, Swapped: 0 reqs, Pending: 0 reqs, GPU KV cache usage: %.1f%%, CPU KV cache usage: 0.0%%.\n", generation, running, usage)
}

func sglangLine(second int, message string) string {
	return fmt.Sprintf("[2026-03-09 14:%02d:%02d TP0] %s\n", second/60, second%60, message)
}

func decodeStep(running int, extra string) string {
	return sglangLine(0, fmt.Sprintf("Decode batch, #running-req: %d, #token: 900, token usage: 0.02, %s, gen throughput (token/s): 88.10, #queue-req: 0", running, extra))
}

func prefillStep(second, fresh, cached, running int, usage float64) string {
	return sglangLine(second, fmt.Sprintf("Prefill batch, #new-seq: 1, #new-token: %d, #cached-token: %d, token usage: %.2f, #running-req: %d, #queue-req: 0, cuda graph: False", fresh, cached, usage, running))
}

func access(request string, status int) string {
	return fmt.Sprintf("INFO:     10.0.0.7:5110 - \"%s HTTP/1.1\" %d\n", request, status)
}

func times(n int, line func(i int) string) string {
	var log strings.Builder
	for i := range n {
		log.WriteString(line(i))
	}
	return log.String()
}

func traceback(source, exception string) string {
	return "Traceback (most recent call last):\n  File \"/opt/lib/model.py\", line 88, in load\n    " + source + "\n" + exception + "\n"
}

func asErrors(lines string) string {
	var log strings.Builder
	for line := range strings.Lines(lines) {
		log.WriteString(vllmLine("ERROR", strings.TrimSuffix(line, "\n")))
	}
	return log.String()
}

const (
	listening = "INFO:     Application startup complete.\n"
	chat      = "POST /v1/chat/completions"
	oldStart  = "INFO 01-07 09:00:00 api_server.py:652] args: Namespace(block_size=None, max_seq_len_to_capture=%d, api_key=None)\n" +
		"INFO 01-07 09:00:01 llm_engine.py:249] Initializing an LLM engine (v0.6.5) with config: enforce_eager=False, device_config=cuda, compilation_config={\"max_capture_size\":256}\n" +
		"INFO 01-07 09:00:02 gpu_executor.py:76] # GPU blocks: 50000, # CPU blocks: 6553\n"
)

var (
	vllmStart = vllmLine("INFO", "non-default args: {'max_num_seqs': 32}")
	steady    = stats(900, 62, 2, 0, 21, 53) + stats(400, 88, 3, 0, 24, 54) + access(chat, 200)

	// Coding agents whose long prefills hold the batch, fill the cache and evict each other's prefixes.
	stalledAgents = steady + stats(0, 3.1, 3, 0, 38, 54) + stats(0, 0.8, 3, 1, 52, 54) + stats(0, 0.4, 3, 2, 67, 41) + stats(9100, 2.2, 4, 2, 81, 30) +
		stats(0, 1.3, 4, 3, 99.1, 12) + stats(3300, 40, 3, 3, 88, 0)

	schedulerCrash = sglangLine(0, "server_args=ServerArgs(watchdog_timeout=300)") +
		sglangLine(9, "Scheduler hit an exception: ") + traceback("self.model.set_layers(ids)", "AttributeError: 'VisionModel' object has no attribute 'set_layers'") +
		sglangLine(9, "Received sigquit from a child process. It usually means the child failed.") + "Killed\n"

	memoryCrash = vllmStart + listening + steady + vllmLine("ERROR", "EngineCore encountered a fatal error.") + access(chat, 200) +
		asErrors(traceback("out = torch.empty(size)", "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB")) + "INFO:     Shutting down\n"

	uselessDrafts = times(4, func(i int) string { return decodeStep(1, fmt.Sprintf("accept len: 1.0%d, cuda graph: True", i%3)) })

	healthyLife = "Traceback (most recent call last):\nModuleNotFoundError: No module named 'optional_kernels'\n" + vllmStart +
		vllmLine("WARNING", "Found ulimit of 1024. This can cause errors like `OSError: [Errno 24] Too many open files`.") +
		vllmLine("INFO", "Initializing a V1 LLM engine (v0.32.0) with config: enforce_eager=True, device_config=cpu") +
		strings.Repeat(access("GET /health", 503), 5) + listening + steady + stats(0, 4, 0, 0, 0, 54) + strings.Repeat(stats(0, 0, 0, 0, 0, 54), 8) + steady +
		vllmLine("INFO", "[shutdown] API server: shutdown triggered") + asErrors(traceback("raise outputs", "vllm.v1.engine.exceptions.EngineDeadError: EngineCore encountered an issue."))
)
