command: vllm serve model
params: {max-num-seqs: {min: 1, max: 1000}}
objective: p50-ttft
guard-rails: false
