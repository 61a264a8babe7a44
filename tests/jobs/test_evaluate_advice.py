"""What `vocal evaluate` makes of planted detections, and that its commands run as they are printed."""

import html
import io
import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import vocal
from tests import scenes
from tests.releases.running import command
from tests.teaching import chromium
from tests.training.test_train import quickly
from vocal.evaluation import advice
from vocal.formats.datasets.own.find import read_for_scoring
from vocal.formats.datasets.tables import CORNERS, photo_of
from vocal.formats.photos import photo_digest
from vocal.report.mistakes import DETECTION, LABEL

DATA, SPLITS = "my 'data'", {"train": range(1, 8), "valid": range(101, 131)}


def as_labelled(name, box, detector):
    return [(name, 0.9, box)]


def with_look_alikes(score):
    return lambda name, box, _: [(name, 0.9, box)] + [("dog", score, (0, 0, 4, 4))] * (name == "dog")


def without_dogs(name, box, detector):
    return [(name, 0.9, box)] * (name != "dog")


def too_narrow(name, box, detector):
    return [(name, 0.9, (*box[:2], box[0] + (box[2] - box[0]) * (0.58 if name == "dog" else 1), box[3]))]


@pytest.fixture
def planted(tmp_path, monkeypatch, owl_checkpoint):
    """Runs the command with detectors that are real, but for what they find on each labelled object."""
    monkeypatch.chdir(tmp_path)
    scenes.labelled(Path(DATA), "coco", SPLITS)
    dataset, objects = read_for_scoring(Path(DATA), None, None, True), {}
    for image in dataset.images.rows(named=True):
        rows = dataset.boxes.filter(image_id=image["image_id"])["class_id", *CORNERS].rows()
        objects[photo_digest(photo_of(image))] = [(dataset.vocabulary[i].name, box) for i, *box in rows]
    vocal.Detector([row[0] for row in scenes.CLASSES], checkpoint=owl_checkpoint).save("names.pt")

    def run(find, *arguments):
        def detect_many(self, photos, *_, **__):
            for photo in photos:
                found = [one for pair in objects[photo_digest(photo)] for one in find(*pair, self)]
                yield [vocal.Detection(*one) for one in found]

        with monkeypatch.context() as patch:
            patch.setattr(vocal.Detector, "detect_many", detect_many)
            printed = len(arguments) == 1 and arguments[0].startswith("vocal ")
            words = (
                shlex.split(arguments[0])[1:]
                if printed
                else ["evaluate", *arguments, "--checkpoint", owl_checkpoint]
            )
            command(*words)
        return json.loads(Path("evaluation/evaluation.json").read_text())

    return run


@pytest.fixture
def taken(monkeypatch):
    """The projects that `vocal teach` has set up. It serves none."""
    projects = []
    monkeypatch.setattr("vocal.teach.session.Session", lambda project, *_: projects.append(project))
    monkeypatch.setattr("vocal.teach.serve.serve", lambda *_: None)
    return projects


def first_commands():
    card = Path("evaluation/evaluation.html").read_text().split('id="next"')[1].split("</div>")[0]
    return [html.unescape(text) for text in re.findall("<pre>(.*?)</pre>", card)]


def test_a_better_threshold_is_found_saved_and_then_scored(planted, owl_checkpoint, capsys):
    figures = planted(with_look_alikes(0.45), DATA, "--bank", "names.pt")
    dog = figures["classes"]["dog"]
    assert (figures["weakest"], dog["advice"]) == ("dog", {"cause": "background", "step": "threshold"})
    assert (dog["F1"], dog["threshold_gain"]) == (66.67, 33.33) and 0.45 < dog["best_threshold"] < 0.9
    (printed,) = first_commands()
    assert printed in capsys.readouterr().out
    planted(with_look_alikes(0.45), printed)
    saved = vocal.Detector(bank="names-tuned.pt", checkpoint=owl_checkpoint)
    saved.threshold = 0.1
    assert saved.thresholds == dict.fromkeys(saved.names, 0.1) | {"dog": dog["best_threshold"]}
    after = planted(with_look_alikes(0.45), DATA, "--bank", "names-tuned.pt")
    assert after["F1"] == 100 and after["classes"]["dog"]["advice"] is None and not first_commands()


def test_given_thresholds_are_scored_and_saved(planted, owl_checkpoint):
    given = "--threshold", "0.5", "--threshold", "Dog=0.3"
    figures = planted(with_look_alikes(0.45), DATA, "--bank", "names.pt", *given, "--save", "mine.pt")
    assert [figures["threshold"], *(figures["classes"][n]["threshold"] for n in ("dog", "cake"))] == [
        0.5,
        0.3,
        0.5,
    ]
    assert "default" not in Path("evaluation/evaluation.html").read_text().split("<body>")[1]
    planted(with_look_alikes(0.45), *first_commands())
    mine, tuned = (
        vocal.Detector(bank=f, checkpoint=owl_checkpoint).thresholds for f in ("mine.pt", "names-tuned.pt")
    )
    assert (mine["dog"], mine["cake"], tuned["cake"]) == (0.3, 0.5, 0.5) and tuned["dog"] > 0.45


def test_boxes_that_are_labelled_already_come_first(planted, owl_checkpoint):
    assert planted(without_dogs, DATA, "--shots", "0")["classes"]["dog"]["advice"]["step"] == "unused"
    assert planted(without_dogs, *first_commands())["classes"]["dog"]["examples"] > 0
    assert vocal.Detector(bank=f"{DATA}.pt", checkpoint=owl_checkpoint).examples["dog"]


