"""Writes the banks and the checkpoint of format version 2 beside this file, with their detections."""

import json
import shutil
import tempfile
from pathlib import Path

import pytest
from PIL import Image, ImageDraw
from ruamel.yaml import YAML

import vocal
from tests import scenes, tiny_models
from tests.projects import ROOT
from tests.releases.running import force_float32, read_yaml, rows, train
from vocal.bank.bank import Bank

HERE = Path(__file__).parent.absolute()
FIRST = HERE.parent / "c64dfe8/tiny"
KEPT = 40  # the best detections of each photo


def field(path, specks, block):
    """Large enough for tiles. The gradient keeps windows from tying."""
    photo = Image.merge(
        "RGB", [Image.radial_gradient("L").resize((560, 420)).point(lambda v: 90 + v // 4)] * 3
    )
    ImageDraw.Draw(photo).rectangle(block, "blue")
    for x, y in specks:
        ImageDraw.Draw(photo).ellipse([x, y, x + 12, y + 12], "red")
    photo.save(path)
    return [(path, (x, y, x + 12, y + 12)) for x, y in specks], (path, block)


def run_pipeline():
    shutil.copytree(FIRST / "inputs", "inputs")
    shutil.copytree(FIRST / "dataset", "dataset")
    params = read_yaml(FIRST / "pipeline/params.yaml")
    params["regions"] |= {"model": "networks/owl", "image_size": None}
    params["frozen"] |= {"learning_rate": 0.003}
    YAML().dump(params, Path("params.yaml"))
    train(ROOT / "dvc.yaml")
    for name in ("bank.pt", "detector.pt"):
        shutil.copy(Path("data", name), name)


def main():
    for name in ("siglip", "dino"):
        shutil.copytree(FIRST / "networks" / name, Path("networks", name))
    tiny_models.owl(Path("networks/owl"))
    run_pipeline()

    scenes.scenes(Path("photos"), [1], "scene.png")
    field("photos/field.png", [(90, 330), (400, 70)], (250, 200, 480, 380))
    specks, block = field("example.png", [(60, 80), (300, 40), (480, 350)], (100, 180, 330, 360))
    vocal.Detector(
        "block, washer",
        examples={"speck": specks, "block": block},
        negatives={"washer": "photos/scene.png"},
        checkpoint="detector.pt",
    ).save("built.pt")
    built = Bank.load(Path("built.pt"))
    assert (
        built.templates and built.tiles > 1 and built.classifiers["multimodal"].extras["weights"].any(1).all()
    )

    cases = []
    for bank, photo in (("bank.pt", "photos/scene.png"), ("built.pt", "photos/field.png")):
        detector = vocal.Detector(bank=bank, checkpoint="detector.pt")
        for all_labels in (False, True):
            found = rows(detector.detect(photo, 0, all_labels=all_labels))
            # In the widest gap, so that rounding moves no detection across it.
            above, below = max(
                zip(found[KEPT // 2 : KEPT], found[KEPT // 2 + 1 :], strict=False),
                key=lambda pair: pair[0][1] / pair[1][1],
            )
            call = {"photo": photo, "threshold": (above[1] + below[1]) / 2, "all_labels": all_labels}
            found = [row for row in found if row[1] > call["threshold"]]
            cases.append({"bank": bank, "names": detector.names, "call": call, "found": found})
    assert any(box[2] - box[0] < 15 for _, _, *box in cases[-1]["found"]), "no window is recorded"
    (HERE / "detections.json").write_text("[\n" + ",\n".join(map(json.dumps, cases)) + "\n]\n")
    for name in ("networks", "photos"):
        shutil.copytree(name, HERE / name, dirs_exist_ok=True)
    for name in ("bank.pt", "built.pt", "detector.pt"):
        shutil.copy(name, HERE)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
        patch.chdir(scratch)
        patch.setenv("VOCAL_CACHE", f"{scratch}/cache")
        force_float32(patch)
        main()
