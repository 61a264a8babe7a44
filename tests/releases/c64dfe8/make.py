"""How this folder was made. It runs only on the code of c64dfe8: see ../README.md."""

import importlib
import json
import math
import os
import random
import re
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
import torch
from PIL import Image, ImageDraw, ImageFont

import vocal
from tests import tiny_models
from vocal.params import Params

OUT, RELEASE = Path(sys.argv[2]).resolve(), Path(vocal.__file__).parents[1]
sys.path.append(str(Path(__file__).parents[1]))
running = importlib.import_module("running")  # the release's own `tests` lacks it

COLOURS = {"mug": "red", "stapler": "green", "bolt": "blue", "washer": "yellow", "gear": "purple"}
VOCABULARIES = {
    "vocabulary.txt": "mug: cup, beaker\nstapler\n",
    "vocabulary.csv": """name,synonyms,description,image,box
mug,"cup, beaker",A round cup with a handle.,photos/desk.png,10 8 50 44
Mug,,,examples/mug/1.png,
stapler,,,,
""",
    "corners.csv": "name,image,x1,y1,x2,y2\nmug,photos/desk.png,10,8,50,44\n",
    "vocabulary.yaml": """mug:
  synonyms: [cup, beaker]
  descriptions: [A round cup with a handle.]
  examples:
    - {image: photos/desk.png, box: [10, 8, 50, 44]}
    - examples/mug/
bolt:
  examples:
    - {image: photos/desk.png, box: [60, 50, 74, 62]}
    - {image: photos/desk.png, box: [76, 10, 90, 22]}
stapler:
""",
}
CALLS = {
    "names": {"classes": "mug, stapler"},
    "list of names": {"classes": ["stapler", "mug"]},
    "folder of examples": {"classes": "mug, stapler", "examples": "examples"},
    "dict of examples": {"classes": "mug, stapler", "examples": {"stapler": ["examples/mug/1.png"]}},
    **{name: {"vocabulary": name} for name in VOCABULARIES},
    "all three": {"classes": "washer", "examples": "examples", "vocabulary": "vocabulary.yaml"},
    "built bank": {"bank": "built.pt"},
    "pipeline's bank": {"bank": "pipeline/bank.pt"},
}
TRAINING = [
    *(
        "precision=float32",
        "data.dataset=tools",
        "data.format=coco",
        "data.root=dataset",
        "data.novel=[gear]",
    ),
    *("describe.backend=file", "backtranslate.pivots=[]", "synonyms.sets=1", "embed.augmentations=2"),
    *("encoder.model=networks/siglip", "encoder.appearance=networks/dino", "encoder.image_size=64"),
    *("regions.model=networks/detr", "regions.image_size=64", "regions.extra_boxes=10"),
    *("train_vision.blocks=0", "train_vision.steps=5", "frozen.steps=10"),
]


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def write_json(path, content):
    """A line for each innermost list."""
    text = json.dumps(content, indent=1)
    write(path, re.sub(r"\[[^][{}]*\]", lambda found: json.dumps(json.loads(found[0])), text) + "\n")


def picture(path, size, boxes=()):
    """On a mottled ground: on a flat one, windows would tie and rounding would choose among them."""
    photo = Image.frombytes("RGB", (8, 6), random.Random(path).randbytes(144)).resize(size)
    for box, colour in boxes:
        ImageDraw.Draw(photo).ellipse(box, colour)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    photo.quantize(64).save(path, optimize=True)


def dataset(split, ids):
    images, annotations, names = [], [], list(COLOURS)
    for number in ids:
        rng, boxes = random.Random(number), []
        for side, index in enumerate((number % 5, (number + 2) % 5)):
            x, y, w, h = (
                48 * side + rng.randint(0, 8),
                *(rng.randint(*r) for r in ((0, 25), (25, 39), (25, 45))),
            )
            boxes.append(([x, y, x + w, y + h], COLOURS[names[index]]))
            box = {"image_id": number, "category_id": index + 1, "bbox": [x, y, w, h]}
            annotations.append({"id": len(annotations) + 1} | box)
        picture(f"dataset/{split}/{number}.png", (96, 72), boxes)
        images.append({"id": number, "file_name": f"{number}.png", "width": 96, "height": 72})
    categories = [{"id": i + 1, "name": name, "synonyms": [f"toy {name}"]} for i, name in enumerate(names)]
    content = {"images": images, "annotations": annotations, "categories": categories}
    write(f"dataset/{split}.json", json.dumps(content) + "\n")


