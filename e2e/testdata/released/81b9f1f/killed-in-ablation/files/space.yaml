engine: openai
command: server --port {port} --a 0 --b 0 --c 0
params: {a: [0, 1], b: [0, 1], c: [0, 1]}
objective: min:cost
measure: |
  echo >>count; [ "$(wc -l <count)" != "$(cat hang)" ] || { touch hung; sleep 100; }
  set -- $(echo "$AUTOTUNE_PARAMS" | tr -c 0-9 ' ')
  [ $1 -ge $2 ] && echo "{\"cost\": $((1000 - 500 * $2 - $3))}"
