"""Reading other people's weight files, safely."""

import argparse
import io
import pickle
import tarfile
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from vocal.formats.datasets.download import download
from vocal.support.cache import cache_folder, digest
from vocal.support.errors import VocalError, abridge
from vocal.support.hub import hub_file, refuse_if_gated

# Plain data that training scripts store beside their weights. numpy 1 had `core` for `_core`.
_SCALAR = np.float64(0).__reduce__()[0]
_HARMLESS: list[Any] = [
    argparse.Namespace,
    np.dtype,
    *(type(np.dtype(name)) for name in ("float32", "float64", "int32", "int64")),
    _SCALAR,
    (_SCALAR, "numpy.core.multiarray.scalar"),
]


def locate_weights(source: str) -> Path:
    """A file, a URL, or a model on the Hugging Face hub -> a local file."""
    if source.startswith(("http://", "https://")):
        return download(
            source, cache_folder() / "weights" / f"{digest(source)[:8]}-{Path(urlsplit(source).path).name}"
        )
    if Path(source).expanduser().is_file():
        return Path(source).expanduser()
    try:
        return hub_file(source, "model.safetensors")
    except (OSError, ValueError) as error:
        refuse_if_gated(error, source)
        raise VocalError(f"{source} is no file, no URL and no model on the Hugging Face hub") from None


def read_weights(path: Path) -> dict[str, Tensor]:
    """The tensors of a safetensors file, a PyTorch file, or a tar archive that holds one PyTorch file."""
    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        with torch.serialization.safe_globals(_HARMLESS):
            content = torch.load(_unwrapped(path), map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        cause = next((line for line in str(error).splitlines() if "Unsupported" in line), "it is damaged")
        raise VocalError(f"{path}: not plain weights: {cause.partition('. Please')[0].strip()}") from None
    except (RuntimeError, EOFError, OSError, LookupError, ValueError, safetensors.SafetensorError):
        raise VocalError(f"{path}: damaged, or not a file of weights") from None
    for key in ("model", "state_dict"):
        if isinstance(content, dict) and isinstance(content.get(key), dict):
            content = content[key]
    if not isinstance(content, dict) or not all(isinstance(value, Tensor) for value in content.values()):
        raise VocalError(f"{path}: holds no `model` or `state_dict` of tensors")
    return {key.removeprefix("module."): value for key, value in content.items()}


def _unwrapped(path: Path) -> Path | io.BytesIO:
    if not tarfile.is_tarfile(path):
        return path
    try:
        with tarfile.open(path) as archive:
            largest = archive.extractfile(max(archive, key=lambda member: member.size))
            return io.BytesIO(largest.read() if largest else b"")
    except tarfile.TarError as error:
        raise OSError from error


def load_exactly(module: nn.Module, state: dict[str, Tensor], origin: object, expected: str) -> None:
    """Load every tensor of `module`. Only an ImageNet head and batch counters may be left over."""
    state = {k: v for k, v in state.items() if not {"fc", "num_batches_tracked"} & set(k.split("."))}
    own = module.state_dict()
    faults = {
        "lacks": [key for key in own if key not in state],
        "has the unknown": [key for key in state if key not in own],
        "has another shape for": [key for key in own if key in state and own[key].shape != state[key].shape],
    }
    if found := [f"{fault} {abridge(keys, 2)}" for fault, keys in faults.items() if keys]:
        raise VocalError(f"{origin}: not {expected}: it {'; it '.join(found)}")
    module.load_state_dict(state)
