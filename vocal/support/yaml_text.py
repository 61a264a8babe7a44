"""Reading users' YAML in which every value is text, so that a class may be called `no` or `007`."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from vocal.support.errors import VocalError
from vocal.support.files import read_text


def read_yaml_text(path: Path) -> Any:
    """Lists, dicts and strings."""
    yaml = YAML(typ="base", pure=True)
    yaml.allow_duplicate_keys = False
    try:
        return yaml.load(read_text(path))
    except (YAMLError, RecursionError, TypeError) as error:
        raise VocalError(f"{path}: not valid YAML: {' '.join(str(error).split())[:300]}") from None
