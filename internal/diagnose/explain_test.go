package diagnose

import (
	"strings"
	"testing"

	"autotune/internal/record"
)

func TestKnownErrorsGetTheirOwnAdvice(t *testing.T) {
	for line, c := range map[string]struct {
		code record.Code
		said string
	}{
		"ValueError: max_num_seqs (256) exceeds available Mamba cache blocks (97).":                                                                         {record.OutOfMemory, "--max-num-seqs to 97 or less"},
		"  Value error, User-specified max_model_len (9000) is greater than the derived max_model_len (max_position_embeddings=4096.0 or":                   {record.BadFlag, "--max-model-len to 4096"},
		"ValueError: Total number of attention heads (28) must be divisible by tensor parallel size (8).":                                                   {record.BadFlag, "model's 28 attention heads"},
		"ValueError: World size (4) is larger than the number of available GPUs (2) in this node.":                                                          {record.BadFlag, "needs 4 GPUs, and sees 2"},
		"ValueError: Free memory on device (9.5/23.6 GiB) on startup is less than desired GPU memory utilization":                                           {record.OutOfMemory, "below 9.5/23.6"},
		"ValueError: The method is not supported for the current GPU. Minimum capability: 100. Current capability: 86.":                                     {record.Crashed, "10.0, and the GPU has 8.6"},
		"ValueError: Model architectures ['NewForCausalLM'] are not supported for now.":                                                                     {record.Crashed, "not support 'NewForCausalLM'"},
		"RuntimeError: CUDA error: the provided PTX was compiled with an unsupported toolchain.":                                                            {record.Crashed, "driver is too old"},
		"RuntimeError: NCCL error: unhandled system error (run with NCCL_DEBUG=INFO for details)":                                                           {record.Crashed, "IPC_LOCK"},
		"triton.runtime.errors.PTXASError: PTXAS error: Internal Triton PTX codegen error":                                                                  {record.Crashed, "TRITON_PTXAS_PATH"},
		"torch._dynamo.exc.BackendCompilerFailed: backend='inductor' raised:":                                                                               {record.Crashed, "Triton does not match"},
		"RuntimeError: \n        An attempt has been made to start a new process before the\n        current process has finished its bootstrapping phase.": {record.Crashed, "__main__"},
		"ValueError: Loaded weights leave no GPU memory for the KV cache. Raise --mem-fraction-static above 0.874 (minimum viable":                          {record.OutOfMemory, "above 0.874, or"},
		"llama_model_load: error loading model: unknown model architecture: 'novel'\nmain: exiting due to model loading error":                              {record.Crashed, "does not know 'novel'"},
		"ggml_cuda_init: failed to initialize CUDA: unknown error":                                                                                          {record.GPUUnderused, "found no GPU"},
		"load_tensors: offloaded 0/33 layers to GPU\nsched_reserve: Vulkan0 compute buffer size = 1.00 MiB":                                                 {record.GPUUnderused, "--n-gpu-layers"},
		"KeyError: 'novel'\nDuring handling of the above exception, another exception occurred:\n" +
			"ValueError: It has model type `novel` but Transformers does not recognize it": {record.Crashed, "model type novel"},
		"KeyError: 'rope'\nRuntimeError: NCCL error: remote process exited":                      {record.Crashed, "The first error is quoted"},
		"ImportError: \nNo kernels were loaded.\n- libflux.so.1: cannot open shared object file": {record.Crashed, "libflux.so.1 is missing"},
		vllmStart + "KeyboardInterrupt: terminated":                                              {record.StartTimeout, "failureThreshold"},
		"Error: No available node types can fulfill resource request {'GPU': 1.0}":               {record.Crashed, "VLLM_HOST_IP"},
		strings.Repeat(waitForWorker, 3):                                                         {record.Hung, "links between GPUs"},
		waitForWorker + "TimeoutError":                                                           {record.Hung, "60 seconds at a time"},
	} {
		t.Run(c.said, func(t *testing.T) {
			findings := findingsIn(t, line+"\n")
			if expectFindings(t, findings, c.code); !strings.Contains(findings[0].Advice, c.said) {
				t.Error(findings[0].Advice)
			}
		})
	}
	stored := Trial{FailureCode: record.OutOfMemory, FailureMessage: "it ended: ValueError: max_num_seqs (9) exceeds available Mamba cache blocks (7)."}
	expectFindings(t, stored.Findings(), record.OutOfMemory, "to 7 or less")
}

const waitForWorker = "INFO 03-03 10:00:00 [shm_broadcast.py:1] No available shared memory broadcast block found in 60 seconds.\n"

