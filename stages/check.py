"""Stop on a wrong `params.yaml` before any slow work. DVC itself ignores a misspelt key."""

from stages import artifacts
from vocal.project.check import faults
from vocal.project.params_file import PARAMS_FILE, load_params
from vocal.support.errors import VocalError, exit_on_error
from vocal.support.files import write_text


def main() -> None:
    if found := faults(load_params()):
        raise VocalError("\n       ".join(f"{PARAMS_FILE}: {fault}" for fault in found))
    # Constant, so that the stages that wait for it do not rerun on every change of a parameter.
    write_text(artifacts.CHECKED, "ok\n")


if __name__ == "__main__":
    exit_on_error(main)
