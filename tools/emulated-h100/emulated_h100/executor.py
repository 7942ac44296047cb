"""Takes the place of vLLM's GPU workers: it waits as long as a step would take, and makes up the tokens."""

import os
import random
import struct
import time
import zlib
from array import array
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer
from vllm.logger import init_logger
from vllm.v1.executor.abstract import Executor as Base
from vllm.v1.kv_cache_interface import FullAttentionSpec
from vllm.v1.outputs import EMPTY_MODEL_RUNNER_OUTPUT, DraftTokenIds, ModelRunnerOutput

from .device import TOTAL_BYTES, Model

logger = init_logger("vllm.emulated_h100")
GIB = 1 << 30
WORDS = """the a of and to in is that it for on with as this by from at or be are was not but we they one all can will
more when time which there their about into some other than then these first new also two way work day use each"""


@dataclass
class Request:
    tokens: "array[int]"  # the prompt, and the tokens made so far
    seed: int

    def lookup(self, longest: int, shortest: int, count: int) -> list[int]:
        """An ngram draft: what followed the last few tokens where they stood before."""
        text, size = self.tokens.tobytes(), self.tokens.itemsize
        for length in range(longest, shortest - 1, -1):
            at = text.find(text[-length * size :], 0, len(text) - size)
            if at >= 0 and at % size == 0:
                return self.tokens[at // size + length :][:count].tolist()
        return []


class Step(Future[Any]):
    """Done when the device would be."""

    def __init__(self, output: Any, due: float) -> None:
        super().__init__()
        self.output, self.due = output, due

    def result(self, timeout: float | None = None) -> Any:
        time.sleep(max(0, self.due - time.monotonic()))
        return self.output


class Executor(Base):
    def _init_executor(self) -> None:
        self.model = Model.of(self.vllm_config)
        if self.speculative_config and self.speculative_config.method != "ngram":
            raise ValueError("Of the speculative methods, only ngram is emulated.")
        self.sampled: list[str] = []
        self.requests: dict[str, Request] = {}
        self.free_at = self.busy = 0.0
        self.speed = random.lognormvariate(0, 0.015)  # no two launches are alike
        tokenizer = Tokenizer.from_file(str(Path(self.model_config.tokenizer, "tokenizer.json")))
        self.words = tokenizer.encode(" ".join(["", *WORDS.split()])).ids
        self.state = os.open(os.environ["EMULATED_H100_STATE"], os.O_WRONLY | os.O_CREAT)
        self.used = self.model.weight_bytes
        self.publish()
        if self.used > TOTAL_BYTES:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate the model's weights.")
        logger.info("Model loading took %.2f GiB memory and 0.0 seconds", self.used / GIB)

    def publish(self) -> None:
        """For nvml.c."""
        os.pwrite(self.state, struct.pack("qqd", os.getpid(), self.used, self.busy), 0)

    def get_kv_cache_specs(self) -> list[dict[str, FullAttentionSpec]]:
        m = self.model
        dtype = torch.uint8 if m.kv_size == 1 else torch.bfloat16
        spec = FullAttentionSpec(block_size=self.cache_config.block_size, num_kv_heads=m.kv_heads, head_size=m.head_size, dtype=dtype)
        return [{f"model.layers.{i}.self_attn.attn": spec for i in range(m.layers)}]

    def determine_available_memory(self) -> list[int]:
        limits = self.scheduler_config
        self.used += self.model.working_bytes(limits.max_num_batched_tokens, limits.max_num_seqs)
        room = self.cache_config.kv_cache_memory_bytes or int(TOTAL_BYTES * self.cache_config.gpu_memory_utilization) - self.used
        logger.info("Available KV cache memory: %.2f GiB", room / GIB)
        self.used += max(room, 0)
        return [room]

    def compile_or_warm_up_model(self) -> None:
        self.used += self.model.graph_bytes + (600 << 20)  # and the CUDA context
        if self.used > TOTAL_BYTES:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")
        self.publish()

    def execute_model(self, batch: Any, non_block: bool = False) -> Any:
        for name in batch.finished_req_ids:
            self.requests.pop(name, None)
        cached = dict(zip(batch.scheduled_cached_reqs.req_ids, batch.scheduled_cached_reqs.num_computed_tokens, strict=True))
        for new in batch.scheduled_new_reqs:
            prompt = new.prompt_token_ids
            self.requests[new.req_id] = Request(array("i", new.prefill_token_ids or prompt), zlib.crc32(repr(prompt[-64:]).encode()))
            cached[new.req_id] = new.num_computed_tokens
        self.step = Step(EMPTY_MODEL_RUNNER_OUTPUT, 0)
        if batch.num_scheduled_tokens:
            work = {name: (cached[name], new) for name, new in batch.num_scheduled_tokens.items()}
            self.step = self.forward(work, batch.scheduled_spec_decode_tokens)
        return self.sample_tokens(None, non_block)

    def sample(self, request: Request, computed: int, draft: list[int]) -> list[int]:
        """The next token, and one more for each drafted token that it would have made itself."""
        if computed < len(request.tokens):
            return []
        drafted = dict(enumerate(draft, computed + 1))
        while len(request.tokens) <= computed or drafted.get(len(request.tokens)) == request.tokens[-1]:
            request.tokens.append(self.words[zlib.crc32(b"%d %d" % (request.seed, len(request.tokens))) % len(self.words)])
        return request.tokens[computed:].tolist()

    def take_draft_token_ids(self) -> DraftTokenIds:
        c = self.speculative_config
        drafts = [self.requests[name].lookup(c.prompt_lookup_max, c.prompt_lookup_min, c.num_speculative_tokens) for name in self.sampled]
        return DraftTokenIds(self.sampled, drafts)

    def forward(self, work: dict[str, tuple[int, int]], drafts: dict[str, list[int]]) -> Step:
        sampled = [
            self.sample(self.requests[name], cached + new - len(drafts.get(name, [])), drafts.get(name, []))
            for name, (cached, new) in work.items()
        ]
        self.sampled = [name for name, tokens in zip(work, sampled, strict=True) if tokens]
        seconds = self.model.step_seconds(list(work.values()), sum(map(len, drafts.values()))) * self.speed
        self.free_at = max(self.free_at, time.monotonic()) + seconds
        self.busy += seconds
        self.publish()
        names = list(work)
        return Step(ModelRunnerOutput(names, {name: i for i, name in enumerate(names)}, sampled), self.free_at)

    def sample_tokens(self, grammar: Any, non_block: bool = False) -> Any:
        return self.step if non_block else self.step.result()

    def collective_rpc(self, method: Any, *args: Any, **kwargs: Any) -> list[Any]:
        return [{"get_supported_tasks": ("generate",), "get_supported_kv_cache_layouts": ["LBNHC"]}.get(method)]

    def check_health(self) -> None:
        pass

    @classmethod
    def supports_async_scheduling(cls) -> bool:
        return True
