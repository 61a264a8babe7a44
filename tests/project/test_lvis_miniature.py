"""The `lvis` profile through DVC: composed scenes in the three datasets' layouts, and stand-in models."""

import json
import os
import re
import signal
import time

import polars as pl
import pytest

from tests import scenes
from tests.projects import Project, stages_run
from tests.servers import chat_server, completion

pytestmark = pytest.mark.slow

pytest.importorskip("detectron2", reason="needs the conda environment")

BOX_STEPS, JOINT_STEPS = 4, 2


@pytest.fixture(scope="module")
def project(tmp_path_factory, clip):
    """Trained in two processes, killed at its first checkpoint, and finished by a plain `dvc repro`."""
    folder = tmp_path_factory.mktemp("lvis")
    project, data = Project(folder), folder / "datasets"
    scenes.objects365(scenes.lvis(scenes.coco(data)))
    scenes.imagenet(data / "imagenet21k_p")
    scenes.imagenet(data / "imagenet_lvis")
    project.environment |= {"VOCAL_DATA": str(data), "CUDA_VISIBLE_DEVICES": ""}
    detector = {
        "backbone": "resnet18",
        "backbone_weights": None,
        "steps": BOX_STEPS,
        "image_label_steps": JOINT_STEPS,
        "warmup_steps": 2,
        "learning_rate": 1e-6,  # at full rate, a few steps push every score under the floor
        "batches_per_step": 2,
        "photos_per_batch": 1,
        "train_size": 96,
        "scale_range": [0.8, 1.2],
        "train_proposals": 8,
        "regions_per_photo": 8,
        "test_size": 72,
        "test_proposals": 12,
    }
    with chat_server(lambda prompt, _: completion(f"It is {prompt[:30]}, with a rim.")) as (url, requests):
        values = {
            "describe.base_url": url,
            "describe.count": 2,
            "encoder.model": clip,
            "encoder.pretrained": None,
            "train_vision.steps": 3,
            "synonyms.sets": 2,
            "launch.processes": 2,
            "launch.checkpoint_seconds": 0,
        }
        project.configure("lvis", values | {f"centernet2.{key}": value for key, value in detector.items()})
        project.run("dvc", "repro", "align", "regions")
        project.requests = requests
    with project.start("dvc", "repro") as process:
        while not any(project.cache.glob("checkpoints/*.pt")):
            assert process.poll() is None, process.stdout.read()
            time.sleep(0.05)
        os.killpg(process.pid, signal.SIGKILL)
    project.resumed = project.run("dvc", "repro")
    yield project
    for checkpoint in project.cache.glob("checkpoints/*"):
        checkpoint.unlink()


def test_a_killed_run_resumes_at_its_checkpoint(project):
    assert stages_run(project.resumed) == ["train_detector", "detect", "evaluate", "report", "page"]
    assert 0 < int(re.search(r"Resuming at step (\d+)", project.resumed)[1]) < BOX_STEPS
    history = json.loads((project.root / "reports/plots/detector_loss.json").read_text())
    assert [row["step"] for row in history] == list(range(BOX_STEPS + JOINT_STEPS))


def test_all_three_datasets_are_in_the_metrics(project):
    lvis, coco, objects365 = (project.metrics[name] for name in ("lvis", "coco", "objects365"))
    for figures in (lvis["multimodal"], lvis["vision"]["mask"]):
        assert all(0 <= figures[key] <= 100 for key in ("AP", "APr", "APc", "APf", "AP50_novel"))
    assert coco["vision"]["AP"] >= 0
    assert coco["text"]["AP50_base"] is None
    assert objects365["text"]["AP"] >= 0
    assert objects365["vision"]["AP"] is None  # it has no example


def test_both_processes_detect_and_each_photo_is_searched_for_its_own_classes(project):
    images = pl.read_parquet(project.root / "data/images.parquet").filter("scored")
    for index, dataset in enumerate(("lvis", "coco", "objects365")):
        parts = sorted(project.root.glob(f"data/detections/{dataset}/multimodal-names/*.parquet"))
        found = pl.read_parquet(parts)
        assert len(parts) == 2
        assert set(found["image_id"]) == set(images.filter(dataset=dataset)["image_id"])
        assert set(found["class_id"]) <= set(range(6 * index, 6 * index + 6))


def test_only_base_boxes_of_lvis_reach_training(project):
    assert set(pl.read_parquet(project.root / "data/training_boxes.parquet")["class_id"]) == {0, 1, 2, 3}


def test_a_name_that_datasets_share_is_described_once(project):
    assert len(project.requests) == 2 * 7


def test_each_class_has_its_descriptions_alone_and_imagenet_fills_up_its_examples(project):
    descriptions, examples = (
        pl.read_parquet(project.root / f"data/{name}.parquet").filter(pl.col("class_id") < 6)
        for name in ("backtranslated/descriptions", "examples")
    )
    assert (len(descriptions), len(examples)) == (6 * 2, 6 * 5)
    assert "n02084071_" in (project.root / "reports/report.html").read_text()


def test_the_papers_figures_are_labelled_and_stay_out_of_the_metrics(project):
    summary = (project.root / "reports/summary.md").read_text()
    assert "APr, the paper's" in summary
    assert re.search(r"\| multimodal \| yes \| [\d.]+ \| 28.5 \| [\d.]+ \| 33.7 \|", summary)
    assert set(project.metrics) == {"lvis", "coco", "objects365", "alignment", "backtranslation"}
