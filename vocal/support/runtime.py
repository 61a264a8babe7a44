"""Where networks run, and in which number format."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch

from vocal.params import Precision
from vocal.support.errors import VocalError

_chosen: ContextVar[torch.device | None] = ContextVar("device", default=None)


def best_device() -> torch.device:
    """The one in use. Training never chooses Apple's MPS, which lacks operators that it needs."""
    return _chosen.get() or torch.device("cuda" if torch.cuda.is_available() else "cpu")


def float64_device() -> torch.device:
    return torch.device("cpu") if best_device().type == "mps" else best_device()


def device_named(name: str | torch.device | None) -> torch.device:
    """Without a name: CUDA, or else MPS, or else the CPU."""
    present = ["cuda"] * torch.cuda.is_available() + ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    present += [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    wanted = present[0] if name is None else str(name).strip().lower()
    if wanted not in present:
        raise VocalError(f"the device cannot be {wanted!r}; this machine has {', '.join(present)}")
    return torch.device(wanted)


@contextmanager
def on_device(device: torch.device) -> Iterator[None]:
    """It holds for this thread alone."""
    token = _chosen.set(device)
    try:
        yield
    finally:
        _chosen.reset(token)


def photos_per_batch() -> int:
    """A CPU gains nothing from a batch, and would only hold more photos in memory."""
    return 1 if best_device().type == "cpu" else 8


def network_dtype(precision: Precision) -> torch.dtype:
    """`auto` is bfloat16 where the hardware computes it natively: emulated, it is slower than float32."""
    if precision == "auto":
        if best_device().type == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            native = best_device().type == "cpu" and torch.cpu._is_avx512_bf16_supported()
        return torch.bfloat16 if native else torch.float32
    return getattr(torch, precision)


def uses_int8(precision: Precision) -> bool:
    """For SigLIP and DETR's backbone: where `auto` would leave them in float32, and int8 is faster."""
    return (
        precision == "auto"
        and network_dtype(precision) == torch.float32
        and best_device().type == "cpu"
        and torch.backends.mkldnn.is_available()
        and torch.cpu._is_avx2_supported()
    )


def backbone_dtype(precision: Precision) -> torch.dtype:
    """For convolutional backbones, which also tolerate float16: GPUs without bfloat16 gain from that."""
    dtype = network_dtype(precision)
    return (
        torch.float16
        if precision == "auto" and dtype == torch.float32 and best_device().type == "cuda"
        else dtype
    )


def autocast(dtype: torch.dtype) -> torch.autocast:
    return torch.autocast(best_device().type, torch.bfloat16, enabled=dtype == torch.bfloat16)


def limit_kernel_caches() -> None:
    """Call before the first convolution over photos of many sizes.

    oneDNN keeps kernels for each size. At its default of 1024 that grew to 8 GB over 600 photos.
    """
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "64")


def seed_training(seed: int) -> None:
    """Make training repeat exactly on one machine."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True, warn_only=True)
    torch.manual_seed(seed)
