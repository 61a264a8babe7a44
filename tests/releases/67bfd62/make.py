"""How this folder was made. It runs only on the code of 67bfd62: see ../README.md."""

import importlib
import json
import os
import shutil
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image, ImageDraw
from ruamel.yaml import YAML

import vocal
from tests import clips
from tests.releases.running import command, force_float32, read_yaml, rows, train

OUT, RELEASE = Path(sys.argv[2]).resolve() / sys.argv[1], Path(vocal.__file__).parents[1]
FIRST, SECOND = RELEASE / "tests/releases/c64dfe8", RELEASE / "tests/releases/version2"
sys.path.append(str(Path(__file__).parents[1]))
teaching = importlib.import_module("teach_client").teaching  # the release's own `tests` lacks it

ON_OWL = "--checkpoint", "owl/detector.pt"
KEPT = 30  # at most so many detections of each photo


def write_lines(path, items):
    Path(path).write_text("[\n" + ",\n".join(map(json.dumps, items)) + "\n]\n")


def run_pipeline(folder, regions):
    params = read_yaml(FIRST / "tiny/pipeline/params.yaml")
    params["regions"] |= regions
    params["frozen"] |= {"learning_rate": 0.003}
    YAML().dump(params, Path("params.yaml"))
    train(RELEASE / "dvc.yaml")
    Path(folder).mkdir()
    for name in ("bank.pt", "detector.pt"):
        shutil.copy(Path("data", name), folder)
    shutil.rmtree("data")


def build_banks():
    vocal.Detector(vocabulary=FIRST / "tiny/vocabulary.txt", checkpoint=ON_OWL[1]).save("names.pt")
    photo = Image.open("photos/field.png")
    specks = [(photo, (x, y, x + 12, y + 12)) for x, y in ((90, 330), (400, 70))]
    vocal.Detector(
        "block, washer",
        examples={"speck": specks, "block": (photo, (250, 200, 480, 380))},
        negatives={"washer": "photos/scene.png"},
        checkpoint=ON_OWL[1],
    ).save("examples.pt")
    from vocal.bank.bank import Bank

    built = Bank.load(Path("examples.pt"))
    assert built.templates and built.tiles > 1
    given = "--classes", "washer", "--vocabulary", str(FIRST / "tiny/vocabulary.yaml")
    command("build", *given, "--checkpoint", "detr/detector.pt", "--out", "on_detr.pt")


def teach_from_names():
    with teaching("album", "--classes", "mug, stapler, spare", *ON_OWL) as page:
        page("PATCH", "classes/1", {"synonyms": ["cup"], "descriptions": ["A round cup."]})
        page("PATCH", "classes/2", {"name": "agrafeuse à main"})
        page("DELETE", "classes/3")
        page("POST", "classes", {"names": "bolt"})
        bolt = page("GET", "state")["classes"][-1]["id"]
        page.answer(0, 1, [4, 6, 40, 44])
        moved = page.answer(0, 2, [50, 10, 80, 40])
        page("PATCH", f"boxes/{moved}", {"box": [52.5, 12, 90, 48]})
        page.answer(1, 1, [50, 8, 88, 50], yes=False)
        page("DELETE", f"boxes/{page.answer(1, bolt, [1, 1, 30, 30])}")
        page.answer(1, bolt, [5, 20, 40, 60])
        page("PUT", "photos/0/complete", {"complete": True})
        page("POST", "history/undo")
        page("POST", "history/redo")
        page("PUT", "threshold", {"threshold": 0.6})
        page("PUT", "photos/1/complete", {"complete": True})
        page("POST", "history/undo")
        page.wait_until_idle()
        for form in ("bank", "coco", "yolo"):
            page("POST", f"export/{form}")
        return page.answers()


def teach_from_bank():
    with teaching("album", "--bank", "owl/bank.pt", "--project", "from-bank", *ON_OWL) as page:
        page("PATCH", "classes/1", {"name": "beaker"})
        page("POST", "classes", {"names": "nut"})
        page.answer(0, 1, [4, 6, 40, 44])
        page.answer(2, page("GET", "state")["classes"][-1]["id"], [50, 10, 85, 45])
        page("PUT", "photos/2/complete", {"complete": True})
        page("PUT", "threshold", {"threshold": 0.4})
        page.answer(1, 2, [50, 8, 88, 50], yes=False)
        page("POST", "history/undo")
        page.wait_until_idle()
        page("POST", "export/bank")
        return page.answers()


