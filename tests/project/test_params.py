import re
import shutil
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.projects import ROOT
from tests.releases.running import flat
from vocal.params import Params
from vocal.project.check import downloads, faults, lacks
from vocal.project.params_file import load_params, parse_params
from vocal.project.profiles import apply_profile
from vocal.support.errors import VocalError


@pytest.fixture
def project(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "profiles", tmp_path / "profiles")
    shutil.copy(ROOT / "params.yaml", tmp_path)
    (tmp_path / "inputs/dataset").mkdir(parents=True)
    (tmp_path / "inputs/synonyms.txt").write_text("")
    (tmp_path / "inputs/descriptions.json").write_text("{}")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"alpha": "0,3"}, "alpha cannot be '0,3'; it accepts a number, at least 0 and at most 1"),
        ({"alpha": float("nan")}, "alpha cannot be nan"),
        ({"align": {"solvr": "pot"}}, "align.solvr is not a key; did you mean solver?"),
        ({"align": {"solver": "POT"}}, "align.solver cannot be 'POT'; it accepts batched | pot"),
        ({"frozen": {"steps": True}}, "frozen.steps cannot be True; it accepts a whole number, at least 0"),
        (
            {"backtranslate": {"pivots": ["fr"]}},
            "backtranslate.pivots cannot be 'fr'; it accepts a list of de | ru",
        ),
        ({"backtranslate": {"pivots": ["ru"]}}, "backtranslate: google/flan-t5-base cannot write Russian"),
        ({"data": None}, "data cannot be None; it accepts a section with the keys dataset,"),
        ({"launch": {"machines": 2}}, "launch: several machines need a url"),
    ],
)
def test_an_error_names_the_key_and_what_it_accepts(values, message):
    with pytest.raises(VocalError) as error:
        parse_params(values, Path("params.yaml"))
    assert f"params.yaml: {message}" in str(error.value)


def test_params_as_windows_saves_them(tmp_path):
    path = tmp_path / "params.yaml"
    path.write_bytes(b"\xef\xbb\xbfalpha: 3e-1\r\nseed: 4\r\n")
    assert load_params(path) == Params(alpha=0.3, seed=4)


def test_a_repeated_key_is_refused(tmp_path):
    (tmp_path / "params.yaml").write_text("alpha: 0.1\nalpha: 0.2\n")
    with pytest.raises(VocalError, match='duplicate key "alpha"'):
        load_params(tmp_path / "params.yaml")


@pytest.mark.parametrize("name", [path.stem for path in (ROOT / "profiles").glob("*.yaml")])
def test_no_profile_leaks_into_the_next(project, name):
    apply_profile(project, name, ["alpha=0.25"])
    assert load_params().alpha == 0.25
    apply_profile(project, "sample")
    assert load_params() == Params()
    assert "# the weight of the feature term" in (project / "params.yaml").read_text()


def test_a_wrong_assignment_leaves_params_alone(project):
    before = (project / "params.yaml").read_text()
    with pytest.raises(VocalError, match="alpha cannot be 7"):
        apply_profile(project, "lvis", ["alpha=7"])
    assert (project / "params.yaml").read_text() == before


def test_the_manual_gives_each_key_with_its_default():
    page = (ROOT / "docs/parameters.md").read_text().partition("## Keys")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| `([\w.]+)` \| `([^`]+)` \|", page, re.MULTILINE)
    documented = {key: YAML(typ="safe").load(default) for key, default in rows}
    for key, *defaults in re.findall(r"^\| `(\w+)` \| `([^`]+)` \| `([^`]+)` \|", page, re.MULTILINE):
        del documented[key]
        for section, default in zip(("centernet2", "baron"), defaults, strict=True):
            documented[f"{section}.{key}"] = YAML(typ="safe").load(default)
    assert documented == flat(Params().model_dump(mode="json"))


def test_check_lists_all_that_the_lvis_profile_lacks(project, monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    apply_profile(project, "lvis")
    params = load_params()
    found = "\n".join(faults(params) + lacks(params))
    for lack in (
        "data.example_folder",
        "train_vision.folder",
        "centernet2.image_label_folder",
        "OPENAI_API_KEY",
        "no GPU",
    ):
        assert lack in found
    assert [note.partition(":")[0] for note in downloads(params)] == ["lvis", "coco", "objects365"]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["regions.centernet2=missing.pt"], "missing.pt is not a file"),
        (["regions.centernet2=data/detector.pt"], "copy it out of data/"),
        (["regions.centernet2=params.yaml", "regions.box_head_steps=9"], "replaces the box head"),
        (["detect.classifiers=[name]"], "detect.classifiers must include detector.classifier"),
    ],
)
def test_check_refuses_values_that_cannot_work_together(project, siglip, values, message):
    (project / "data").mkdir()
    (project / "data/detector.pt").touch()
    models = ["describe.model", "backtranslate.model", "regions.model", "encoder.model", "encoder.appearance"]
    apply_profile(project, "sample", [*values, *(f"{key}={siglip}" for key in models)])
    assert message in "\n".join(faults(load_params()))


def test_check_refuses_a_model_or_folder_that_does_not_exist(project, siglip):
    models = [f"{section}.model={siglip}" for section in ("describe", "backtranslate", "regions")]
    models.append(f"encoder.appearance={siglip}")
    apply_profile(project, "coco-mini", [*models, "encoder.model=/no/such/model", "data.root=profiles"])
    root, model = faults(load_params())
    assert root == "data.root: profiles does not hold coco-mini: it has no annotations/instances_val.json"
    assert model.startswith(
        "encoder.model cannot be '/no/such/model'; it accepts a model on the Hugging Face hub"
    )
