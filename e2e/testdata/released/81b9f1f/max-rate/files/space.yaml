command: vllm serve model --max-num-seqs 1
params: {max-num-seqs: [1, 2]}
workload: {rate: 20, duration: 1s, arrival: constant, prompt-tokens: 32, output-tokens: 2}
objective: max-rate
