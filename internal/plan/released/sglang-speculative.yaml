# Speculative decoding on SGLang, against none. To make it your own, copy this file and put your usual flags in the
# command. EAGLE3 is tried if they include --speculative-draft-model-path.
engine: sglang
adapt: true # drop what the installed version or this platform lacks, and say so
command: python -m sglang.launch_server --model-path {model}
params:
  speculative-algorithm: [null, NGRAM, EAGLE3] # null is off; NGRAM needs no draft model
  speculative-num-draft-tokens: {values: [2, 3, 4, 5, 6, 8, 12, 16, 24], when: speculative_algorithm != nil}
  speculative-num-steps: {min: 1, max: 5, when: speculative_algorithm != nil && speculative_algorithm != "NGRAM"}
  speculative-eagle-topk: {values: [1, 2, 4, 6], when: speculative_algorithm != nil && speculative_algorithm != "NGRAM"}
  speculative-ngram-max-bfs-breadth: {values: [1, 4, 10], when: speculative_algorithm == "NGRAM"}
  cuda-graph-max-bs: [8, 32, 128] # larger batches run without CUDA graphs
constraints:
  # The tokens that are verified are a path of the draft tree at least, and the whole tree at most.
  - speculative_num_draft_tokens > speculative_num_steps
  - speculative_num_draft_tokens <= speculative_num_steps * speculative_eagle_topk + 1
  - speculative_num_draft_tokens >= speculative_ngram_max_bfs_breadth
# Speculation pays where the GPU has time to spare. Judge it by tpot or throughput: a chunk holds several tokens, so itl rises.
workload: {preset: chat, concurrency: 4}
