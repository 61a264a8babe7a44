"""Loading from the Hugging Face hub or a local folder."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from vocal.support.cache import digest
from vocal.support.errors import VocalError
from vocal.support.hub import (
    REVISIONS,
    cached_file,
    downloading,
    hub_file,
    refuse_if_gated,
    revision_of,
    unfinished_mark,
)
from vocal.support.loading import LOADING

_OPEN_CLIP_HUB = "hf-hub:"


def load_pretrained(auto_class: str, model: str, **options: Any) -> Any:
    """Call `transformers.<auto_class>.from_pretrained`. The import is late because it takes seconds."""
    with LOADING:
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.set_tqdm_hook(_only_downloads)
        load = partial(getattr(transformers, auto_class).from_pretrained, **options)
        try:
            if Path(model).exists():
                return load(model)
            return _from_hub(load, auto_class, model, options.get("revision") or revision_of(model))
        except (OSError, RuntimeError, ValueError, SafetensorError) as error:
            refuse_if_gated(error, model)
            raise VocalError(f"cannot load the model {model!r}: {str(error).splitlines()[0]}") from None


def _from_hub(load: Callable[..., Any], auto_class: str, model: str, revision: str) -> Any:
    """From this machine's copy if that is whole. transformers would do without files that it lacks."""
    unfinished = unfinished_mark(auto_class, model, revision)
    with suppress(Exception):  # a missing file raises anything, and the download reports what else is wrong
        if (config := cached_file(model, "config.json", revision)) and not os.path.lexists(unfinished):
            loaded = load(config.parent)  # given the name, even `local_files_only` makes a request
            if not _lacks_tokenizer_file(loaded, config.parent, model):
                return loaded
    with downloading(model, unfinished=unfinished):
        return load(model, revision=revision)


def _lacks_tokenizer_file(loaded: Any, folder: Path, model: str) -> bool:
    if not (vocabularies := getattr(getattr(loaded, "tokenizer", loaded), "vocab_files_names", None)):
        return False
    if model in REVISIONS and not (folder / "tokenizer_config.json").is_file():  # each of these has one
        return True
    return not any((folder / name).is_file() for name in [*vocabularies.values(), "tokenizer.json"])


def _only_downloads(factory: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """The hub draws its own bars; those of transformers count tensors and only add noise."""
    return factory(*args, **options | {"disable": True})


def require_model(key: str, model: str) -> None:
    """Refuse a name that is no model. It asks the hub only about a model that is not yet on this machine."""
    if (Path(model) / "config.json").is_file():
        return
    try:
        hub_file(model, "config.json")
    except (OSError, ValueError) as error:
        refuse_if_gated(error, model, f"{key}: ")
        raise VocalError(
            f"{key} cannot be {model!r}; it accepts a model on the Hugging Face hub, or a folder that holds "
            f"one ({str(error).splitlines()[0]})"
        ) from None


def model_type(model: str) -> str | None:
    """What its configuration states; None if that cannot be read, which loading then reports."""
    with suppress(OSError, ValueError, AttributeError):
        local = Path(model) / "config.json"
        return json.loads((local if local.is_file() else hub_file(model, "config.json")).read_bytes()).get(
            "model_type"
        )
    return None


def model_key(model: str) -> str:
    """A model's name for cache keys: with its revision on the hub, or changing with its local files."""
    if not model:
        return model
    if Path(model).exists():
        return files_key(Path(model))
    name = model.removeprefix(_OPEN_CLIP_HUB)
    config = "config.json" if name == model else "open_clip_config.json"
    with suppress(OSError, ValueError):  # loading reports it
        # A name without an owner may be open_clip's or fairseq's own, about which the hub is not asked.
        if "/" in name or cached_file(name, config, None):
            return f"{model}@{revision_of(name, config)}"
    return model


def files_key(path: Path) -> str:
    """Changes with a file, or with those in a folder."""
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return digest([(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files])
