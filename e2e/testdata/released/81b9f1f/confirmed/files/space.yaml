model: org/model
env: {CUDA_VISIBLE_DEVICES: 1, HF_TOKEN: not-a-real-token}
command: vllm serve {model} --max-model-len 16384 --max-num-seqs 1 --api-key not-a-real-key
params:
  max-num-seqs: {min: 1, max: 1000, log: true}
  kv-cache-dtype: {values: [auto, fp8], lossy: [fp8]}
  enable-prefix-caching: [true, false]
constraints: [max_num_seqs != 13]
workload: {preset: "chat=1,rag=1", concurrency: 2, requests: 4, warmup: 0, prompt-tokens: 32, output-tokens: 4, extra-body: {top_k: 1}}
objective: p50-latency
slo: [p99-latency < 60s, ttft < 30s]
timeouts: {stop: 5s}
