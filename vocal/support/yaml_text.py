"""Reading users' YAML in which every value is text, so that a class may be called `no` or `007`."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, BaseConstructor, YAMLError

from vocal.support.errors import VocalError
from vocal.support.files import read_text


class _Texts(BaseConstructor):
    def construct_scalar(self, node: Any) -> str:
        """JSON writes an emoji as two escapes, which YAML would leave as halves."""
        return str(super().construct_scalar(node)).encode("utf-16", "surrogatepass").decode("utf-16")


def read_yaml_text(path: Path, text: str | None = None) -> Any:
    """Lists, dicts and strings. JSON is YAML too."""
    yaml = YAML(typ="base", pure=True)
    yaml.allow_duplicate_keys, yaml.Constructor = False, _Texts
    try:
        return yaml.load(read_text(path) if text is None else text)
    except (YAMLError, RecursionError, TypeError, ValueError) as error:
        raise VocalError(f"{path}: not valid YAML: {' '.join(str(error).split())[:300]}") from None
