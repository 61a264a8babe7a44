"""dvc.yaml against the code, and the code against its layers."""

import ast
import re

import pytest

from tests.projects import ROOT
from vocal.params import Params
from vocal.project.params_file import read_yaml

STAGES = read_yaml(ROOT / "dvc.yaml")["stages"]
LAYERS = [
    "datasets",
    "language",
    "encoders",
    "classifiers",
    "detectors",
    "evaluation",
    "report",
    "studies",
    "custom",
]


def imported(file):
    for node in ast.walk(ast.parse((ROOT / file).read_text())):
        if isinstance(node, ast.ImportFrom):
            for module in [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]:
                if (ROOT / (path := module.replace(".", "/") + ".py")).is_file():
                    yield path


def closure(file):
    found, waiting = {file}, [file]
    while waiting:
        waiting += (new := set(imported(waiting.pop())) - found)
        found |= new
    return found


@pytest.mark.parametrize("name", STAGES)
def test_code_deps_are_what_the_stage_imports(name):
    used = closure(f"stages/{name}.py")
    listed = [dep for dep in STAGES[name]["deps"] if dep.startswith(("vocal/", "stages/"))]
    assert [file for file in used if not any(file.startswith(dep) for dep in listed)] == []
    code = [dep for dep in listed if dep.endswith(".py") or (ROOT / dep).is_dir()]
    assert [dep for dep in code if not any(file.startswith(dep) for file in used)] == []


@pytest.mark.parametrize("name", STAGES)
def test_data_deps_and_outs_are_what_the_stage_names(name):
    paths = dict(re.findall(r'(\w+) = Path\("(data/.+)"\)', (ROOT / "stages/artifacts.py").read_text()))
    named = {
        paths.get(key) for key in re.findall(r"artifacts\.(\w+)", (ROOT / f"stages/{name}.py").read_text())
    }
    listed = {
        path for path in map(str, STAGES[name]["deps"] + STAGES[name]["outs"]) if path.startswith("data/")
    }
    assert named - {None, "data/checked.txt"} == listed - {"data/checked.txt"}


def test_every_parameter_that_changes_a_result_is_tracked():
    tracked = {key for stage in STAGES.values() for key in stage.get("params", []) if isinstance(key, str)}
    keys = [
        f"{section}.{key}" if isinstance(values, dict) else section
        for section, values in Params().model_dump().items()
        for key in (values if isinstance(values, dict) else [None])
    ]
    untracked = {key for key in keys if not {key, key.partition(".")[0]} & tracked}
    assert {key for key in untracked if not key.startswith("launch.")} == {"data.synonyms"}  # a dep


@pytest.mark.parametrize("name", ["align", "evaluate", "report"])
def test_quick_stages_load_no_encoder(name):
    assert not [file for file in closure(f"stages/{name}.py") if file.startswith("vocal/encoders")]


def test_a_package_imports_only_from_those_below_it():
    for index, layer in enumerate(LAYERS):
        above = ("stages/", *(f"vocal/{name}/" for name in LAYERS[index + 1 :]))
        for file in (ROOT / "vocal" / layer).rglob("*.py"):
            assert [path for path in imported(file) if path.startswith(above)] == [], file
