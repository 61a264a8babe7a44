"""The `frozen` pipeline through DVC, on composed scenes with stand-in models."""

import json
import re

import polars as pl
import pytest

from tests import scenes
from tests.projects import ROOT, Project, stages_run
from tests.releases.running import flat
from vocal.bank.bank import Bank
from vocal.bank.embeddings import Embeddings

pytestmark = pytest.mark.slow

AFTER_ALIGNMENT = ["train_detector", "detect", "evaluate", "report", "page"]


@pytest.fixture(scope="module")
def finished(tmp_path_factory, siglip, dino, owl, instruct_model, wmt19_ports):
    folder = tmp_path_factory.mktemp("frozen")
    project = Project(folder)
    values = {
        "data.root": str(scenes.coco_mini(folder / "scenes")),
        "describe.model": instruct_model,
        "backtranslate.model": wmt19_ports,
        "encoder.model": siglip,
        "encoder.appearance": dino,
        "encoder.image_size": 64,
        "regions.model": owl,
        "train_vision.steps": 5,
        "frozen.steps": 10,
        "synonyms.sets": 2,
    }
    project.configure("coco-mini", values)
    project.first_run = project.run("dvc", "repro")
    project.commit()
    return project


@pytest.fixture
def project(finished):
    yield finished
    finished.run("git", "checkout", ".")
    finished.run("dvc", "checkout", "--force")


def test_every_stage_runs_once(project):
    assert len(stages_run(project.first_run)) == 16
    assert stages_run(project.run("dvc", "repro")) == []


def test_metrics_have_the_fixed_keys(finished):
    assert set(finished.metrics) == {"coco-mini", "alignment", "backtranslation"}
    assert set(finished.metrics["alignment"]) >= {"alpha", "cost", "max_weight"}
    for name in ("multimodal", "text", "vision", "name", "vision_mean", "vision_mean_text"):
        figures = finished.metrics["coco-mini"][name]
        assert all(0 <= figures[key] <= 100 for key in ("AP", "AP50", "AP75", "AP50_base", "AP50_novel"))
        synonyms = figures["synonyms"]
        assert synonyms["avg"] == pytest.approx((synonyms["names"] + 2 * synonyms["mean"]) / 3, abs=0.011)
    assert (
        "8 photos prove the pipeline and rank nothing" in (finished.root / "reports/summary.md").read_text()
    )


def test_metrics_keep_every_key_of_the_release(finished):
    keys = (ROOT / "tests/releases/c64dfe8/settings/metrics_keys.txt").read_text()
    assert set(keys.replace("DATASET", "coco-mini").split()) - flat(finished.metrics).keys() == set()


def test_artifacts_hold_what_later_stages_need(finished):
    embeddings = Embeddings.load(finished.root / "data/embeddings.pt")
    assert {tuple(views.shape) for views in embeddings.examples} == {(5, 6, 32 + 16)}  # SigLIP, then DINOv2
    assert {"bicycle", "bike"} <= embeddings.prompts.keys()
    captions = pl.read_parquet(finished.root / "data/backtranslated/captions.parquet")
    assert captions["pivot"].null_count() == 36
    assert "de" in captions["pivot"]


def test_alpha_reruns_only_alignment_and_what_follows(project):
    before, bank = project.metrics, Bank.load(project.root / "data/bank.pt")
    assert stages_run(project.run("dvc", "exp", "run", "-S", "alpha=0.3")) == [
        "check",
        "align",
        *AFTER_ALIGNMENT,
    ]
    changed = Bank.load(project.root / "data/bank.pt")
    assert not changed.classifiers["multimodal"].weights.allclose(bank.classifiers["multimodal"].weights)
    assert changed.classifiers["text"].equals(bank.classifiers["text"])
    difference = json.loads(project.run("dvc", "metrics", "diff", "--json"))["reports/metrics.json"]
    assert (
        difference["alignment.cost"]["old"]
        == before["alignment"]["cost"]
        != difference["alignment.cost"]["new"]
    )
    assert "0.3" in project.run("dvc", "exp", "show", "--only-changed", "--csv")


def test_a_study_queues_its_experiments_then_gathers_them(project):
    plans = project.root / "vocal/project/studies/plans.py"  # two of its rows are enough
    plans.write_text(
        plans.read_text().replace("for strategy, pivot in rows", "for strategy, pivot in rows[:5:4]")
    )
    study = "python", "-c", "import vocal.cli; vocal.cli.main()", "study", "synonyms", "--repeats", "1"
    for _ in range(2):
        assert "2 experiments are in the queue" in project.run(*study, "--queue")
    assert project.run("dvc", "queue", "status").count("Queued") == 2
    project.run("dvc", "queue", "remove", "--all")
    assert "regions" not in stages_run(project.run(*study))
    assert stages_run(project.run(*study)) == []
    report = (project.root / "reports/study-synonyms.md").read_text()
    ours = report.partition("The paper's figures")[0]
    assert len(re.findall(r"\| (?:names|enriched) \| none \| [\d.]+ \|", ours)) == 4  # text and multimodal


def test_a_change_to_the_code_reruns_only_the_stages_that_use_it(project):
    with (project.root / "vocal/formats/drawing.py").open("a") as file:
        file.write("# changed\n")
    assert stages_run(project.run("dvc", "repro")) == ["code", "page"]


def test_plots_render(project):
    rendered = json.loads(project.run("dvc", "plots", "show", "--json"))
    assert not rendered.get("errors")
    assert len(rendered["data"]) == 5


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("alpha: 0.5", "alpha: 1.5", "alpha cannot be 1.5; it accepts a number, at least 0 and at most 1"),
        ("alpha: 0.5", "alhpa: 0.5", "alhpa is not a key; did you mean alpha?"),
    ],
)
def test_a_wrong_parameter_stops_the_first_stage(project, right, wrong, message):
    path = project.root / "params.yaml"
    path.write_text(path.read_text().replace(right, wrong))
    output = project.run("dvc", "repro", succeeds=False)
    assert stages_run(output) == ["check"]
    assert message in output
    assert "Traceback" not in output
