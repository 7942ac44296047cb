# vLLM. To customize it, copy this file, set a model and put your usual flags in the command.
engine: vllm
adapt: true # drop flags and values that the installed version, the model or the GPUs rule out, and log each
load-per-gpu: true # a configuration on twice the GPUs is sent twice the load
command: vllm serve {model}
params:
  # The layout. Replicas take up the GPUs that less tensor parallelism leaves free.
  tensor-parallel-size: [1, 2, 4, 8]
  data-parallel-size: [1, 2, 4, 8]
  enable-expert-parallel: [null, true]
  quantization: {values: [null, fp8], lossy: [fp8]} # the weights, converted as they load
  # Speculation with no draft model: ngram copies from the prompt, and mtp is the model's own head.
  speculative-config:
    - null
    - {method: ngram, num_speculative_tokens: 3, prompt_lookup_min: 2, prompt_lookup_max: 4}
    - {method: mtp, num_speculative_tokens: 1}
    - {method: mtp, num_speculative_tokens: 3}
  attention-backend: [null, FLASH_ATTN, FLASHINFER] # null is vLLM's own choice
  async-scheduling: {values: [true, false], when: speculative_config == nil}
  enable-chunked-prefill: [true, false] # off is tried only on a version that supports it
  # High values favour TTFT, low values ITL. Without chunked prefill a step must hold a whole
  # prompt, and vLLM sizes it itself.
  max-num-batched-tokens:
    values: [512, 1024, 2048, 4096, 8192, 16384, 32768]
    when: enable_chunked_prefill
  # One prompt's token limit per step, so that short prompts can pass a long one. 0 is no limit.
  long-prefill-token-threshold: {values: [0, 512, 1024, 2048, 4096], when: enable_chunked_prefill}
  max-num-seqs: [16, 32, 64, 128, 256, 512, 1024]
  gpu-memory-utilization: [0.8, 0.85, 0.9, 0.92, 0.95]
  kv-cache-dtype: {values: [auto, fp8], lossy: [fp8]}
  enable-prefix-caching: [true, false] # tuned only if the workload's prompts share prefixes
  # CUDA graph capture limit. Each vLLM version has only one of these two flags: a context length, or tokens per step.
  max-seq-len-to-capture: [8192, 16384, 32768, 65536]
  max-cudagraph-capture-size: [64, 128, 256, 512, 1024]
constraints:
  - max_num_batched_tokens >= max_num_seqs
  - long_prefill_token_threshold < max_num_batched_tokens
  - enable_expert_parallel == nil || tensor_parallel_size * data_parallel_size > 1
workload: {preset: chat}
