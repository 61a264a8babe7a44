"""How this folder was made. It runs only on the code of f12b909: see ../README.md."""

import importlib
import json
import shutil
import signal
import sys
from pathlib import Path

import pytest
import torch

import vocal
from tests import clips, scenes
from tests.releases.running import command
from tests.releases.teach_client import teaching

sys.path.append(str(Path(__file__).parents[1]))
earlier, progress = map(importlib.import_module, ("67bfd62.make", "progress_file"))

CHECKPOINT, BOX, OTHER_BOX = "owl/detector.pt", (4, 6, 40, 44), (50, 10, 88, 50)
ON_OWL = "--checkpoint", CHECKPOINT
# Names that a later release may read in another way, which must not change a stored bank.
WORDS = "person, person without hat, red ball, blue ball"


def heads(bank, part):
    """The classes that have this part."""
    content = torch.load(bank)
    rows = content["classifiers"]["multimodal"]["extras"][part]
    return [name for name, row in zip(content["names"], rows, strict=True) if row.any()]


def header(path):
    return json.loads(Path(path).read_text().splitlines()[0])


def recorded(arguments, photo):
    assert torch.load(arguments["bank"])["version"] == 3
    detector = vocal.Detector(**arguments)
    facts = {key: getattr(detector, key) for key in ("threshold", "tiles", "examples", "doubts")}
    return [earlier.recorded(arguments, photo, every) | {"facts": facts} for every in (False, True)]


def build_banks():
    named = vocal.Detector(WORDS, vocabulary=earlier.FIRST / "tiny/vocabulary.txt", checkpoint=CHECKPOINT)
    named.threshold = 0.4
    named.save("names.pt")

    vocal.Detector(
        "mug, stapler, bolt",
        examples={"mug": ("album/1.png", BOX), "stapler": [("album/2.png", OTHER_BOX), "photos/scene.png"]},
        negatives={"mug": ("album/1.png", OTHER_BOX)},
        unlabelled="dataset/train",
        checkpoint=CHECKPOINT,
    ).save("examples.pt")
    assert heads("examples.pt", "dense_examples") == heads("examples.pt", "crop_usual") == ["mug", "stapler"]
    assert heads("examples.pt", "cluster_weights") == ["bolt"]
    content = torch.load("examples.pt")
    assert content["rescorer"] and content["settings"] and content["support"]["photos"]
    counts = [(len(one["examples"]), len(one["negatives"])) for one in content["support"]["classes"]]
    assert counts == [(1, 1), (2, 0), (0, 0)]

    speck = {"speck": ("photos/field.png", (90, 330, 102, 342))}
    tiled = vocal.Detector(examples=speck, checkpoint=CHECKPOINT)
    assert tiled.tiles > 1
    tiled.save("tiled.pt")

    # Added to a bank of version 2, so that no support set of several MB is stored.
    many = vocal.Detector(
        bank=earlier.RELEASE / "tests/releases/67bfd62/tiny/names.pt", checkpoint=CHECKPOINT
    )
    boxes = [(f"dataset/train/{n}.png", box) for n in range(4, 11) for box in (BOX, (30, 30, 68, 66))]
    many.add(examples={f"part-{i}": box for i, box in enumerate(boxes)})
    many.save("many.pt")
    assert len(heads("many.pt", "dense_examples")) > 12 and not torch.load("many.pt")["support"]

    given = "--classes", "washer", "--vocabulary", earlier.FIRST / "tiny/vocabulary.yaml"
    command("build", *given, "--checkpoint", "detr/detector.pt", "--out", "on_detr.pt")
    assert torch.load("on_detr.pt")["support"]


def teach():
    """It has each kind of line that version 2 added."""
    scenes.labelled(Path("labelled"), "coco", {"val": [4]})
    shutil.copy("labelled/val/images/4.png", "album")
    vocal.Detector("mug", examples={"mug": "photos/scene.png"}, checkpoint=CHECKPOINT).save("start.pt")
    with teaching("album", "--bank", "start.pt", "--labels", "labelled", *ON_OWL) as page:
        page("PATCH", "classes/1", {"name": "tasse à café"})
        page("PATCH", "classes/2", {"synonyms": ["push-bike"], "descriptions": ["A red block."]})
        page.answer(0, 1, BOX, yes=False)
        page("PUT", "photos/2/complete", {"complete": True})
        page("POST", "dismissed", {"text": "a doubt about a box", "box": 1})
        page("POST", "dismissed", {"text": "a doubt about a cut-out"})
        page("PUT", "threshold", {"threshold": 0.6})
        page("POST", "imported/complete")
        page("POST", "history/undo")
        page.wait_until_idle()
        for form in ("bank", "coco"):
            page("POST", f"export/{form}")
        Path("answers.json").write_text(json.dumps(page.answers()) + "\n")
    assert header("album-taught/answers.jsonl")["version"] == 2
    journal = Path("album-taught/answers.jsonl").read_text()
    assert all(f'"{key}"' in journal for key in ("settings", "imported", "offered", "checked", "dismissed"))


