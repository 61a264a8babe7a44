"""`check`, `profile` and `study` in a project whose copy of the library has other keys."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.projects import ROOT
from tests.releases.running import command, read_yaml

OTHER_KEYS = "\nclass Params(Section):\n    alpha: float = 0.125\n    data: DataParams = DataParams()\n"


@pytest.fixture
def project(tmp_path, monkeypatch):
    command("init", str(tmp_path / "project"))
    monkeypatch.chdir(tmp_path / "project")


@pytest.fixture
def other_release(project):
    with Path("vocal/params.py").open("a") as file:
        file.write(OTHER_KEYS)


def refusal(*arguments):
    with pytest.raises(AssertionError, match="has other keys or defaults") as refused:
        command(*arguments)
    return str(refused.value)


def test_each_command_stops_and_changes_nothing(other_release):
    for arguments in (["check"], ["profile", "coco-mini"], ["study", "synonyms", "--queue"]):
        refusal(*arguments)
    assert subprocess.check_output(["git", "status", "--porcelain"], text=True) == " M vocal/params.py\n"


def test_the_command_in_the_message_writes_the_copys_keys_and_defaults(other_release):
    _, *options = shlex.split(refusal("profile", "coco-mini").partition("with: ")[2])
    installed = os.environ | {"PYTHONPATH": str(ROOT)}
    subprocess.run([sys.executable, *options, "profile", "coco-mini"], env=installed, check=True)
    written = read_yaml("params.yaml")
    assert set(written) == {"alpha", "data"}
    assert (written["alpha"], written["data"]["dataset"]) == (0.125, "coco-mini")


def test_windows_line_ends_do_not_make_another_release(project):
    schema = Path("vocal/params.py")
    schema.write_bytes(schema.read_bytes().replace(b"\n", b"\r\n"))
    command("profile", "coco-mini")
    assert read_yaml("params.yaml")["data"]["dataset"] == "coco-mini"
