"""Where networks run, and in which number format."""

import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cache
from typing import TypeVar

import torch

from vocal.params import Precision
from vocal.support.errors import VocalError, warn
from vocal.support.loading import LOADING

T = TypeVar("T")
U = TypeVar("U")

_GPU_BATCH = 8


def best_device() -> torch.device:
    """For the pipeline. It never chooses Apple's MPS, which lacks operators that training needs."""
    return _usable(torch.device("cuda" if torch.cuda.is_available() else "cpu"))


def device_named(name: str | torch.device | None) -> torch.device:
    """Without a name: CUDA, or else MPS, or else the CPU."""
    present = ["cuda"] * torch.cuda.is_available() + ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    present += [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    wanted = present[0] if name is None else str(name).strip().lower()
    if wanted not in present:
        raise VocalError(f"the device cannot be {wanted!r}; this machine has {', '.join(present)}")
    return _usable(torch.device(wanted))


@cache
def _usable(device: torch.device) -> torch.device:
    """PyTorch calls a card available even if it has no kernels for it, so one is tried."""
    try:
        with warnings.catch_warnings(action="ignore"):  # PyTorch's own take a dozen lines
            torch.ones(1, device=device if device.type == "cuda" else "cpu").sum().item()
    except RuntimeError as error:
        warn(f"this PyTorch cannot run on {device} ({str(error).splitlines()[0]}), so the CPU is used")
        return torch.device("cpu")
    return device


def network_dtype(precision: Precision, device: torch.device | None = None) -> torch.dtype:
    """`auto` is bfloat16 where the hardware computes it natively: emulated, it is slower than float32."""
    if precision != "auto":
        return getattr(torch, precision)
    device = device or best_device()
    if device.type == "cuda":
        with torch.cuda.device(device):  # the check asks the current card
            native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def uses_int8(precision: Precision, device: torch.device | None = None) -> bool:
    """Where `auto` would leave a network in float32 on a CPU, and int8 is faster."""
    return (
        precision == "auto"
        and network_dtype(precision, device) == torch.float32
        and (device or best_device()).type == "cpu"
        and torch.backends.mkldnn.is_available()
        and torch.cpu._is_avx2_supported()
    )


def backbone_dtype(precision: Precision, device: torch.device | None = None) -> torch.dtype:
    """For convolutional backbones, which also tolerate float16: GPUs without bfloat16 gain from that."""
    dtype, on_cuda = network_dtype(precision, device), (device or best_device()).type == "cuda"
    return torch.float16 if precision == "auto" and dtype == torch.float32 and on_cuda else dtype


@dataclass(frozen=True)
class Runtime:
    precision: Precision = "auto"
    device: torch.device = field(default_factory=best_device)

    @property
    def dtype(self) -> torch.dtype:
        return network_dtype(self.precision, self.device)

    @property
    def int8(self) -> bool:
        return uses_int8(self.precision, self.device)

    @property
    def packs_bfloat16(self) -> bool:
        """Whether oneDNN has kernels for the networks' number format."""
        native = self.device.type == "cpu" and network_dtype("auto", self.device) == torch.bfloat16
        return native and self.dtype == torch.bfloat16 and torch.backends.mkldnn.is_available()

    @property
    def batch_size(self) -> int:
        """A CPU gains nothing from a batch, and would only hold more photos in memory."""
        return 1 if self.device.type == "cpu" else _GPU_BATCH

    def autocast(self) -> AbstractContextManager[object]:
        return torch.autocast(self.device.type, self.dtype) if self.dtype == torch.bfloat16 else nullcontext()

    def exclusive(self) -> AbstractContextManager[object]:
        """Hold it while using the device: MPS crashes if two threads call it at once.

        It is the lock for loading, since each is taken inside the other, and two locks would deadlock.
        """
        return LOADING if self.device.type == "mps" else nullcontext()

    def in_batches(self, network: Callable[[Sequence[T]], Iterable[U]], inputs: Sequence[T]) -> list[U]:
        """One output for each input. Running out of memory halves the batch."""
        outputs: list[U] = []
        size = min(self.batch_size, len(inputs))
        while len(outputs) < len(inputs):
            try:
                outputs += list(network(inputs[len(outputs) : len(outputs) + size]))
            except RuntimeError as error:  # MPS does not raise `torch.OutOfMemoryError`
                if "out of memory" not in str(error):
                    raise
                if not (size := size // 2):
                    raise VocalError(
                        f"{self.device} is out of memory; free it, or use the device cpu"
                    ) from None
        return outputs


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
