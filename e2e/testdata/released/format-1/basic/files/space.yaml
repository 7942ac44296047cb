command: vllm serve model --max-num-seqs 1 --api-key not-a-real-key
params:
  max-num-seqs: {min: 1, max: 64, log: true}
  kv-cache-dtype: {values: [auto, fp8], lossy: [fp8]}
  enable-prefix-caching: [true, false]
constraints: [max_num_seqs != 13]
workload: {concurrency: 2, requests: 4, prompt-tokens: 32, output-tokens: 4}
objective: p50-ttft
slo: [p99-latency < 60s]
