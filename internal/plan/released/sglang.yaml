# SGLang. To make it your own, copy this file, name a model and put your usual flags in the command.
engine: sglang
adapt: true # drop what the installed version or this platform lacks, and say so
command: python -m sglang.launch_server --model-path {model}
params:
  chunked-prefill-size: [512, 1024, 2048, 4096, 8192, 16384, 32768]
  cuda-graph-max-bs: [8, 32, 128, 256, 512] # larger batches run without CUDA graphs
  mem-fraction-static: [0.7, 0.75, 0.8, 0.85, 0.88, 0.92] # too high starts, and then fails under load
  max-running-requests: [16, 32, 64, 128, 256, 512, 1024]
  kv-cache-dtype: {values: [auto, fp8_e4m3, fp8_e5m2], lossy: [fp8_e4m3, fp8_e5m2]}
  schedule-policy: [fcfs, lpm, shortest-prefill-first]
workload: {preset: chat}
