"""Packages that only some features need."""

import importlib
import json
import shlex
import sys
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from vocal.support.errors import VocalError


def extra(module: str, name: str) -> Any:
    """Import a module of the extra `name`, or say how to install that."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise VocalError(f"this needs {error.name or module}; install it with: {_command(name)}") from None


def require_detectron2(what: str) -> None:
    if find_spec("detectron2") is None:
        raise VocalError(
            f"{what} needs detectron2 from conda-forge. In a checkout, put micromamba, mamba or conda on the "
            "PATH, delete .vocal-env, and use ./run again; or keep to the frozen detector"
        )


def _command(name: str) -> str:
    """It names the packages, since the project's own name means another one on PyPI."""
    try:
        listed = metadata.requires("vocal") or []
    except metadata.PackageNotFoundError:
        listed = []
    wanted = [
        line.partition(";")[0].strip() for line in listed if line.replace("'", '"').endswith(json.dumps(name))
    ]
    return shlex.join(
        [sys.executable, "-m", "pip", "install", *(wanted or [f"{Path(__file__).parents[2]}[{name}]"])]
    )
