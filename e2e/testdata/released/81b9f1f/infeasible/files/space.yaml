command: vllm serve model --max-num-seqs 1
params: {max-num-seqs: {min: 1, max: 1000}}
objective: p50-latency
slo: [p50-latency < 1ms]
workload: {file: prompts.txt, concurrency: 1, requests: 6, warmup: 0, output-tokens: 2}
