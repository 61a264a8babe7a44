"""Loading from the Hugging Face hub or a local folder."""

from pathlib import Path
from typing import Any

from vocal.support.cache import digest
from vocal.support.errors import VocalError


def load_pretrained(auto_class: str, model: str, **options: Any) -> Any:
    """Call `transformers.<auto_class>.from_pretrained`. The import is late because it takes seconds."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.set_tqdm_hook(_only_downloads)
    try:
        return getattr(transformers, auto_class).from_pretrained(model, **options)
    except (OSError, ValueError) as error:
        raise VocalError(f"cannot load the model {model!r}: {str(error).splitlines()[0]}") from None


def _only_downloads(factory: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """The hub draws its own bars; those of transformers count tensors and only add noise."""
    return factory(*args, **options | {"disable": True})


def require_model(key: str, model: str) -> None:
    """Refuse a name that is no model. It asks the hub only about a model that is not yet on this machine."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if (Path(model) / "config.json").is_file():
        return
    try:
        if not isinstance(try_to_load_from_cache(model, "config.json"), str):
            hf_hub_download(model, "config.json")
    except (OSError, ValueError) as error:
        raise VocalError(
            f"{key} cannot be {model!r}; it accepts a model on the Hugging Face hub, or a folder that holds "
            f"one ({str(error).splitlines()[0]})"
        ) from None


def model_key(model: str) -> str:
    """A model's name for cache keys. A local one gets a new key when its files change."""
    path = Path(model)
    if not model or not path.exists():
        return model
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return digest([(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files])
