package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"autotune/internal/engine"
	"autotune/internal/record"
	"autotune/internal/serverlog"
)

// advice is an explanation that holds for any engine, and the remedies whose flags follow it.
type advice struct {
	why      string
	remedies []engine.Remedy
}

func advise(why string, remedies ...engine.Remedy) advice { return advice{why, remedies} }

// orExplained prefers what is known of that very line. An explanation may repeat parts of it, so they are masked first.
func (a advice) orExplained(line string) advice {
	if explained := engine.NewLogParser().Explain(maskSecrets(line)); explained != "" {
		return advise(explained)
	}
	return a
}

// firstExplained is the first line that has advice of its own, or else the first.
func firstExplained(lines []string) string {
	parser := engine.NewLogParser()
	return lines[max(slices.IndexFunc(lines, func(line string) bool { return parser.Explain(line) != "" }), 0)]
}

func (a advice) forEngine(e *engine.Engine) string {
	text := a.why
	for _, remedy := range a.remedies {
		text = strings.TrimSpace(text + " " + engine.Suggest(e, remedy))
	}
	return text
}

var (
	onStarvation  = advise("Prefill of long prompts stalls the requests that are decoding. Limit the prefill tokens per step, and judge the result by p99-itl.", engine.ShorterPrefills)
	onKVPressure  = advise("The KV cache is too small for the requests in flight. Give it more memory, or run fewer at once.", engine.MoreCache)
	onThrash      = advise("Cached prefixes are evicted before they are reused, so whole contexts are recomputed.", engine.KeepPrefixes)
	onSpeculation = advise("Drafts cost time and are rarely accepted. Check that the draft model was made for this model and this kind of prompt; no draft model can predict random tokens.", engine.FewerDrafts)
	onLargeBatch  = advise("Batches larger than the captured CUDA graphs run eagerly, which slows every token.", engine.GraphLargerBatches)
	onLongSeqs    = advise("Sequences longer than the captured CUDA graphs run eagerly, which slows every token.", engine.GraphLongerSequences)
	onGraphsOff   = advise("Decoding runs without CUDA graphs, which slows every token.", engine.GraphsOn)
	onIdleGPU     = advise("The GPU waits for the CPU. A server that runs one request at a time needs replacing by one that batches continuously.", engine.FillGPU)
	onLayersOnCPU = advise("The layers left on the CPU limit the speed. If they do not fit, use a smaller quantization or context.", engine.FillGPU)
	onNoStreaming = advise("Only end-to-end latency can be measured. Make the server honour \"stream\": true and turn off any proxy's buffering, or tune for latency or throughput.")
	onNoise       = advise("Other work shares this machine, so timings vary by more than the flags explain. Stop it or use another machine, and trust only confirmed gains.")
	onSlowClient  = advise("These latencies include delays in the load generator. Free some CPU cores for it, or lower the load.")
	onThrottling  = advise("The GPU clocks were throttled, which no flag can fix. Check cooling and the power limit (nvidia-smi -q -d PERFORMANCE,POWER).")
)

var onFailure = map[record.Code]advice{
	record.OutOfMemory:   advise("A memory allocation failed.", engine.LessMemory),
	record.BadFlag:       advise("This version rejects a flag, a value or a combination of them. Check the names, and the letter case of values, against its help.", engine.ListFlags),
	record.Crashed:       advise("The first error is quoted; later errors, and an exit status of -9, result from it. Disable the feature that it mentions, or try another version of the engine."),
	record.StartTimeout:  advise("Downloads and compilation make a first start slow. Fetch the model beforehand, or allow more time (timeouts.start in a space)."),
	record.Hung:          advise("The server stopped making progress. Look for a GPU fault (Xid in dmesg) or a stuck link between GPUs, and rule out speculation and very long steps.", engine.ShorterPrefills),
	record.RequestErrors: advise("The server failed requests. Lower the load, check that prompts and answers fit its context, and look at its log just before the first failure."),
	record.BadOutput:     advise("The answers cannot be trusted. Undo lossy settings first, such as a quantized KV cache or float16, and check that each request has enough context."),
}

var onSymptom = map[record.Symptom]advice{
	record.MemoryTaken:    advise("Other processes use part of the memory that the server asks for. Stop them (see autotune probe), or ask for less.", engine.SmallerShare),
	record.CacheFull:      onKVPressure,
	record.NoRoomForCache: advise("The weights leave no room for a KV cache in the server's share of memory.", engine.LargerShare),
	record.ContextTooLong: advise("The KV cache cannot hold one full-length request.", engine.ShorterContext),
	record.NotInstalled:   advise("A model, module or device is missing. Check the name or path, the access token and the installation."),
	record.PortTaken:      advise("Another program listens on that port. Stop it, or give another --port."),
	record.DiskFull:       advise("A disk is full. Free some space where models and compiled kernels are cached."),

	record.SharedMemoryFull: advise("Shared memory (/dev/shm) is too small for the server's processes. Give its container --shm-size 16g or --ipc=host; in Kubernetes, mount an emptyDir with medium Memory at /dev/shm."),
	record.StillLoading:     onFailure[record.StartTimeout],
	record.NoChatTemplate:   advise("The model has no chat template, as is usual for a base model. Use --api completions, or give the server a template."),
	record.Redirected:       advise("Redirects are not followed, as they would be timed too. Make the server answer under /v1 on its own port, over plain HTTP."),
	record.Daemonized:       advise("The command put the server in the background. Run it in the foreground: leave out &, nohup and any daemon option, and end a script with exec."),
}

var (
	onLastLine     = advise("The log ends with this line, before the server was ready. If the server has exited, this is the likely cause.")
	onJoiningGPUs  = advise("The log ends while the GPUs are being joined, which takes seconds. If it stays there, look for the cause with NCCL_DEBUG=INFO, and try NCCL_P2P_DISABLE=1 or, across nodes, NCCL_SOCKET_IFNAME.")
	onStoppedEarly = advise("The server was told to stop before it was ready. If a startup or liveness probe did that, raise its failureThreshold.")
	onHostMemory   = advise("The system killed the server for lack of host memory, not GPU memory. Raise its container's or job's limit, or shrink what it keeps in RAM.")
)

func adviceFor(code record.Code, cause serverlog.Cause) advice {
	advice, specific := onSymptom[cause.Symptom]
	if !specific {
		advice = onFailure[code]
	}
	advice = advice.orExplained(cause.Line)
	if cause.FittingContext > 0 {
		advice.why += fmt.Sprintf(" A context of %d tokens would fit.", cause.FittingContext)
	}
	return advice
}