def tiny():
    from vocal.classifiers.aggregator import Aggregator

    for network in (tiny_models.siglip, tiny_models.dino, tiny_models.detr):
        network(Path("networks") / network.__name__)
    bolts = [([60, 50, 74, 62], "blue"), ([76, 10, 90, 22], "blue")]
    picture("photos/desk.png", (96, 72), [([10, 8, 50, 44], "red"), *bolts])
    picture("photos/shelf.png", (160, 56), [([100, 8, 140, 44], "red")])  # long enough for tiles
    picture("examples/mug/1.png", (40, 36), [([2, 2, 38, 34], "red")])
    picture("examples/part-7/1.png", (30, 40), [([2, 2, 28, 38], "white")])
    for name, text in VOCABULARIES.items():
        write(name, text)
    dataset("train", range(1, 11))
    dataset("val", range(11, 13))
    write("inputs/synonyms.txt", "")
    write_json("inputs/descriptions.json", {n: [f"A {c} {n}.", "It is round."] for n, c in COLOURS.items()})

    shutil.copytree(RELEASE / "profiles", "profiles")
    Path("pipeline").mkdir()
    # The second run adds the parts that the tests only load, and never train again.
    for extra in ([], ["regions.box_head_steps=4", "train_vision.blocks=1"]):
        running.command("profile", "sample", *(f"--set={value}" for value in TRAINING + extra))
        running.train(RELEASE / "dvc.yaml")
        if extra:
            shutil.copy("data/detector.pt", "pipeline/detector_with_box_head.pt")
        else:
            for name in ("bank", "detector"):
                shutil.copy(f"data/{name}.pt", "pipeline")
            shutil.copy("params.yaml", "pipeline")
        shutil.copy("data/aggregator.pt", "pipeline")
        shutil.rmtree("data")
    for name in ("profiles", "reports"):
        shutil.rmtree(name)
    Path("params.yaml").unlink()

    given = "--classes", "washer", "--examples", "examples", "--vocabulary", "vocabulary.yaml"
    running.command("build", *given, "--checkpoint", "pipeline/detector.pt", "--out", "built.pt")
    calls = {name: call | {"checkpoint": "pipeline/detector.pt"} for name, call in CALLS.items()}
    calls["own box head"] = {"classes": "mug", "checkpoint": "pipeline/detector_with_box_head.pt"}
    expected = {}
    for name, call in calls.items():
        detector = vocal.Detector(**call)
        photos = ["desk.png", "shelf.png"] if name == "built bank" else ["desk.png"]
        found = {photo: running.rows(detector.detect(f"photos/{photo}", 0)) for photo in photos}
        default = {photo: len(detector.detect(f"photos/{photo}")) for photo in photos}
        expected[name] = {"call": call, "names": detector.names, "above_default": default, "found": found}
    write_json("detections.json", expected)

    torch.manual_seed(0)
    examples, mask = torch.randn(2, 3, 48).mul(20).round() / 128, torch.tensor([[1, 1, 1], [1, 1, 0]]).bool()
    aggregator = Aggregator.load(path := Path("pipeline/aggregator.pt")).requires_grad_(False)
    for weights in aggregator.parameters():
        if not weights.any():  # on so few classes it stays the mean, which would hide its block
            weights.normal_(std=0.05)
    aggregator.save(path)
    vectors = Aggregator.load(path)(examples, mask)
    write_json(
        "aggregated.json", {"examples": examples.tolist(), "mask": mask.tolist(), "vectors": vectors.tolist()}
    )


