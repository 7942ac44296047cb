"""A vLLM platform plugin that emulates an H100, for tests. All but the forward pass is real vLLM, on its CUDA code path."""

import sys
import types

import torch

# The CUDA platform imports these, and no kernel is ever called.
KERNELS = ("_C_stable_libtorch", "vllm_flash_attn._vllm_fa2_C", "vllm_flash_attn._vllm_fa3_C")
QUESTIONS = ("scaled_mm_supports_fp8", "scaled_mm_supports_block_fp8", "scaled_mm_supports_fp4", "group_gemm_supported")


def register() -> str:
    for name in KERNELS:
        sys.modules.setdefault(f"vllm.{name}", types.ModuleType(f"vllm.{name}"))
    for name in QUESTIONS:
        setattr(torch.ops._C, f"cutlass_{name}", lambda capability: False)
    return "emulated_h100.platform.Platform"
