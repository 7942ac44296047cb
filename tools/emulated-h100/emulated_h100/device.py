"""What a dense transformer costs on an H100, in memory and in time. These are formulas, not measurements."""

import bisect
import math
from dataclasses import dataclass
from typing import Any

NAME = "NVIDIA H100 80GB HBM3"
TOTAL_BYTES = 81079 << 20  # as CUDA reports it
BANDWIDTH = 2.75e12  # reached by large reads, of 3.35e12
MATMUL_FLOPS = {2: 680e12, 1: 1150e12}  # by the bytes of a weight
ATTENTION_FLOPS = {"FLASH_ATTN": 480e12, "FLASHINFER": 440e12, "TRITON_ATTN": 250e12}  # by backend


@dataclass(frozen=True)
class Model:
    layers: int
    hidden: int
    feed_forward: int
    heads: int
    kv_heads: int
    head_size: int
    vocabulary: int
    weight_size: int  # bytes
    kv_size: int
    graph_sizes: tuple[int, ...]
    attention_flops: float

    @classmethod
    def of(cls, config: Any) -> "Model":
        hf, eager = config.model_config.hf_text_config, config.model_config.enforce_eager
        backend = getattr(config.attention_config.backend, "name", "FLASH_ATTN")
        if backend not in ATTENTION_FLOPS:
            raise ValueError(f"Selected backend {backend} is not valid for this configuration. Reason: it is not emulated")
        return cls(
            hf.num_hidden_layers, hf.hidden_size, hf.intermediate_size, hf.num_attention_heads, hf.num_key_value_heads,
            config.model_config.get_head_size(), hf.vocab_size,
            weight_size=1 if config.model_config.quantization else 2,
            kv_size=1 if config.cache_config.cache_dtype.startswith("fp8") else 2,
            graph_sizes=() if eager else tuple(sorted(config.compilation_config.cudagraph_capture_sizes or ())),
            attention_flops=ATTENTION_FLOPS[backend],
        )  # fmt: skip

    @property
    def layer_weights(self) -> int:
        attention = 2 * (self.heads + self.kv_heads) * self.head_size
        return self.layers * self.hidden * (attention + 3 * self.feed_forward)

    @property
    def weight_bytes(self) -> int:
        return self.layer_weights * self.weight_size + 4 * self.vocabulary * self.hidden

    @property
    def graph_bytes(self) -> int:
        return len(self.graph_sizes) * self.layers * 330_000

    def working_bytes(self, batched_tokens: int, sequences: int) -> int:
        feed_forward = batched_tokens * 2 * (3 * self.feed_forward + 4 * self.hidden)
        return max(feed_forward, 14 * sequences * self.vocabulary) + (256 << 20)

    def step_seconds(self, work: list[tuple[int, int]], drafts: int) -> float:
        """One forward pass. Each request gives the tokens that it has cached, and those that it adds. Drafts are among them."""
        tokens = sum(new for _, new in work)
        graph = bisect.bisect_left(self.graph_sizes, tokens)
        captured = graph < len(self.graph_sizes)
        rows = self.graph_sizes[graph] if captured else tokens
        tiles = math.ceil(rows / 64) * 64

        def matmul(weights: int, size: int, height: int) -> float:
            return math.dist((0, 0), (weights * size / BANDWIDTH, 2 * weights * height / MATMUL_FLOPS[size]))

        seconds = matmul(self.layer_weights, self.weight_size, tiles) + matmul(self.vocabulary * self.hidden, 2, len(work) + drafts)
        seconds += rows * self.layers * (20 * self.hidden + 6 * self.feed_forward) / BANDWIDTH
        seconds += (len(work) + drafts) * self.vocabulary * 24 / BANDWIDTH  # sampling
        read = sum(cached + new for cached, new in work) * 2 * self.layers * self.kv_heads * self.head_size * self.kv_size
        pairs = sum(new * (cached + new / 2) for cached, new in work if new > 1)
        seconds += read / BANDWIDTH + 4 * pairs * self.layers * self.heads * self.head_size / self.attention_flops
        seconds += self.layers * 30e-6  # gaps between kernels
        if not captured:
            return max(seconds, self.layers * 400e-6)  # Python launches each kernel
        return max(seconds, self.layers * 150e-6) if pairs else seconds  # and attention, in a mixed batch
