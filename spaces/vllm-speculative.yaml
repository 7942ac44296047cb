# Speculative decoding on vLLM, against none. To make it your own, copy this file and put your usual flags in the
# command. A --speculative-config there, such as an EAGLE3 draft model or MTP, joins the choices.
engine: vllm
adapt: true # drop what the installed version or this platform lacks, and say so
command: vllm serve {model}
params:
  speculative-config: [null, {method: ngram}] # null is off; ngram needs no draft model
  speculative-config.num_speculative_tokens: {min: 1, max: 6, when: speculative_config != nil}
  speculative-config.prompt_lookup_max:
    values: [2, 3, 5, 8]
    when: speculative_config != nil && speculative_config contains "ngram"
  max-num-batched-tokens: [2048, 4096, 8192, 16384] # drafts count against it
  max-num-seqs: [16, 64, 256]
# Speculation pays where the GPU has time to spare. Judge it by tpot or throughput: a chunk holds several tokens, so itl rises.
workload: {preset: chat, concurrency: 4}
