"""Two launchers on this machine, as two machines: each has its own project, data and cache."""

import json
import os
import re
import shutil
import socket

import pytest
import torch

from tests import scenes
from tests.projects import Project
from tests.vectors import Space

pytest.importorskip("detectron2", reason="needs the conda environment")

import polars as pl

from stages import artifacts, data
from tests import ROOT
from vocal.bank.align import BankBuilder
from vocal.detectors.detectron.photos import by_content
from vocal.params import AlignParams
from vocal.project.profiles import apply_profile

pytestmark = pytest.mark.slow

SMALL = {
    "backbone": "resnet18",
    "backbone_weights": None,
    "masks": False,
    "steps": 1,
    "image_label_folder": "$VOCAL_DATA/imagenet",
    "image_label_steps": 1,
    "batches_per_step": 2,
    "photos_per_batch": 1,
    "train_size": 64,
    "train_proposals": 4,
    "regions_per_photo": 4,
    "test_size": 64,
    "test_proposals": 4,
}
BOTH_STAGES = "from stages import detect, train_detector; train_detector.main(); detect.main()"


def free_url():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{listener.getsockname()[1]}"


def machine(folder, rank, url, monkeypatch):
    """As far as the stage `align`. The made-up banks differ between the machines."""
    project, datasets = Project(folder), folder / "datasets"
    scenes.coco_mini(datasets / "coco-mini")
    (scenes.imagenet(datasets / "imagenet") / "n02084071").rename(datasets / "imagenet/dog")
    project.environment |= {
        "VOCAL_DATA": str(datasets),
        "VOCAL_MACHINE_RANK": str(rank),
        "CUDA_VISIBLE_DEVICES": "",
        "GLOO_SOCKET_IFNAME": socket.if_indextoname(1),  # the loopback
    }
    values = {f"centernet2.{key}": value for key, value in SMALL.items()}
    values |= {"detector.kind": "centernet2", "detector.strategy": "names", "precision": "float32"}
    values |= {"launch.machines": 2, "launch.url": url, "detect.classifiers": ["multimodal"]}
    apply_profile(project.root, "coco-mini", [f"{key}={json.dumps(value)}" for key, value in values.items()])
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("VOCAL_DATA", str(datasets))
    data.main()
    shutil.copy(artifacts.CLASSES, artifacts.VOCABULARY)
    space = Space(seed=rank)
    space.embeddings.save(artifacts.EMBEDDINGS)
    bank = BankBuilder(space.vocabulary, space.embeddings, space.aggregator).build(0.5, AlignParams())
    for path in (artifacts.BANK, artifacts.ENRICHED_BANK):
        bank.save(path)
    return project


def together(machines, *command):
    processes = [project.start("python", *command) for project in machines]
    try:
        return [(process.communicate(timeout=600)[0], process.returncode) for process in processes]
    finally:
        for process in processes:
            if process.poll() is None:
                os.killpg(process.pid, 9)


@pytest.fixture
def machines(tmp_path, monkeypatch):
    url = free_url()
    yield [machine(tmp_path / f"machine{rank}", rank, url, monkeypatch) for rank in (0, 1)]
    for path in tmp_path.rglob("*.pt"):
        path.unlink()


def test_each_machine_gets_the_same_detector_and_detects_in_all_photos(machines):
    first, second = machines
    results = together(machines, "-c", BOTH_STAGES)
    assert [status for _, status in results] == [0, 0], results
    assert ["bank differs" in output for output, _ in results] == [False, True]
    for output in (artifacts.DETECTOR, artifacts.PLOTS / "detector_loss.json"):
        assert (first.root / output).read_bytes() == (second.root / output).read_bytes()
    kept = [sorted(path.name for path in project.cache.glob("checkpoints/*")) for project in machines]
    assert kept[0] == kept[1]
    assert len(kept[0]) == 2

    assert len(pl.read_parquet(second.root / artifacts.DETECTIONS / "runs.parquet")) == 1
    found = pl.read_parquet(second.root / artifacts.DETECTIONS / "coco-mini/multimodal-names")
    assert found["image_id"].n_unique() == 8


LINE = """
import os, sys, torch
from pathlib import Path
from tests.lines import fit_line
from vocal.detectors.detectron.launch import launch, machine_rank
from vocal.params import LaunchParams
from vocal.support.errors import VocalError, exit_on_error

def work():
    fit_line(Path("line.pt"), dies_at=2)  # both must go on from step 3
    try:
        fit_line(Path(f"{os.environ['VOCAL_MACHINE_RANK']}.pt"))
    except VocalError as error:
        print(error, flush=True)
    if os.environ["VOCAL_MACHINE_RANK"] == "1":
        os._exit(1)
    fit_line(Path("line.pt"))

if __name__ == "__main__":
    params = LaunchParams(machines=2, url=sys.argv[1])
    exit_on_error(lambda: launch(work, params, machine_rank(params)))
"""


def test_machines_share_a_checkpoint_and_name_a_disagreement_or_a_loss(machines, tmp_path):
    from tests.lines import fit_line

    fit_line(tmp_path / "plain.pt")
    with pytest.raises(KeyboardInterrupt):
        fit_line(machines[1].root / "line.pt", dies_at=3)
    for project in machines:
        (project.root / "line.py").write_text(LINE)
        project.environment["PYTHONPATH"] = str(ROOT)
    (output, status), _ = together(machines, "line.py", free_url())
    for project in machines:
        torch.testing.assert_close(
            *(
                torch.load(path, weights_only=True)["model"]
                for path in (project.root / "line.pt", tmp_path / "plain.pt")
            )
        )
    assert "the machines differ" in output
    assert status == 1
    assert re.search("^error: no contact with the other machines", output, re.MULTILINE), output


def test_a_checkpoints_key_follows_what_a_photo_holds(tmp_path):
    def key(name, content):
        (tmp_path / name).write_bytes(content)
        return by_content(pl.DataFrame({"path": [str(tmp_path / name)], "stamp": name})).rows()

    assert key("here.jpg", b"cat") == key("there.jpg", b"cat") != key("here.jpg", b"dog")
