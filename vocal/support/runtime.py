"""Where networks run, and in which number format."""

import os

import torch

from vocal.params import Precision


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def photos_per_batch() -> int:
    """A CPU gains nothing from a batch, and would only hold more photos in memory."""
    return 1 if best_device().type == "cpu" else 8


def network_dtype(precision: Precision) -> torch.dtype:
    """`auto` is bfloat16 where the hardware computes it natively: emulated, it is slower than float32."""
    if precision == "auto":
        if torch.cuda.is_available():
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            native = torch.cpu._is_avx512_bf16_supported()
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
        if precision == "auto" and dtype == torch.float32 and torch.cuda.is_available()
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
