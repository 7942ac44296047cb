command: vllm serve m --max-num-seqs 1 --api-key sk-private-key
params: {max-num-seqs: {min: 500, max: 1000}}
objective: min:cost
measure: |
  free=$(cat free)
  echo "$PPID ${SLURM_JOB_ID:-none} ${SLURMD_NODENAME:-${HOST_NAME:-here}}" >>begun.log
  [ "$(wc -l <begun.log)" -le $free ] || until [ -e open ]; do sleep 0.05; done
  echo "{\"cost\": $((2000 - $(echo "$AUTOTUNE_PARAMS" | tr -dc 0-9)))}"
