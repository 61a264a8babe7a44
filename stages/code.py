"""Write the fingerprint of the code that each other stage uses. They depend on these small files."""

from pathlib import Path

from stages import artifacts
from vocal.detectors.kinds import folders_used
from vocal.project.fingerprints import fingerprint
from vocal.project.params_file import load_params, read_yaml
from vocal.support.errors import exit_on_error
from vocal.support.files import write_text


def main() -> None:
    root, kinds = Path.cwd(), folders_used(load_params())
    for stage in read_yaml(root / "dvc.yaml")["stages"]:
        if (script := root / f"stages/{stage}.py").is_file():
            write_text(artifacts.CODE / f"{stage}.txt", fingerprint(script, root, *kinds))


if __name__ == "__main__":
    exit_on_error(main)
