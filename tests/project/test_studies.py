"""The study of the first paper's Figure 3. `test_pipeline` takes a study through DVC itself."""

import shutil
from xml.etree import ElementTree

import pytest

from tests.projects import ROOT
from tests.releases.running import command, queued_by, read_yaml
from vocal.params import Params
from vocal.project.params_file import parse_params
from vocal.project.studies.experiments import Result
from vocal.project.studies.plans import STUDIES
from vocal.support.errors import VocalError

STUDY = STUDIES["examples"]


def profile(name):
    path = ROOT / f"profiles/{name}.yaml"
    return parse_params(read_yaml(path), path)


def report(params, figures):
    """`figures(count, is the aggregator's)` gives a row's metrics, one for each repeat."""
    results = {
        (name, count): [
            Result({params.data.dataset: {name: one}}, {}) for one in figures(int(count), name == "vision")
        ]
        for name, count in STUDY.rows(params)
    }
    return dict(part.split("\n", 1) for part in STUDY.tables(results, params).split("\n## "))


def test_it_queues_both_classifiers_with_one_to_ten_examples(tmp_path, monkeypatch):
    command("init", str(tmp_path / "project"))
    shutil.rmtree(tmp_path / "project/vocal")  # the project's copy would take over this process
    monkeypatch.chdir(tmp_path / "project")
    queued = queued_by(monkeypatch, tmp_path / "bin", "examples", "--queue")
    rows = [
        (one["data.examples_per_class"], one["detector.classifier"], *one["detect.classifiers"])
        for one in queued
    ]
    assert sorted(rows) == [
        (count, name, name) for count in range(1, 11) for name in ("vision", "vision_mean")
    ]


def test_on_lvis_it_trains_without_image_labels():
    assert {values["centernet2.image_label_steps"] for values in STUDY.rows(profile("lvis")).values()} == {0}


def test_a_detector_without_pictures_is_refused():
    with pytest.raises(VocalError, match="baron uses none"):
        STUDY.rows(profile("coco-synonyms"))


def test_the_table_has_each_mean_and_the_gain_and_no_figure_without_classes():
    parts = report(
        Params(),
        lambda count, ours: [
            {"AP50": count + 3.0 * ours + shift, "AP50_novel": None} for shift in (-1, 0, 1)
        ],
    )
    assert "| 2 | 5.0 ± 1.0 | 2.0 ± 1.0 | 3.0 |\n| 3 |" in parts["Box AP50 on all classes"]
    assert "| 10 | n/a | n/a | n/a |" in parts["Box AP50 on the novel classes"]


@pytest.mark.parametrize(
    ("masks", "title", "row"),
    [
        ({"mask": {"APr": 4.0}}, "Mask APr", "| 1 | 4.0 | 4.0 | 0.0 |"),
        ({}, "Box APr", "| 1 | 6.0 | 7.0 | -1.0 |"),
    ],
)
def test_on_lvis_the_table_has_the_rare_classes(masks, title, row):
    parts = report(
        profile("lvis"), lambda _, ours: [{"AP50": 1.0, "AP50_novel": 1.0, "APr": 7.0 - ours} | masks]
    )
    assert row in parts[title]


def test_alpha_is_swept_over_seeds_and_drawn_with_bands(tmp_path, monkeypatch):
    command("init", str(tmp_path / "project"), "-S", "seed=7")
    shutil.rmtree(tmp_path / "project/vocal")
    monkeypatch.chdir(tmp_path / "project")
    queued = queued_by(monkeypatch, tmp_path / "bin", "alpha", "--queue", "--repeats", "2")
    assert sorted((one["alpha"], one["seed"]) for one in queued) == [
        (alpha, seed) for alpha in (0, 0.3, 0.5, 0.7, 1) for seed in (7, 8)
    ]

    def result(aligned):
        figures = {"multimodal": {"AP50": aligned}, "equal_weights": {"AP50": 50.0}}
        return Result({"sample": figures, "alignment": {"gain": {"AP50": aligned - 50}}}, {})

    study = STUDIES["alpha"]
    results = {
        row: [result(50 + 10 * float(row[1]) + shift) for shift in (-1, 0, 1)] for row in study.rows(Params())
    }
    assert "| 0.3 | 53.0 ± 1.0 | 50.0 ± 0.0 | 3.0 ± 1.0 |" in study.tables(results, Params())
    band = ElementTree.fromstring(study.plot(results, Params())).find("{*}polygon").get("points").split()
    heights = [float(point.split(",")[1]) for point in band]
    assert heights[0] - heights[-1] == pytest.approx((heights[0] - heights[4]) * 2 / 10, abs=0.2)
    seeds = STUDIES["seeds"].tables({("seed",): results["alpha", "0"]}, Params())
    assert "| multimodal | 50.0 ± 1.0 | 49.0 | 51.0 |" in seeds
