"""The first release's keys, profiles and project commands still work."""

import json
import shutil
from pathlib import Path

import pytest

from tests.projects import ROOT
from tests.releases.running import command, flat, queued_by, read_yaml
from vocal.project.params_file import load_params, parse_params

RELEASE = ROOT / "tests/releases/c64dfe8"
SETTINGS = RELEASE / "settings"
PROFILES = sorted(path.stem for path in (SETTINGS / "profiles").iterdir())


def assert_holds(params, values):
    held = flat(params.model_dump(mode="json"))
    assert {key: held.get(key, "no such key") for key in values} == values


def changed(values):
    """The release's `params.yaml`, with these values."""
    document = read_yaml(SETTINGS / "params.yaml")
    for key, value in values.items():
        section, _, name = key.rpartition(".")
        (document[section] if section else document)[name] = value
    return document


@pytest.fixture
def project(tmp_path, monkeypatch):
    command("init", str(tmp_path / "project"), "-S", "alpha=0.3", "--set", "seed=4")
    monkeypatch.chdir(tmp_path / "project")


@pytest.mark.parametrize("profile", PROFILES)
def test_the_params_of_each_profile_keep_their_values(profile):
    document = changed(flat(read_yaml(SETTINGS / f"profiles/{profile}.yaml")))
    assert_holds(parse_params(document, Path(profile)), flat(document))


def test_each_key_takes_the_releases_choices_and_bounds():
    for key, values in read_yaml(SETTINGS / "accepted.yaml").items():
        for value in values:
            assert_holds(parse_params(changed({key: value}), Path(key)), {key: value})


def test_init_and_each_profile_write_every_key(project):
    assert_holds(load_params(), {"alpha": 0.3, "seed": 4})
    for profile in PROFILES:
        command("profile", profile, "-S", "seed=7", "--set", "frozen.steps=9")
        dataset = read_yaml(SETTINGS / f"profiles/{profile}.yaml")["data"]["dataset"]
        assert_holds(load_params(), {"alpha": 0.5, "seed": 7, "frozen.steps": 9, "data.dataset": dataset})
        assert flat(read_yaml(SETTINGS / "params.yaml")).keys() <= flat(read_yaml("params.yaml")).keys()


def test_check_passes_the_releases_params(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(RELEASE / "tiny", tmp_path / "tiny"))
    shutil.copy("pipeline/params.yaml", ".")
    command("check")
    assert "Ready to run" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["classifiers", "synonyms"])
def test_a_study_queues_the_releases_experiments(project, tmp_path, monkeypatch, name):
    shutil.copy(SETTINGS / "params.yaml", ".")
    queued = queued_by(monkeypatch, tmp_path / "bin", name, "--queue", "--repeats", "2")
    expected = json.loads((SETTINGS / "studies.json").read_text())[name]
    assert expected
    assert [values for values in expected if values not in queued] == []
