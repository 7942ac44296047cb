params: {a: {min: 1, max: 1000, default: 1}}
objective: min:cost
measure: |
  [ $CUDA_VISIBLE_DEVICES = GPU-0 ] && factor=3 || factor=2
  echo "{\"cost\": $((factor * (2000 - $(echo "$AUTOTUNE_PARAMS" | tr -dc 0-9))))}"