# Speculative decoding on vLLM, compared with no speculation. To customize it, copy this file and put your usual flags in the
# command. A --speculative-config there, such as an EAGLE3 draft model or MTP, is added to the choices.
engine: vllm
adapt: true # drop flags and values that the installed version or this platform lacks, and log each
command: vllm serve {model}
params:
  speculative-config: [null, {method: ngram}] # null is off; ngram needs no draft model
  speculative-config.num_speculative_tokens: {min: 1, max: 6, when: speculative_config != nil}
  speculative-config.prompt_lookup_max:
    values: [2, 3, 5, 8]
    when: speculative_config != nil && speculative_config contains "ngram"
  max-num-batched-tokens: [2048, 4096, 8192, 16384] # draft tokens count against this limit
  max-num-seqs: [16, 64, 256]
# Speculation helps when the GPU has spare compute. Judge it by tpot or throughput: a chunk holds several tokens, so itl rises.
workload: {preset: chat, concurrency: 4}
