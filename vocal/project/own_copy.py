"""Handing a command over to the copy of the library that a project holds.

The stages run on that copy, so only it knows which keys, defaults and studies the project has.
"""

import importlib
import sys
from pathlib import Path

from vocal.support.errors import VocalError

_PACKAGE = Path(__file__).parents[1]


def has_other_copy(project: Path) -> bool:
    """False in a checkout that runs its own code, and so also once the command has been handed over."""
    copy = project / "vocal"
    is_project = (project / "dvc.yaml").is_file() and (copy / "__init__.py").is_file()
    return is_project and not copy.samefile(_PACKAGE)


def hand_over(project: Path) -> None:
    """Put the project's copy in this library's place, and let it read the command line.

    It stays in this process, so that signals and the exit status need no passing on.
    """
    for name in [name for name in sys.modules if name.partition(".")[0] == "vocal"]:
        del sys.modules[name]
    sys.path.insert(0, str(project))
    try:
        importlib.import_module("vocal.cli").main()  # every release must keep this entry point
    except ImportError as error:
        raise VocalError(
            f"this project runs on its own copy, {project / 'vocal'}, which fails: {error}"
        ) from None