def interrupt():
    """Ctrl+C comes when the third photo is to be searched."""
    detect_many, searched = vocal.Detector.detect_many, []

    def until_the_third(detector, photos, *given, **options):
        searched.extend(photos)
        if len(searched) > 2:
            signal.raise_signal(signal.SIGINT)
        return detect_many(detector, photos, *given, **options)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(AssertionError, match="130"):
        patch.setattr(vocal.Detector, "detect_many", until_the_third)
        command("detect", "album", "--bank", "names.pt", *ON_OWL, "--out", "interrupted")
    detector = vocal.Detector(bank="names.pt", checkpoint=CHECKPOINT)
    keys = {photo: progress.key_of(detector, photo) for photo in ("album/1.png", "album/2.png")}
    with progress.progress_in("interrupted") as database:
        assert database.execute("PRAGMA user_version").fetchone() == (1,)
        assert {key for (key,) in database.execute("SELECT key FROM entries")} == set(keys.values())
    Path("interrupted_keys.json").write_text(json.dumps(keys) + "\n")


def tiny():
    for name in ("dataset", "networks/detr"):
        shutil.copytree(earlier.FIRST / "tiny" / name, name)
    for name in ("networks", "photos"):
        shutil.copytree(earlier.SECOND / name, name, dirs_exist_ok=True)
    for name in ("owl", "detr", "album"):
        shutil.copytree(earlier.RELEASE / "tests/releases/67bfd62/tiny" / name, name)
    build_banks()
    teach()

    cases = []
    for bank, network, photo in (
        ("names.pt", "owl", "photos/scene.png"),
        ("examples.pt", "owl", "album/1.png"),
        ("tiled.pt", "owl", "photos/field.png"),
        ("many.pt", "owl", "album/3.png"),
        ("album-taught/bank.pt", "owl", "album/4.png"),
        ("on_detr.pt", "detr", "photos/scene.png"),
    ):
        both = recorded({"bank": bank, "checkpoint": f"{network}/detector.pt"}, photo)
        cases += both[:1] if network == "detr" else both
    earlier.write_lines("detections.json", cases)

    clips.write_clip("clip.mp4", clips.crossing(4))
    command("detect", "album", "clip.mp4", "--bank", "names.pt", *ON_OWL, "--out", "found")
    record = header("found/.vocal-detect.jsonl")
    assert record["version"] == 2 and record["run"]
    interrupt()

    for name in ("dataset", "networks", "photos", "owl", "detr", "labelled"):
        shutil.rmtree(name)
    for name in ("start.pt", "clip.mp4"):
        Path(name).unlink()


def real():
    Path("pool").mkdir()
    for shift in range(0, 48, 2):
        earlier.yard(f"pool/{shift}.png", shift)
    earlier.yard("yard.png", 25)
    boxes = {"beach ball": (40, 170, 141, 271), "part-7": (280, 170, 371, 261)}
    examples = {name: ("pool/0.png", box) for name, box in boxes.items()}
    unlabelled = [f"pool/{shift}.png" for shift in range(2, 48, 8)]
    vocal.Detector(f"clock, beach ball, {WORDS}", examples=examples, unlabelled=unlabelled).save("bank.pt")
    assert heads("bank.pt", "dense_examples") == heads("bank.pt", "crop_usual") == list(boxes)
    assert "clock" in heads("bank.pt", "cluster_weights") and torch.load("bank.pt")["support"]
    earlier.write_lines("detections.json", recorded({"bank": "bank.pt"}, "yard.png"))

    command("distill", "pool", "--bank", "bank.pt", "--steps", "80", "--out", "student.pt")
    assert torch.load("student.pt")["student"]
    earlier.write_lines("student_detections.json", recorded({"bank": "student.pt"}, "yard.png"))
    shutil.rmtree("pool")
    Path("student-sheet.jpg").unlink()


if __name__ == "__main__":
    earlier.make(tiny=tiny, real=real)