func TestAWarningIsNoCauseAndHidesNoError(t *testing.T) {
	for _, warning := range []string{
		"[W303 10:00:00.123456 socket.cpp:1] [c10d] The server socket has failed to bind (errno: 98 - Address already in use).\n",
		"[rank1]:[W303 10:00:00.123456 CUDAGuardImpl.h:1] Warning: CUDA error: out of memory (function destroyEvent)\n",
		"2026-03-03 10:00:00,123\tWARNING services.py:1 -- No space left on device for the object store\n",
		"W0303 10:00:00.123000 7 torch/x.py:1] cannot allocate memory for the trace\n",
		"host:7:7 [0] alloc.h:1 NCCL WARN Cuda failure 2 'out of memory'\n",
		"ggml_cuda_host_malloc: failed to allocate 9.00 MiB of pinned memory: out of memory\n",
		sglangLine(1, "Failed to allocate pinned memory, falling back to pageable memory"),
	} {
		expectFindings(t, findingsIn(t, vllmStart+warning), "")
		expectFindings(t, findingsIn(t, vllmStart+warning+"KeyError: 'rope'\n"), record.Crashed, "KeyError: 'rope'")
	}
	survived := "ModuleNotFoundError: No module named 'optional'\n" + vllmLine("INFO", "Model loading took 15 GiB")
	expectFindings(t, findingsIn(t, vllmStart+strings.Replace(survived, "Model loading took", "Reading", 1)+"KeyError: 'rope'\n"), record.Crashed, "KeyError: 'rope'")
	expectFindings(t, findingsIn(t, vllmStart+survived+"KeyError: 'rope'\n"), record.Crashed, "KeyError: 'rope'")
	expectFindings(t, findingsIn(t, "2026-03-03 10:00:00,123 - wrapper - INFO - torch.OutOfMemoryError: CUDA out of memory\n"), record.OutOfMemory)
	expectFindings(t, findingsIn(t, "│   raise KeyError(name)   │\n│ KeyError: 'rope'         │\n"), record.Crashed, `"KeyError: 'rope'"`)
	// NCCL's own error is explained by its warning.
	expectFindings(t, findingsIn(t, "h:7:7 [0] NCCL WARN Cuda failure 2 'out of memory'\nRuntimeError: NCCL error: unhandled cuda error\n"), record.OutOfMemory)
	expectFindings(t, findingsIn(t, "h:7:7 [0] NCCL WARN Cuda failure 217 'peer access is not supported between these two devices'\nRuntimeError: NCCL error: x\n"),
		record.Crashed, "NCCL_CUMEM_HOST_ENABLE=0")
}

func TestAnUnknownFatalLineIsQuotedUnlessTheServerGoesOn(t *testing.T) {
	for _, line := range []string{
		"FATAL: the flux capacitor is missing", "CRITICAL 03-03 10:00:00 [launcher.py:1] the flux is gone", "ERROR 03-03 10:00:00 [core.py:1] the flux is gone",
		"0.00.100.200 E load: no flux", "./server: error while loading flux", "thread 'flux' panicked at src/main.rs:1:1", "F0303 10:00:00.1 7 a.cc:1] Check failed: flux",
		"start.sh: line 3:  4242 Killed    flux serve", "sh: flux: command not found", "docker: Error response from daemon: no flux",
		"Memory access fault by flux node-2", "libflux: Thread creation failed", "flux-1 exited with code 3",
	} {
		expectFindings(t, findingsIn(t, vllmStart+line+"\n"), record.Crashed, "flux")
		expectFindings(t, findingsIn(t, vllmStart+line+"\n"+vllmLine("INFO", "Capturing graphs")), "")
	}
	for _, line := range []string{"engine.FluxUnavailable: no flux", "(APIServer pid=1) flux.gaierror: no name"} {
		expectFindings(t, findingsIn(t, vllmStart+"ERROR 03-03 10:00:00 [a.py:1] Cannot use this kernel\n"+line+"\nINFO: bye\n"), record.Crashed, "flux")
	}
	for _, end := range []string{"flux-1 exited with code 0\n", "Warning: flux not found\n", listening + "flux not found\n"} {
		expectFindings(t, findingsIn(t, vllmStart+end), "")
	}
	joining := vllmStart + vllmLine("INFO", "vLLM is using nccl==2.27.5")
	expectFindings(t, findingsIn(t, joining), record.Hung, "nccl==2.27.5")
	expectFindings(t, findingsIn(t, joining+vllmLine("INFO", "Capturing graphs")), "")
	expectFindings(t, findingsIn(t, vllmStart+strings.Repeat(waitForWorker, 5)+listening), "")
	expectFindings(t, findingsIn(t, "load_tensors: offloaded 0/33 layers to GPU\nsched_reserve: CPU compute buffer size = 1.00 MiB\n"), "")
}

func TestQuoteKeepsCountsOfTokens(t *testing.T) {
	const text = "#token: 48200, #full token: 9, #swa token: 12, accept_token=3 api_key=None {'hf_token': True}"
	if got := quote(text); got != `"`+text+`"` {
		t.Error(got)
	}
}
