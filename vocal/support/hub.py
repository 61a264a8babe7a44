"""The Hugging Face hub: which revision of a model is used, and asking only for what this machine lacks."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

from vocal.support.errors import VocalError
from vocal.support.loading import LOADING

T = TypeVar("T")

REVISIONS = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": "12fd25f77366fa6b3b4b768ec3050bf629380bac",
    "facebook/detr-resnet-50": "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "google/flan-t5-base": "7bcac572ce56db69c1ea7c8af255c5d7c9672fc2",
    "google/owlvit-base-patch32": "cbc355fb364588351c5d51c7f74465e8e7ec6f72",
    "google/siglip-base-patch16-224": "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
}


def cached_file(model: str, name: str, revision: str | None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(model, name, revision=revision)
    return Path(found) if isinstance(found, str) else None


def hub_file(model: str, name: str) -> Path:
    """Downloaded only if it is not on this machine. Raises `OSError` or `ValueError` if it cannot be had."""
    from huggingface_hub import hf_hub_download

    revision = REVISIONS.get(model)
    with LOADING:  # or another thread's `offline_first` could stop the download
        return cached_file(model, name, revision) or Path(hf_hub_download(model, name, revision=revision))


def refuse_if_gated(error: BaseException | None, model: str, prefix: str = "") -> None:
    """The hub's own message starts with a status and a request's id, and transformers wraps it."""
    from huggingface_hub.errors import GatedRepoError

    while error is not None:
        if isinstance(error, GatedRepoError):
            raise VocalError(
                f"{prefix}{model} is a gated model. Ask for access on its page of the Hugging Face hub, then "
                "run `hf auth login` or set HF_TOKEN"
            ) from None
        error = error.__cause__


@cache
def revision_of(model: str, config: str = "config.json") -> str:
    """The pinned commit, or else the one on this machine, or else the newest. It holds for the process."""
    return REVISIONS.get(model) or hub_file(model, config).parent.name


def offline_first(load: Callable[[], T]) -> T:
    """For a library that asks the hub about files that it already has, and has no option against that."""
    from huggingface_hub import constants

    with LOADING:
        before, constants.HF_HUB_OFFLINE = constants.HF_HUB_OFFLINE, True
        try:
            with suppress(Exception):  # the second try reports it
                return load()
        finally:
            constants.HF_HUB_OFFLINE = before
        return load()
