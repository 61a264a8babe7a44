"""`vocal check`."""

from vocal.project.params_file import load_params
from vocal.support.errors import VocalError


def check() -> None:
    """List what a run with params.yaml still lacks."""
    from vocal.project.check import downloads, faults, lacks

    params = load_params()
    if pending := downloads(params):
        print("The data stage will download:" + "".join(f"\n  - {note}" for note in pending), flush=True)
    if problems := faults(params) + lacks(params):
        raise VocalError("not ready to run:" + "".join(f"\n  - {problem}" for problem in problems))
    print("Ready to run.")
