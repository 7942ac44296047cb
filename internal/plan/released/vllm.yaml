# vLLM. To make it your own, copy this file, name a model and put your usual flags in the command.
engine: vllm
adapt: true # drop what the installed version or this platform lacks, and say so
command: vllm serve {model}
params:
  enable-chunked-prefill: [true, false]
  # High favours the first token, low the gaps between tokens. Without chunked prefill a step must hold a whole
  # prompt, and vLLM sizes it itself.
  max-num-batched-tokens:
    values: [512, 1024, 2048, 4096, 8192, 16384, 32768]
    when: enable_chunked_prefill
  max-num-seqs: [16, 32, 64, 128, 256, 512, 1024]
  gpu-memory-utilization: [0.8, 0.85, 0.9, 0.92, 0.95]
  kv-cache-dtype: {values: [auto, fp8], lossy: [fp8]}
  enable-prefix-caching: [true, false]
  # What CUDA graphs cover. A version has one of the two: a context length, or tokens per step.
  max-seq-len-to-capture: [8192, 16384, 32768, 65536]
  max-cudagraph-capture-size: [64, 128, 256, 512, 1024]
constraints:
  - max_num_batched_tokens >= max_num_seqs
workload: {preset: chat}
