"""Profiles: named sets of values for `params.yaml`."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from vocal.project.params_file import PARAMS_FILE, parse_params, read_yaml, require_same_schema
from vocal.support.errors import VocalError
from vocal.support.files import write_text


def apply_profile(project: Path, name: str, assignments: Sequence[str] = ()) -> None:
    """Rewrite `params.yaml` as the defaults, then the profile, then `key=value` assignments.

    Starting from the defaults keeps one profile's values from leaking into the next. Comments stay.
    """
    require_same_schema(project)
    profiles = {path.stem: path for path in sorted((project / "profiles").glob("*.yaml"))}
    if not profiles:
        raise VocalError(f"{project.absolute()} has no profiles folder; run this in the project's root")
    if name not in profiles:
        raise VocalError(f"no profile is named {name!r}; there are {', '.join(profiles)}")
    values = read_yaml(profiles[name])
    for assignment in assignments:
        _merge(values, _parse_assignment(assignment))
    params = parse_params(values, profiles[name]).model_dump(mode="json")

    path = project / PARAMS_FILE
    document = read_yaml(path, keep_comments=True) if path.exists() else {}
    _merge(document, params, prune=True)
    yaml, text = YAML(), io.StringIO()
    yaml.width = 1000
    yaml.representer.add_representer(
        type(None), lambda representer, _: representer.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    yaml.dump(document, text)
    write_text(path, text.getvalue())


def _parse_assignment(assignment: str) -> dict[str, Any]:
    key, equals, text = assignment.partition("=")
    if not equals:
        raise VocalError(f"{assignment!r} is not of the form key=value")
    try:
        value = YAML(typ="safe", pure=True).load(text)
    except YAMLError:
        raise VocalError(f"{key}: {text!r} is not a YAML value; put it in quotes") from None
    for name in reversed(key.strip().split(".")):
        value = {name: value}
    return value


def _merge(target: dict[str, Any], source: dict[str, Any], prune: bool = False) -> None:
    for key in target.keys() - source.keys() if prune else ():
        del target[key]
    for key, value in source.items():
        if isinstance(value, dict) and isinstance(target.get(key), dict):
            _merge(target[key], value, prune)
        elif key not in target or target[key] != value:
            target[key] = value
