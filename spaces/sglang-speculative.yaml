# Speculative decoding on SGLang, compared with no speculation. To customize it, copy this file and put your usual flags in the
# command. EAGLE3 is tried if they include --speculative-draft-model-path.
engine: sglang
adapt: true # drop flags and values that the installed version or this platform lacks, and log each
command: python -m sglang.launch_server --model-path {model}
params:
  speculative-algorithm: [null, NGRAM, EAGLE3] # null is off; NGRAM needs no draft model
  speculative-num-draft-tokens: {values: [2, 3, 4, 5, 6, 8, 12, 16, 24], when: speculative_algorithm != nil}
  speculative-num-steps: {min: 1, max: 5, when: speculative_algorithm != nil && speculative_algorithm != "NGRAM"}
  speculative-eagle-topk: {values: [1, 2, 4, 6], when: speculative_algorithm != nil && speculative_algorithm != "NGRAM"}
  speculative-ngram-max-bfs-breadth: {values: [1, 4, 10], when: speculative_algorithm == "NGRAM"}
  cuda-graph-max-bs: [48, 64, 128] # with speculation, SGLang runs up to 48 requests at once
constraints:
  # The number of verified tokens is at least one path of the draft tree and at most the whole tree.
  - speculative_num_draft_tokens > speculative_num_steps
  - speculative_num_draft_tokens <= speculative_num_steps * speculative_eagle_topk + 1
  - speculative_num_draft_tokens >= speculative_ngram_max_bfs_breadth
# Speculation helps when the GPU has spare compute. Judge it by tpot or throughput: a chunk holds several tokens, so itl rises.
workload: {preset: chat, concurrency: 4}
