"""Loading from the Hugging Face hub or a local folder."""

from pathlib import Path
from typing import Any

from vocal.support.cache import digest
from vocal.support.errors import VocalError


def load_pretrained(auto_class: str, model: str, **options: Any) -> Any:
    """Call `transformers.<auto_class>.from_pretrained`. The import is late because it takes seconds."""
    import transformers

    transformers.logging.set_verbosity_error()
    try:
        return getattr(transformers, auto_class).from_pretrained(model, **options)
    except (OSError, ValueError) as error:
        raise VocalError(f"cannot load the model {model!r}: {str(error).splitlines()[0]}") from None


def model_key(model: str) -> str:
    """A model's name for cache keys. A local one gets a new key when its files change."""
    path = Path(model)
    if not model or not path.exists():
        return model
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return digest([(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files])
