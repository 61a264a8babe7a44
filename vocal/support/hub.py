"""The Hugging Face hub: which revision of a model is used, and asking only for what this machine lacks."""

import inspect
import logging
import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

from vocal.support.cache import cache_folder, digest
from vocal.support.errors import VocalError
from vocal.support.files import write_bytes
from vocal.support.hub_faults import Requests, caused_by
from vocal.support.loading import LOADING

T = TypeVar("T")

REVISIONS = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": "12fd25f77366fa6b3b4b768ec3050bf629380bac",
    "facebook/detr-resnet-50": "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "facebook/sam-vit-base": "70c1a07f894ebb5b307fd9eaaee97b9dfc16068f",
    "facebook/sam2.1-hiera-tiny": "de431c4043854a71d8101e17995dfe596bf101a5",
    "google/flan-t5-base": "7bcac572ce56db69c1ea7c8af255c5d7c9672fc2",
    "google/owlvit-base-patch32": "cbc355fb364588351c5d51c7f74465e8e7ec6f72",
    "google/siglip-base-patch16-224": "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    "timm/mobilenetv3_large_100.ra_in1k": "96f46a1c52932f27492dff66c72378eb99b443a7",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
}
_MEGABYTES = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": 270,
    "facebook/detr-resnet-50": 170,
    "facebook/dinov2-small": 90,
    "facebook/sam-vit-base": 370,
    "facebook/sam2.1-hiera-tiny": 160,
    "google/flan-t5-base": 990,
    "google/owlvit-base-patch32": 610,
    "google/siglip-base-patch16-224": 820,
    "timm/mobilenetv3_large_100.ra_in1k": 20,
    "timm/resnet50.a1_in1k": 100,
}
_RETRY_LOGGERS = "huggingface_hub.file_download", "huggingface_hub.utils._http"
# A wait of ten seconds or more for a rate limit is still announced.
_RETRY_LINE = re.compile(r"thrown while requesting|Retrying in|Error while downloading|Waiting \d\.")


def cached_file(model: str, name: str, revision: str | None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(model, name, revision=revision)
    return Path(found) if isinstance(found, str) else None


def hub_file(model: str, name: str) -> Path:
    """Downloaded only if it is not on this machine. Raises `OSError` or `ValueError` if the hub has none."""
    from huggingface_hub import hf_hub_download

    revision = REVISIONS.get(model)
    if found := cached_file(model, name, revision):
        return found
    with downloading(model):
        return Path(hf_hub_download(model, name, revision=revision))


@contextmanager
def downloading(model: str, asks_first: bool = True, unfinished: Path | None = None) -> Iterator[None]:
    """Any fault of the hub or the connection ends in one `VocalError`, without the hub client's retry log.

    The file `unfinished` stays if the download fails or is stopped, so that no part passes for the whole.
    """
    with LOADING, ExitStack() as stack:  # or another thread's `offline_first` could stop the download
        if asks_first:
            require_connection(model)
        for logger in map(logging.getLogger, _RETRY_LOGGERS):
            logger.addFilter(_is_no_retry)
            stack.callback(logger.removeFilter, _is_no_retry)
        if unfinished:
            with suppress(VocalError):
                write_bytes(unfinished, b"")
        requests, raised = Requests(), None
        try:
            with requests.watched():
                yield
        except Exception as error:
            raised = error
        if fault := requests.fault(raised):
            raise VocalError(
                f"{fault} while downloading {model}; the finished files are kept, so run again to go on"
            )
        if unfinished and not (raised and requests.replies):
            with suppress(OSError):
                unfinished.unlink()
        if raised:
            raise raised


def unfinished_mark(*load: object) -> Path:
    from huggingface_hub.constants import HF_HUB_CACHE

    return cache_folder() / "unfinished" / digest(HF_HUB_CACHE, *load)[:32]


def _is_no_retry(record: logging.LogRecord) -> bool:
    return not _RETRY_LINE.search(record.getMessage())


def require_connection(model: str) -> None:
    """One request, where the hub's client would try for half a minute. Any reply will do."""
    import httpx2
    from huggingface_hub import constants, get_session
    from huggingface_hub.errors import OfflineModeIsEnabled

    try:
        get_session().head(constants.ENDPOINT, timeout=constants.HF_HUB_ETAG_TIMEOUT, follow_redirects=False)
        return
    except httpx2.ReadTimeout:  # connected, but slow
        return
    except OfflineModeIsEnabled:
        cause = "HF_HUB_OFFLINE is set"
    except httpx2.TransportError as error:
        cause = f"{urlsplit(constants.ENDPOINT).hostname} cannot be reached ({error})"
    size = f" ({_MEGABYTES[model]} MB)" if model in _MEGABYTES else ""
    raise VocalError(
        f"{model}{size} must be downloaded, but {cause}. The default detector needs 1.5 GB of models in all. "
        "Connect and run again, or fetch them on another machine with `hf download`, copy the folder here "
        "and set HF_HUB_CACHE to it, as docs/install.md shows"
    )


def refuse_if_gated(error: BaseException | None, model: str, prefix: str = "") -> None:
    """The hub's own message starts with a status and a request's id, and transformers wraps it."""
    from huggingface_hub.errors import GatedRepoError

    if caused_by(error, GatedRepoError):
        raise VocalError(
            f"{prefix}{model} is a gated model. Ask for access on its page of the Hugging Face hub, then "
            "run `hf auth login` or set HF_TOKEN"
        ) from None


@cache
def revision_of(model: str, config: str = "config.json") -> str:
    """The pinned commit, or else the one on this machine, or else the newest. It holds for the process."""
    return REVISIONS.get(model) or hub_file(model, config).parent.name


def offline_first(load: Callable[[], T]) -> T:
    """For a library that asks the hub about files that it already has, and has no option against that."""
    from huggingface_hub import constants
    from huggingface_hub.errors import OfflineModeIsEnabled

    unfinished = unfinished_mark(load.__qualname__, str(inspect.getclosurevars(load).nonlocals))
    with LOADING:
        before, constants.HF_HUB_OFFLINE, lacks_file = constants.HF_HUB_OFFLINE, True, True
        try:
            if not os.path.lexists(unfinished):
                return load()
        except Exception as error:  # a missing file raises anything, and the second try reports it
            lacks_file = caused_by(error, OfflineModeIsEnabled)
        finally:
            constants.HF_HUB_OFFLINE = before
        with downloading("the encoder", lacks_file, unfinished):
            return load()
