package vllm

import (
	"autotune/internal/engine"
	"autotune/internal/serverlog"
)

var remedies = map[engine.Remedy]string{
	engine.ShorterPrefills:      "a lower --max-num-batched-tokens (512 to 2048) with --enable-chunked-prefill, and --long-prefill-token-threshold (256 to 2048)",
	engine.MoreCache:            "a higher --gpu-memory-utilization, a lower --max-num-seqs, --kv-cache-dtype fp8 (lossy) or a higher --tensor-parallel-size",
	engine.KeepPrefixes:         "a lower --max-num-seqs, a higher --gpu-memory-utilization, --kv-offloading-size or --kv-cache-dtype fp8 (lossy)",
	engine.FewerDrafts:          "another model or method, or a lower num_speculative_tokens, in --speculative-config, or leaving that flag out",
	engine.GraphLargerBatches:   "a higher --max-cudagraph-capture-size, or a --max-num-seqs within it",
	engine.GraphLongerSequences: "a --max-seq-len-to-capture as high as the longest prompt plus its answer",
	engine.GraphsOn:             "leaving out --enforce-eager",
	engine.FillGPU:              "--async-scheduling, a higher --max-num-seqs or --api-server-count, and no --enforce-eager",
	engine.LessMemory:           "a lower --gpu-memory-utilization, --max-num-batched-tokens or --max-num-seqs; if the weights do not fit, a higher --tensor-parallel-size",
	engine.SmallerShare:         "a lower --gpu-memory-utilization",
	engine.LargerShare:          "a higher --gpu-memory-utilization or --tensor-parallel-size, or a lower --max-num-batched-tokens or --max-num-seqs",
	engine.ShorterContext:       "a lower --max-model-len, a higher --gpu-memory-utilization or --kv-cache-dtype fp8 (lossy)",
	engine.ListFlags:            "`vllm serve --help=all`",
}

var explanations = []serverlog.Explanation{
	serverlog.Explain(`exceeds available Mamba cache blocks \((\d+)\)`,
		"Each running request needs a block of the Mamba cache, which has $1. Set --max-num-seqs to $1 or less, or raise --gpu-memory-utilization."),
	serverlog.Explain(`derived max_model_len \(\w+=(\d+)`,
		"The model's context is $1 tokens. Set --max-model-len to $1 or less, or extend it with RoPE scaling in --hf-overrides."),
	serverlog.Explain(`max_num_batched_tokens \((\d+)\) is smaller than max_model_len \((\d+)\)`,
		"Without chunked prefill, a step must hold a whole prompt. Add --enable-chunked-prefill, or raise --max-num-batched-tokens from $1 to $2."),
	serverlog.Explain(`max_num_batched_tokens \(\d+\) must be greater than or equal to max_num_seqs \((\d+)\)`,
		"Each running request takes a token of every step. Raise --max-num-batched-tokens to at least $1, or lower --max-num-seqs."),
	serverlog.Explain(`max_tokens_per_mm_item \((\d+)\) is larger than`,
		"One image or video takes $1 tokens, and cannot be split. Raise --max-num-batched-tokens to at least $1."),
	serverlog.Explain(`attention heads \((\d+)\) must be divisible by tensor parallel size`,
		"Choose a --tensor-parallel-size that divides the model's $1 attention heads, and use --pipeline-parallel-size for more GPUs."),
	serverlog.Explain(`is not aligned with the quantized|is not divisible by weight quantization block`,
		"The quantized weights cannot be split among so many GPUs. Lower --tensor-parallel-size or, for a mixture of experts, add --enable-expert-parallel."),
	serverlog.Explain(`World size \((\d+)\) is larger than the number of available GPUs \((\d+)\)`,
		"The command needs $1 GPUs, and sees $2. Lower --tensor-parallel-size or --pipeline-parallel-size, or check CUDA_VISIBLE_DEVICES and the container's --gpus."),
	serverlog.Explain(`\(([\d.]+)/([\d.]+) GiB\) on startup is less than`,
		"Only $1 of the GPU's $2 GiB are free. Stop the other processes (see autotune probe), or set --gpu-memory-utilization below $1/$2."),
	serverlog.Explain(`Bfloat16 is only supported on GPUs`,
		"This GPU has no bfloat16, which needs compute capability 8.0. Set --dtype half."),
	serverlog.Explain(`Minimum capability: (\d+)(\d)\. Current capability: (\d+)(\d)`,
		"This quantization needs compute capability $1.$2, and the GPU has $3.$4. Use a checkpoint in another format, or a newer GPU."),
	serverlog.Explain(`does not match the quantization method`,
		"The checkpoint is quantized by another method than --quantization names. Leave that flag out."),
	serverlog.Explain(`No valid attention backend|Selected backend \S+ is not valid`,
		"No attention backend supports this model, GPU and KV cache type together. Leave out --attention-backend and --kv-cache-dtype, or see the reasons in the error."),
	serverlog.Explain(`Model architectures \[([^\]]*)\] failed to be inspected`,
		"The code for $1 could not be imported, usually for a missing dependency or an outdated binary. Reinstall vLLM in a clean environment."),
	serverlog.Explain(`Model architectures \[([^\]]*)\] are not supported`,
		"This version of vLLM does not support $1. Upgrade it, try --model-impl transformers, or name the architecture in --hf-overrides."),
	serverlog.Explain(`Failed to infer device type`,
		"vLLM found no device. Check that nvidia-smi works where it runs, and that its container has --gpus. VLLM_LOGGING_LEVEL=DEBUG shows why each platform was ruled out."),
	serverlog.Explain(`No available node types can fulfill|Waiting for creating a placement group`,
		"Ray has too few free GPUs, or knows this node by another address. Check ray status, and set VLLM_HOST_IP on each node to the address that Ray shows."),
	serverlog.Explain(`GPU<->CPU sync detected`,
		"VLLM_GPU_SYNC_CHECK=error turns a synchronization into an error. Unset it, and report the traceback to vLLM."),
	serverlog.Explain(`No available (?:shared memory broadcast )?block found in (\d+) second`,
		"A worker stopped answering, and was waited for $1 seconds at a time. At a first start it may only be compiling. Otherwise suspect the links between GPUs: try NCCL_P2P_DISABLE=1 or --disable-custom-all-reduce, and look for Xid in dmesg."),
}
