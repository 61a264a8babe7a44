"""Reading `params.yaml`, with errors that name the key and what it accepts."""

from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML, YAMLError

import vocal.params
from vocal.params import Params
from vocal.support.errors import VocalError
from vocal.support.files import read_text

PARAMS_FILE = Path("params.yaml")

_TYPES = {
    "number": "a number",
    "integer": "a whole number",
    "string": "text",
    "boolean": "true or false",
    "null": "null",
}
_BOUNDS = {
    "minimum": "at least",
    "exclusiveMinimum": "above",
    "maximum": "at most",
    "exclusiveMaximum": "below",
    "pattern": "matching",
}


def read_yaml(path: Path, keep_comments: bool = False) -> dict[str, Any]:
    """Parse YAML 1.2, as DVC does, so that `1e-4` is a number."""
    try:
        content = YAML(typ="rt" if keep_comments else "safe", pure=True).load(read_text(path))
    except (YAMLError, RecursionError) as error:
        raise VocalError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(content, dict):
        raise VocalError(f"{path}: must hold `key: value` lines")
    return content


def require_same_schema(project: Path) -> None:
    """A project's stages run on its own copy of the library, which would refuse or misread other keys."""
    own, installed = project / "vocal/params.py", Path(vocal.params.__file__)
    if own.is_file() and read_text(own).splitlines() != read_text(installed).splitlines():
        raise VocalError(
            f"{own}: this project's copy of VOCAL has other keys or defaults than the installed one. "
            'To run that copy, replace `vocal` with: python -c "from vocal.cli import main; main()"'
        )


def load_params(path: Path = PARAMS_FILE) -> Params:
    require_same_schema(path.parent)
    return parse_params(read_yaml(path), path)


def parse_params(values: dict[str, Any], origin: Path) -> Params:
    try:
        return Params.model_validate(values)
    except ValidationError as error:
        faults = dict.fromkeys(_explain(fault) for fault in error.errors())
        raise VocalError("\n       ".join(f"{origin}: {fault}" for fault in faults)) from None


def _explain(fault: ErrorDetails) -> str:
    document = Params.model_json_schema()
    schema = document
    names: list[str] = []
    for name in map(str, fault["loc"]):
        if "properties" not in schema:  # the rest of the location lies inside a list
            break
        keys = schema["properties"]
        if name not in keys:
            hint = "".join(f"; did you mean {match}?" for match in get_close_matches(name, keys, n=1)) or "."
            return f"{'.'.join([*names, name])} is not a key{hint} The keys there are {', '.join(keys)}"
        names.append(name)
        schema = keys[name]
        if "$ref" in schema:
            schema = document["$defs"][schema["$ref"].rpartition("/")[2]]
    key = ".".join(names)
    if fault["type"] == "value_error":
        cause = str(fault["ctx"]["error"])
        return cause if cause.startswith(key) else f"{key}: {cause}"
    return f"{key} cannot be {fault['input']!r}; it accepts {_accepted(schema)}"


def _accepted(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return ", or ".join(_accepted(choice) for choice in schema["anyOf"])
    if "enum" in schema or "const" in schema:
        return " | ".join(map(str, schema.get("enum") or [schema["const"]]))
    if "properties" in schema:
        return f"a section with the keys {', '.join(schema['properties'])}"
    if "items" in schema:
        return f"a list of {_accepted(schema['items'])}"
    bounds = " and ".join(f"{words} {schema[bound]}" for bound, words in _BOUNDS.items() if bound in schema)
    return ", ".join(filter(None, [_TYPES[schema["type"]], bounds]))