def recorded(arguments, photo, all_labels):
    """The threshold is in the widest gap, so that rounding moves no detection across it."""
    detector = vocal.Detector(**arguments)
    found = rows(detector.detect(photo, 0, all_labels=all_labels))[:KEPT]
    above, below = max(pairwise(row[1] for row in found[len(found) // 2 :]), key=lambda p: p[0] / p[1])
    call = {"photo": photo, "threshold": (above + below) / 2, "all_labels": all_labels}
    found = [row for row in found if row[1] > call["threshold"]]
    return {"detector": arguments, "names": detector.names, "call": call, "found": found}


def tiny():
    for name in ("inputs", "dataset", "networks/detr"):
        shutil.copytree(FIRST / "tiny" / name, name)
    for name in ("networks", "photos"):
        shutil.copytree(SECOND / name, name, dirs_exist_ok=True)
    run_pipeline("owl", {"model": "networks/owl", "image_size": None})
    run_pipeline("detr", {})
    build_banks()

    Path("album").mkdir()
    for number in (1, 2, 3):
        shutil.copy(f"dataset/train/{number}.png", "album")
    answers = {"album-taught": teach_from_names(), "from-bank": teach_from_bank()}
    Path("answers.json").write_text(json.dumps(answers) + "\n")

    cases = []
    for bank, network, photo in (
        ("names.pt", "owl", "photos/scene.png"),
        ("examples.pt", "owl", "photos/field.png"),
        ("owl/bank.pt", "owl", "photos/scene.png"),
        ("album-taught/bank.pt", "owl", "album/3.png"),
        ("from-bank/bank.pt", "owl", "album/2.png"),
        ("detr/bank.pt", "detr", "photos/scene.png"),
        ("on_detr.pt", "detr", "photos/scene.png"),
    ):
        assert torch.load(bank)["version"] == torch.load(f"{network}/detector.pt")["version"] == 2
        arguments = {"bank": bank, "checkpoint": f"{network}/detector.pt"}
        cases.append(recorded(arguments, photo, False))
        if network == "owl":
            cases.append(recorded(arguments, photo, True))
    write_lines("detections.json", cases)

    trained = "--bank", "owl/bank.pt", *ON_OWL
    clips.write_clip("clip.mp4", clips.crossing(4))
    command("detect", "album", "clip.mp4", *trained, "--threshold", "0.1", "--out", "found")
    command("detect", "album", *trained, "--threshold", "0.1", "--format", "yolo", "--out", "found-yolo")
    command("evaluate", "dataset", *trained)
    command("export", *trained, "--size", "96x72")
    image = np.asarray(Image.open("album/1.png").convert("RGB"))
    outputs = onnxruntime.InferenceSession("model.onnx").run(None, {"image": image})
    write_lines("model_outputs.json", [output.tolist() for output in outputs])

    for name in ("inputs", "dataset", "networks", "photos", "reports"):
        shutil.rmtree(name, ignore_errors=True)
    Path("params.yaml").unlink()


def yard(path, shift):
    """A ball, a clock and a crate."""
    photo = Image.new("RGB", (400, 300), "lightblue")
    pen = ImageDraw.Draw(photo)
    pen.rectangle([0, 190, 400, 300], "olivedrab")
    x = 40 + shift
    for index, colour in enumerate(("red", "white", "blue", "white", "yellow", "white")):
        pen.pieslice([x, 170, x + 100, 270], 60 * index + shift, 60 * index + 60 + shift, colour, "black")
    x = 200 - shift
    pen.ellipse([x - 55, 20, x + 55, 130], "white", "black", 6)
    pen.line([x - 22, 58, x, 75, x + 30, 50], "black", 4)
    x = 280 - shift
    pen.rectangle([x, 170, x + 90, 260], "burlywood", "sienna", 6)
    pen.line([x, 170, x + 90, 260, x + 90, 170, x, 260], "sienna", 5)
    photo.save(path, optimize=True)


def real():
    yard("example.png", 0)
    yard("yard.png", 25)
    boxes = {"beach ball": (40, 170, 141, 271), "part-7": (280, 170, 371, 261)}
    examples = {name: ("example.png", box) for name, box in boxes.items()}
    vocal.Detector("clock, beach ball, tree", examples=examples).save("bank.pt")
    write_lines(
        "detections.json", [recorded({"bank": "bank.pt"}, "yard.png", every) for every in (False, True)]
    )


def make(**parts):
    with tempfile.TemporaryDirectory() as cache, pytest.MonkeyPatch.context() as patch:
        patch.setenv("VOCAL_CACHE", cache)
        force_float32(patch)
        OUT.mkdir(parents=True)
        os.chdir(OUT)
        parts[sys.argv[1]]()


if __name__ == "__main__":
    make(tiny=tiny, real=real)
