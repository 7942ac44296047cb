engine: zephyr
adapt: true
params:
  lanes: [1, 2, 4] # requests at a time
  turbo: [true, false] # this version lacks it
workload: {preset: chat}
