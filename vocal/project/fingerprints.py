"""Which library files each stage uses, worked out from the imports.

DVC needs that to rerun a stage when its code changes. Lists in `dvc.yaml` would be either long or wrong.
"""

import ast
import hashlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from vocal.detectors import kinds


def files_used(script: Path, root: Path, *chosen: str) -> list[Path]:
    """`script`, all that it imports from `root`, early or late, and the data files that those name.

    A stage that asks a detector's kind for anything uses the `chosen` kinds' code, and no other's.
    """
    found, waiting = {script}, [script]
    while waiting:
        file = waiting.pop()
        new = set(_needs(file, root)) - found if file.suffix == ".py" else set()
        if file == _file_of(kinds.__name__, root):
            new |= {_file_of(kinds.folders()[kind], root) for kind in chosen} - found
        found |= new
        waiting += new
    return sorted(found)


def fingerprint(script: Path, root: Path, *chosen: str) -> str:
    """A line for each file that the script uses, with its hash."""
    files = files_used(script, root, *chosen)
    return "".join(f"{_hash(file)}  {file.relative_to(root).as_posix()}\n" for file in files)


def _hash(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()[:16]


def _file_of(module: str, root: Path) -> Path:
    path = root.joinpath(*module.split("."))
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


def _needs(file: Path, root: Path) -> Iterator[Path]:
    modules, texts = _mentions(file.read_bytes())
    yield from (path for module in modules if (path := _file_of(module, root)).is_file())
    for beside in file.parent.iterdir():
        if beside.is_file() and beside != file and beside.name in texts:
            yield beside


@cache
def _mentions(source: bytes) -> tuple[set[str], set[object]]:
    """What may be a module that it imports, and its constants. Imports for type checks never run."""
    modules: set[str] = set()
    texts: set[object] = set()
    waiting: list[ast.AST] = [ast.parse(source)]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.Import):
            modules |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            modules |= {str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names)}
        elif isinstance(node, ast.Constant):
            texts.add(node.value)
        if not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
            waiting += ast.iter_child_nodes(node)
    return modules, texts
