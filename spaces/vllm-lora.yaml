# A LoRA adapter on vLLM, with long prompts. Set LORA_ADAPTER to the adapter's folder or repository, and LORA_RANK
# if its rank is above 64. To customize it, copy this file and put your usual flags in the command.
engine: vllm
adapt: true # drop flags and values that the installed version or this platform lacks, and log each
command: vllm serve {model} --enable-chunked-prefill --enable-lora --lora-modules adapter=${LORA_ADAPTER:-./adapter} --max-lora-rank ${LORA_RANK:-64}
params:
  # CUDA graph capture limit; beyond it, an adapter's many small kernels run one by one. Each vLLM version has only one of these two flags.
  max-seq-len-to-capture: [8192, 16384, 32768, 65536]
  max-cudagraph-capture-size: [64, 128, 256, 512, 1024]
  max-num-batched-tokens: [2048, 4096, 8192, 16384, 32768]
  max-num-seqs: [8, 32, 128]
  gpu-memory-utilization: [0.85, 0.9, 0.92, 0.95]
  kv-cache-dtype: {values: [auto, fp8], lossy: [fp8]}
workload: {preset: long-context, models: adapter, concurrency: 1}
