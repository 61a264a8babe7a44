"""dvc.yaml and the stages' fingerprints against the code."""

import re
from typing import get_args

import grimp
import pytest

from tests.projects import ROOT
from vocal.detectors.kinds import folders
from vocal.params import KindName, Params
from vocal.project.fingerprints import files_used
from vocal.project.params_file import read_yaml

STAGES = read_yaml(ROOT / "dvc.yaml")["stages"]
KINDS = {*get_args(KindName), *folders()}


def used(stage, kind="fewshot"):
    return {file.relative_to(ROOT).as_posix() for file in files_used(ROOT / f"stages/{stage}.py", ROOT, kind)}


@pytest.mark.parametrize("kind", folders())
def test_a_fingerprint_holds_the_modules_that_grimp_finds(kind):
    graph = grimp.build_graph("vocal", "stages", exclude_type_checking_imports=True, cache_dir=None)
    graph.add_import(importer="vocal.detectors.kinds", imported=folders()[kind])
    graph.add_import(importer="stages.artifacts", imported="stages")  # importing it runs `__init__.py`
    for stage in STAGES:
        expected, waiting = set(), {f"stages.{stage}"}
        while waiting:
            expected.add(module := waiting.pop())
            waiting |= graph.find_modules_directly_imported_by(module) - expected
        files = {file for file in used(stage, kind) if file.endswith(".py") and "__init__" not in file}
        modules = {name for name in expected if not (ROOT / name.replace(".", "/")).is_dir()}
        assert {file[:-3].replace("/", ".") for file in files} == modules


def test_every_data_file_in_the_library_is_in_some_fingerprint():
    files = {path.relative_to(ROOT).as_posix() for path in (ROOT / "vocal").rglob("*.*")}
    data = {file for file in files if not file.endswith((".py", ".pyc", ".typed"))}
    pages = {file for file in data if file.startswith("vocal/teach/page/")}
    pages |= {"vocal/report/evaluation.html", "vocal/report/bands.svg", "vocal/detectors/trained/heads.pt"}
    seen = {file for stage in STAGES for kind in folders() for file in used(stage, kind)}
    assert data - seen == pages  # no stage's


@pytest.mark.parametrize("name", sorted(STAGES.keys() - {"check", "code"}))
def test_a_stage_depends_on_its_script_and_fingerprint(name):
    assert STAGES[name]["deps"][:2] == [f"stages/{name}.py", f"data/code/{name}.txt"]


def test_no_stage_knows_a_kind_by_name_and_no_kind_needs_baron():
    scripts = "".join(path.read_text() for path in (ROOT / "stages").glob("*.py"))
    assert [kind for kind in KINDS if kind in scripts] == []
    assert [file for file in used("train_detector") if "baron" in file] == []


@pytest.mark.parametrize("name", STAGES)
def test_data_deps_and_outs_are_what_the_stage_names(name):
    paths = dict(re.findall(r'(\w+) = Path\("(data/.+)"\)', (ROOT / "stages/artifacts.py").read_text()))
    named = {
        paths.get(key) for key in re.findall(r"artifacts\.(\w+)", (ROOT / f"stages/{name}.py").read_text())
    }
    listed = {
        path for path in map(str, STAGES[name]["deps"] + STAGES[name]["outs"]) if path.startswith("data/")
    }
    implied = {None, "data/checked.txt", f"data/code/{name}.txt"}
    assert named - implied == listed - implied


def test_every_parameter_that_changes_a_result_is_tracked():
    tracked = {key for stage in STAGES.values() for key in stage.get("params", []) if isinstance(key, str)}
    keys = [
        f"{section}.{key}" if isinstance(values, dict) else section
        for section, values in Params().model_dump().items()
        for key in (values if isinstance(values, dict) else [None])
    ]
    untracked = {key for key in keys if not {key, key.partition(".")[0]} & tracked}
    assert {key for key in untracked if not key.startswith("launch.")} == set()


def test_evaluation_loads_no_encoder():
    """Nor does `align`, but it reaches all of its kind's code, so each kind's tests check it at work."""
    assert "vocal/encoders/build.py" not in used("evaluate")
