# Coding agents on vLLM: long, growing contexts, whose prefills stall other requests' decoding. p99-itl shows the stall.
# To customize it, copy this file and put your usual flags in the command, including your model's tool parser.
engine: vllm
adapt: true # drop flags and values that the installed version or this platform lacks, and log each
command: vllm serve {model} --enable-prefix-caching --enable-chunked-prefill --enable-auto-tool-choice --tool-call-parser ${TOOL_CALL_PARSER:-hermes}
params:
  max-num-batched-tokens: [512, 1024, 2048, 4096, 8192, 16384] # every running request waits for a whole step
  long-prefill-token-threshold: [0, 256, 512, 1024, 2048, 4096] # one prompt's token limit per step; 0 is no limit
  max-num-seqs: [4, 8, 16, 32, 64] # lower values evict fewer cached prefixes
  gpu-memory-utilization: [0.85, 0.9, 0.92, 0.95]
  kv-cache-dtype: {values: [auto, fp8], lossy: [fp8]}
constraints:
  - long_prefill_token_threshold < max_num_batched_tokens
workload: {preset: agent, api: messages, concurrency: 4}
