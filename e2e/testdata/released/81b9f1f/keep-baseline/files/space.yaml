
command: vllm serve model --max-num-seqs 8
params: {max-num-seqs: [1, 8, 16]}
workload: {rate: 30, requests: 60, warmup: 0, prompt-tokens: 32, output-tokens: 2}
objective: p90-ttft
guard-rails: false
