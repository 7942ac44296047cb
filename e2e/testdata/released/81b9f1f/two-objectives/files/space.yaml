params:
  size: {values: [1, 2, 3], default: 1}
  cache: {values: [exact, rough], lossy: [rough], default: exact}
objective: max:speed,min:cost
measure: |
  echo >>count; size=$(echo "$AUTOTUNE_PARAMS" | tr -dc 0-9)
  case $AUTOTUNE_PARAMS in *rough*) bonus=500 ;; *) bonus=0 ;; esac
  echo "{\"speed\": $(((size * 1000 + bonus) * (100 + $(wc -l <count)) / 100)), \"cost\": $size}"
