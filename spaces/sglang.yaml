# SGLang. To customize it, copy this file, set a model and put your usual flags in the command.
engine: sglang
adapt: true # drop flags and values that the installed version, the model or the GPUs rule out, and log each
load-per-gpu: true # a configuration on twice the GPUs is sent twice the load
command: python -m sglang.launch_server --model-path {model}
params:
  # The layout. Replicas take up the GPUs that less tensor parallelism leaves free.
  tp-size: [1, 2, 4, 8]
  dp-size: [1, 2, 4, 8]
  ep-size: [null, 2, 4, 8]
  quantization: {values: [null, fp8], lossy: [fp8]} # the weights, converted as they load
  # Speculation with no draft model: NGRAM copies from earlier text, and NEXTN is the model's own MTP head.
  speculative-algorithm: [null, NGRAM, NEXTN]
  attention-backend: [null, fa3, flashinfer] # null is SGLang's own choice
  disable-overlap-schedule: [false, true] # the overlap is SGLang's async scheduling
  chunked-prefill-size: [512, 1024, 2048, 4096, 8192, 16384, 32768]
  cuda-graph-max-bs: [16, 32, 64, 128, 256, 512, 1024]
  mem-fraction-static: [0.7, 0.75, 0.8, 0.85, 0.88, 0.92] # if too high, the server starts but fails under load
  max-running-requests: [16, 32, 64, 128, 256, 512, 1024]
  kv-cache-dtype: {values: [auto, fp8_e4m3, fp8_e5m2], lossy: [fp8_e4m3, fp8_e5m2]}
  schedule-policy: [fcfs, lpm, shortest-prefill-first]
constraints:
  - cuda_graph_max_bs >= max_running_requests # a larger batch would run without CUDA graphs
  - ep_size == nil || ep_size == tp_size
workload: {preset: chat}
