# llama.cpp, for one user. To customize it, copy this file, set a model and put your usual flags in the command.
engine: llamacpp
adapt: true # drop flags and values that the installed version or this platform lacks, and log each
# Without --kv-unified, setting a number of slots would divide the context among them.
command: llama-server --model {model} --kv-unified
params:
  batch-size: [256, 512, 1024, 2048, 4096]
  ubatch-size: [64, 128, 256, 512, 1024, 2048]
  parallel: [1, 2, 4]
  threads: [1, 2, 4, 6, 8, 12, 16, 24, 32, 48, 64] # limited to this machine's cores
  flash-attn: ["on", "off"]
  cache-type-k: {values: [f16, q8_0], lossy: [q8_0]}
  cache-type-v: {values: [f16, q8_0], lossy: [q8_0]}
  n-gpu-layers: [null, 16, 32, 999] # null lets llama.cpp fit them to memory
  n-cpu-moe: [0, 8, 16, 32]
constraints:
  - ubatch_size <= batch_size # a larger one is silently capped
  - flash_attn == "on" || cache_type_v == "f16" # a quantized V cache crashes without flash attention
workload: {preset: chat, concurrency: 1}