def street(path, shift, spots):
    photo = Image.new("RGB", (480, 360), "lightblue")
    pen, x = ImageDraw.Draw(photo), 120 + shift
    pen.rectangle([0, 250, 480, 360], "tan")
    pen.rectangle([x - 4, 150, x + 4, 260], "grey")
    pen.regular_polygon((x, 110, 80), 8, fill="white")
    pen.regular_polygon((x, 110, 74), 8, fill="red")
    pen.text((x, 110), "STOP", "white", ImageFont.load_default(46), "mm", stroke_width=1)
    x = 350 - shift
    pen.ellipse([x - 75, 45, x + 75, 195], "white", "black", 7)
    for hour in range(1, 13):
        place = x + 54 * math.sin(hour * math.pi / 6), 120 - 54 * math.cos(hour * math.pi / 6)
        pen.text(place, str(hour), "black", ImageFont.load_default(16), "mm")
    pen.line([x - 26, 102, x, 120, x + 38, 94], "black", 4)
    for left, top in spots:
        pen.rectangle([left, top, left + 24, top + 24], "burlywood")
        pen.line([left + 3, top + 3, left + 21, top + 21], "sienna", 3)
        pen.line([left + 3, top + 21, left + 21, top + 3], "sienna", 3)
    photo.save(path, optimize=True)


def real():
    street("example.png", 0, [(40, 280), (230, 310), (400, 275)])
    street("street.png", 15, [(70, 310), (300, 285)])
    boxes = ([40, 280, 65, 305], [230, 310, 255, 335], [400, 275, 425, 300])
    listed = "".join(f"    - {{image: example.png, box: {box}}}\n" for box in boxes)
    clock = (
        "clock:\n  synonyms: [timepiece]\n  examples:\n    - {image: example.png, box: [275, 45, 425, 195]}\n"
    )
    write("vocabulary.yaml", f"stop sign:\n{clock}mark:\n  examples:\n{listed}")
    running.command("build", "--vocabulary", "vocabulary.yaml", "--out", "bank.pt")
    detector = vocal.Detector(bank="bank.pt")
    write_json(
        "detections.json",
        {"names": detector.names, "found": running.rows(detector.detect("street.png", 0.01))},
    )


def choices(schema):
    """Each named value and each inclusive bound."""
    found = [*schema.get("enum", ()), *(schema[key] for key in ("minimum", "maximum") if key in schema)]
    found += {"boolean": [True, False], "null": [None]}.get(schema.get("type"), [])
    found += [[value] for value in choices(schema["items"])] if "items" in schema else []
    return found + [value for option in schema.get("anyOf", ()) for value in choices(option)]


def settings():
    shutil.copy(RELEASE / "params.yaml", ".")
    shutil.copytree(RELEASE / "profiles", "profiles")
    schema, accepted = Params.model_json_schema(), {}
    for key in running.flat(running.read_yaml("params.yaml")):
        section, _, name = key.rpartition(".")
        owner = schema["$defs"][schema["properties"][section]["$ref"].split("/")[-1]] if section else schema
        for value in choices(owner["properties"][name]):
            try:
                Params.model_validate({section: {name: value}} if section else {name: value})
            except ValueError:  # it needs another key changed too
                continue
            accepted.setdefault(key, []).append(value)
    write("accepted.yaml", "".join(f"{key}: {json.dumps(values)}\n" for key, values in accepted.items()))
    metrics = running.flat(json.loads((RELEASE / "reports/metrics.json").read_text()))
    write("metrics_keys.txt", "".join(re.sub(r"^sample\.", "DATASET.", key) + "\n" for key in metrics))
    with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
        running.command("init", f"{scratch}/project")
        patch.chdir(f"{scratch}/project")
        studies = {
            name: running.queued_by(patch, Path(scratch, name), name, "--queue", "--repeats", "2")
            for name in ("classifiers", "synonyms")
        }
    write_json("studies.json", studies)


with tempfile.TemporaryDirectory() as cache, pytest.MonkeyPatch.context() as patch:
    patch.setenv("VOCAL_CACHE", cache)
    running.force_float32(patch)
    (OUT / sys.argv[1]).mkdir(parents=True)
    os.chdir(OUT / sys.argv[1])
    {"tiny": tiny, "real": real, "settings": settings}[sys.argv[1]]()
