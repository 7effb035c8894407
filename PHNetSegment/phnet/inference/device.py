"""Choosing where a network runs, and in which precision."""

from __future__ import annotations

import logging

import torch
from torch.nn import functional as F

from phnet.errors import PHNetError

logger = logging.getLogger(__name__)


def choose_device(name: str = "auto") -> torch.device:
    """`auto` is CUDA if it works, else the CPU. A device that is named must work."""
    if name not in ("auto", "cpu", "cuda", "mps"):
        raise PHNetError(f"There is no device {name!r}. Choose auto, cpu, cuda or mps.")
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    device = torch.device("cuda" if name == "auto" else name)
    try:
        # A GPU that is too old or too new for this torch is "available" until it has to work.
        ones = torch.ones(1, 1, 2, 2, 2, device=device)
        F.conv_transpose3d(F.conv3d(ones, ones), ones).cpu()
    except (RuntimeError, AssertionError) as error:
        cause = str(error).partition("\n")[0][:200]
        if name != "auto":
            raise PHNetError(f"The device {name} cannot be used: {cause}") from error
        logger.warning("The GPU cannot be used, so the CPU is: %s", cause)
        return torch.device("cpu")
    return device


def fastest_dtype(device: torch.device) -> torch.dtype:
    """fp16 on CUDA; bf16 on a processor that has instructions for it; else fp32."""
    if device.type == "cuda":
        return torch.float16
    has_bf16 = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)  # not in torch 2.2
    return torch.bfloat16 if device.type == "cpu" and has_bf16() else torch.float32
