"""In a project that another release made, `check`, `profile` and `study` run on the project's own copy."""

import os
import subprocess
import sys

import pytest

from tests.projects import ROOT
from tests.releases.running import command, read_yaml


def installed(folder, *arguments):
    """As the `vocal` script starts: with this library, and without the folder on Python's path."""
    start = sys.executable, "-P", "-c", "from vocal.cli import main; main()"
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.run(
        [*start, *arguments], cwd=folder, env=environment, capture_output=True, text=True, timeout=120
    )


@pytest.fixture
def stub(tmp_path):
    """Laid out as the first release is, where `vocal.cli` is one file."""
    (tmp_path / "vocal").mkdir()
    (tmp_path / "dvc.yaml").touch()
    (tmp_path / "vocal/__init__.py").touch()
    (tmp_path / "vocal/params.py").write_text("STATUS = 7\n")
    (tmp_path / "vocal/cli.py").write_text(
        "import sys\nfrom vocal.params import STATUS\ndef main():\n print(sys.argv[1:])\n sys.exit(STATUS)\n"
    )
    return tmp_path


@pytest.mark.parametrize(
    "arguments", [["check"], ["profile", "sample", "-S", "a=b c"], ["study", "synonyms", "--only-its-option"]]
)
def test_the_copy_gets_the_arguments_and_gives_the_status(stub, arguments):
    done = installed(stub, *arguments)
    assert (done.returncode, done.stdout.strip()) == (7, str(arguments)), done.stderr


def test_other_commands_stay_with_the_installed_library(stub):
    assert "--bank" in installed(stub, "detect", "--help").stdout


def test_a_folder_named_vocal_is_not_run_outside_a_project(stub):
    (stub / "dvc.yaml").unlink()
    assert "params.yaml" in installed(stub, "check").stderr


def test_a_copy_that_lacks_a_package_ends_with_one_message(stub):
    (stub / "vocal/params.py").write_text("import since_removed\n")
    message = installed(stub, "check").stderr
    assert message.startswith("error: this project runs on its own copy")
    assert "since_removed" in message


def test_a_checkout_runs_its_own_code():
    assert "no profile is named 'nothing'" in installed(ROOT, "profile", "nothing").stderr


def test_a_profile_writes_only_the_copys_keys_and_defaults(tmp_path):
    """This copy can hand over too, and must not."""
    command("init", str(tmp_path))
    with (tmp_path / "vocal/params.py").open("a") as file:
        file.write(
            "\nclass Params(Section):\n    alpha: float = 0.125\n    data: DataParams = DataParams()\n"
        )
    done = installed(tmp_path, "profile", "coco-mini")
    assert done.returncode == 0, done.stderr
    written = read_yaml(tmp_path / "params.yaml")
    assert set(written) == {"alpha", "data"}
    assert (written["alpha"], written["data"]["dataset"]) == (0.125, "coco-mini")
