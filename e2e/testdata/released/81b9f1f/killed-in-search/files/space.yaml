command: vllm serve model
params: {max-num-seqs: {min: 16, max: 1000}}
objective: p50-ttft
guard-rails: false
workload: {requests: 8, prompt-tokens: 32, output-tokens: 4}