@pytest.mark.parametrize(
    "given",
    ["folder", *(pytest.param(one, marks=pytest.mark.slow) for one in ("inside", "zip", "label file"))],
)
def test_the_teach_page_opens_on_the_training_photos_with_their_labels(planted, taken, monkeypatch, given):
    arguments = [DATA]
    if given == "zip":
        arguments = [shutil.make_archive("set", "zip", DATA)]
    elif given == "inside":
        monkeypatch.chdir(DATA)
        arguments = ["."]
    elif given == "label file":
        scenes.write_json(
            Path("whole/all.json"), scenes.scenes(Path("whole/photos"), range(101, 131), "{}.png")
        )
        Path("whole/other.json").write_text(Path("whole/all.json").read_text())
        arguments = ["whole", "--annotations", "all.json"]
    assert planted(without_dogs, *arguments)["classes"]["dog"]["advice"] == {
        "cause": "missed",
        "step": "examples",
    }
    teach, *rest = map(shlex.split, first_commands())
    command(*teach[1:])
    (project,) = taken
    if given == "label file":  # it has no split, so the taught detector cannot be scored on it
        assert (len(project.answers.said.boxes), rest) == (60, [])
    else:
        assert (len(project.photo_set.names), len(project.answers.said.boxes)) == (7, 14)
        assert Path(rest[0][rest[0].index("--bank") + 1]).absolute() == project.folder / "bank.pt"
        assert DATA not in project.folder.parts


def test_confident_false_alarms_ask_for_noes_and_are_listed_as_missing_labels(planted, monkeypatch):
    monkeypatch.setattr(advice, "FEW_EXAMPLES", 1)
    figures = planted(with_look_alikes(0.95), DATA)
    assert figures["classes"]["dog"]["advice"] == {"cause": "background", "step": "noes"}
    assert len(figures["missing_labels"]) == figures["classes"]["dog"]["objects"]
    first = figures["missing_labels"][0]
    assert Path(DATA, first.pop("photo")).is_file()
    assert first == {"class": "dog", "score": 0.95, "box": [0, 0, 4, 4]}


@pytest.mark.slow
def test_the_command_to_train_runs(planted, taken, monkeypatch, tmp_path):
    monkeypatch.setattr(advice, "MANY_EXAMPLES", 1)
    assert planted(without_dogs, DATA)["classes"]["dog"]["advice"]["step"] == "train"
    quickly(monkeypatch, tmp_path)
    command(*shlex.split(*first_commands())[1:])
    planted(without_dogs, DATA, "--bank", f"{DATA}-trained.pt")
    teach, train, evaluate = first_commands()
    for printed in (teach, train):
        command(*shlex.split(printed)[1:])
    assert planted(as_labelled, evaluate)["F1"] == 100


def test_banks_are_compared_on_the_same_draws_of_the_photos(planted, owl_checkpoint, capsys):
    vocal.Detector([row[0] for row in scenes.CLASSES[:5]], checkpoint=owl_checkpoint).save("fewer.pt")

    def find(name, box, detector):
        return [(name, 0.9, box)] * (name in detector.names and box[0] % 3 > 0)

    banks = "--bank", "fewer.pt", "--bank", "names.pt", "--bank", "fewer.pt"
    figures = planted(find, DATA, *banks)
    first, better, same = figures["compared"]
    assert first["less_first"] is None and first["AP50"] == figures["AP50"] and first["milliseconds"] >= 0
    for key in ("AP50", "F1"):
        assert same["less_first"][key] == {"difference": 0, "low": 0, "high": 0}
        gain = better["less_first"][key]
        assert 0 < gain["low"] < gain["difference"] == pytest.approx(better[key] - first[key], abs=0.01)
        assert gain["difference"] < gain["high"]
    assert "names.pt" in capsys.readouterr().out


def test_the_page_starts_with_the_weakest_class_and_draws_loose_boxes_with_their_labels(planted, monkeypatch):
    box = json.loads(Path(DATA, "train/labels/boxes.json").read_text())["annotations"][0]["bbox"]
    doubts = [
        f"bench: the example 1.png {[*box[:2], box[0] + box[2], box[1] + box[3]]} looks odd",
        "and another",
    ]
    monkeypatch.setattr(vocal.Detector, "doubts", doubts)
    dog = planted(too_narrow, DATA, "--bank", "names.pt")["classes"]["dog"]
    assert (dog["AP50"], dog["AP"], dog["IoU"], dog["advice"]["cause"]) == (100, 20, 0.58, "loose")
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.goto(Path("evaluation/evaluation.html").absolute().as_uri())
        card = page.locator("#next")
        assert "weakest class is dog" in card.inner_text() and "median IoU of 0.58" in card.inner_text()
        assert card.locator("pre").bounding_box()["y"] < 700
        assert page.locator("tr.weakest th").inner_text() == "dog"
        assert page.locator("#doubts + div img").count() == 1 and page.get_by_text("and another").is_visible()
        card.get_by_role("link").click()
        section = page.locator(":target")
        assert re.search(
            rf"Loose box that counts as found: {dog['objects']} .* worst 6 are shown", section.inner_text()
        )
        assert section.locator("svg polyline").count() == 1 and section.locator("img").count() == 6
        assert page.evaluate("document.documentElement.scrollWidth") == 1280
        picture = Image.open(io.BytesIO(section.locator("img").first.screenshot())).convert("RGB")
    for colour in (LABEL, DETECTION):
        assert (np.abs(np.array(picture) - colour).max(2) < 70).sum() > 30
