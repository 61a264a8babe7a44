"""The server of `vocal teach`, on a stand-in OWL-ViT."""

import io
import json
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
import supervision as sv
from PIL import Image
from pycocotools.coco import COCO

import vocal
from tests.detectors.fewshot.test_library import LEFT, RIGHT, pair
from tests.teaching import Client, folder_of_pairs, serving, until
from vocal.bank.bank import Bank
from vocal.formats.examples import classes_shown
from vocal.teach import edits, export
from vocal.teach import examples as learned
from vocal.teach.head_trainer import HeadTrainer
from vocal.teach.project import Networks, Project
from vocal.teach.records import Box, Class
from vocal.teach.start import take_bank


@pytest.fixture
def photos(tmp_path):
    return folder_of_pairs(tmp_path / "photos")


@pytest.fixture
def api(photos, owl_checkpoint):
    with serving(photos, owl_checkpoint) as client:
        yield client


def snapshot(folder):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes())
        for path in [folder, *folder.rglob("*")]
    }


def teach_both(api, count=2):
    red, blue = api("POST", "classes", {"names": "red, blue"})["classes"]
    for photo in range(count):
        api.say(photo, red, LEFT)
        api.say(photo, blue, RIGHT)
    return red, blue


def rounded(rows):
    return [
        (name, pytest.approx(score, abs=2e-3), pytest.approx(list(box), abs=0.05))
        for name, score, box in rows
    ]


def test_the_page_shows_what_a_program_gets(api, photos, owl_checkpoint):
    def on_page(index):
        return [
            ({1: "red", 2: "blue"}[s["class"]], s["score"], s["box"]) for s in api.photo(index)["suggestions"]
        ]

    def by(detector):
        return rounded((d.name, d.score, d.box) for d in detector.detect(photos / "6.png", 0.02))

    red, _ = api("POST", "classes", {"names": "red, blue"})["classes"]
    detector = vocal.Detector("red, blue", checkpoint=owl_checkpoint)
    assert on_page(5) == by(detector)
    examples = {"red": [(photos / "1.png", LEFT)], "blue": [(photos / "1.png", RIGHT)]}
    api.say(0, 1, LEFT), api.say(0, 2, RIGHT), api.say(1, red, RIGHT, yes=False)
    api("PUT", "photos/0/complete", {"complete": True})
    detector.add(examples=examples, negatives={"red": [(photos / "2.png", RIGHT)]})
    detector.add(negatives=photos / "1.png")
    assert on_page(5) == by(detector) != []
    assert on_page(0) == []

    state = api.settled()
    asked = [(f"{q['photo'] + 1}.png", q["score"], q["box"]) for q in api("GET", "questions?count=4")]
    assert asked == rounded((photo.name, d.score, d.box) for photo, d in detector.questions(photos, 4))
    shown = [s for index in range(6) for s in api.photo(index)["suggestions"] if s["class"] == red]
    assert [state["classes"][0]["suggested"][step] for step in (2, 25, 60)] == [
        sum(s["score"] > threshold for s in shown) for threshold in (0.02, 0.25, 0.6)
    ]
    saved = vocal.Detector(bank=api("POST", "export/bank")["path"], checkpoint=owl_checkpoint)
    assert on_page(5) == by(saved)


def test_a_saved_bank_has_the_threshold_and_an_undo_brings_back_the_default(api):
    teach_both(api, 1)
    default = api.settled()["threshold"]
    for method, path, body, threshold in (
        ("PUT", "threshold", {"threshold": 0.9}, 0.9),
        ("POST", "history/undo", None, default),
    ):
        api(method, path, body)
        assert Bank.load(Path(api("POST", "export/bank")["path"])).threshold == threshold
        assert api("GET", "state")["threshold"] == threshold


def test_counting_lasts_until_the_last_photo_is_in_the_tally(api, monkeypatch):
    red, blue = teach_both(api)
    api.settled(estimated=True)
    tally, photos, seen = api.session.trainer.tally, [], threading.Event()
    put = tally.put

    def slow_put(photo, found):
        photos.append(photo)
        if len(photos) == 6:
            seen.wait(60)
        put(photo, found)

    monkeypatch.setattr(tally, "put", slow_put)
    api.say(2, red, LEFT)
    until(lambda: len(photos) == 6)
    state = api("GET", "state")
    seen.set()
    assert state["counting"] and api.settled()
    api("DELETE", f"classes/{red}"), api("DELETE", f"classes/{blue}")
    assert api.settled()["classes"] == []


def test_a_class_is_rated_only_once_there_are_enough_answers(api, photos, owl_checkpoint):
    red, blue = teach_both(api)
    assert api.settled(estimated=True)["classes"][0]["estimate"][25] == {
        "objects": 2,
        "recall": None,
        "precision": None,
    }
    for photo in range(2, 6):
        api.say(photo, red, LEFT), api.say(photo, blue, RIGHT)
    files = sorted(photos.iterdir())
    examples = {"red": [(file, LEFT) for file in files], "blue": [(file, RIGHT) for file in files]}
    expected = vocal.Detector("red, blue", examples=examples, checkpoint=owl_checkpoint).estimate(0.1)
    for entry in api.settled(estimated=True)["classes"]:
        figures = expected[entry["name"]]
        assert entry["estimate"][10] == {key: figures[key] for key in ("objects", "recall", "precision")}
    assert expected["red"]["objects"] == 6 and expected["red"]["recall"] is not None


def test_exports_tell_confirmed_from_suggested_and_leave_the_photos_alone(photos, owl_checkpoint, tmp_path):
    before = snapshot(photos)
    with serving(photos, owl_checkpoint) as api:
        teach_both(api)
        api("PUT", "threshold", {"threshold": 0.02})
        api.settled()
        told, _ = api("POST", "export/coco"), api("POST", "export/yolo")
        (own := tmp_path / "photos-taught/yolo/labels/1.txt").write_text(own.read_text() + "\n")
        assert "1.txt: edited since" in api.refusal("POST", "export/yolo")
    coco = COCO(tmp_path / "photos-taught/coco/annotations.json")
    confirmed = [a["bbox"] for a in coco.anns.values() if a["attributes"]["confirmed"]]
    assert confirmed == [[4, 16, 40, 40], [52, 16, 40, 40]] * 2
    assert (told["confirmed"], told["suggested"]) == (4, len(coco.anns) - 4) and told["suggested"]
    yolo = tmp_path / "photos-taught/yolo"
    for folder, count in (("labels", 4), ("suggested", told["suggested"])):
        loaded = sv.DetectionDataset.from_yolo(
            *(str(yolo / part) for part in ("images", folder, "data.yaml"))
        )
        assert sum(map(len, loaded.annotations.values())) == count
    for form in ("coco", "yolo"):  # a guess is no example, and a photo with only guesses is no negative
        classes, negatives = classes_shown(tmp_path / "photos-taught" / form)
        assert not negatives and {len(c.examples) for c in classes} <= {1, 2}
    assert snapshot(photos) == before


def test_photos_that_are_gone_damaged_or_replaced_are_reported_and_keep_their_answers(photos, owl_checkpoint):
    with serving(photos, owl_checkpoint) as api:
        teach_both(api, 4)
    originals = {path: path.read_bytes() for path in photos.iterdir()}
    (photos / "1.png").unlink()
    (photos / "2.png").write_bytes(b"no picture")
    pair("red", "blue", (200, 100)).save(photos / "3.png")
    with serving(photos, owl_checkpoint) as api:
        state = api.settled()
        problems = dict(state["problems"])
        assert [len(problems), state["classes"][0]["yes"]] == [3, 3]
        assert "not in the folder" in problems["1.png"] and "another size" in problems["3.png"]
        assert "cannot read" in api("GET", "photos/0")["fault"]
        assert len(api.session.trainer.fit.examples.given.classes[0].examples) == 1
        assert api("POST", "export/coco")["confirmed"] == 2
    for path, content in originals.items():
        path.write_bytes(content)
    with serving(photos, owl_checkpoint) as api:
        assert not api.settled()["problems"]
        assert len(api.session.trainer.fit.examples.given.classes[0].examples) == 4


def test_a_class_that_came_later_may_still_be_in_a_complete_photo(api):
    (red,) = api("POST", "classes", {"names": "red"})["classes"]
    api.say(0, red, LEFT)
    api("PUT", "photos/0/complete", {"complete": True})
    (blue,) = api("POST", "classes", {"names": "blue"})["classes"]
    api.say(1, blue, RIGHT)
    photo, given = api.photo(0), api.session.trainer.fit.examples.given
    assert not photo["complete"] and {s["class"] for s in photo["suggestions"]} == {blue}
    assert [len(given.negatives), *(len(c.negatives) for c in given.classes)] == [0, 1, 0]


def test_beyond_the_limit_it_learns_from_the_latest_photos_and_says_so(api, monkeypatch):
    monkeypatch.setattr(learned, "MAX_PHOTOS_LEARNED", 2)
    teach_both(api, 3)
    assert "2 photos answered last" in api.settled()["notices"][0]
    assert [one.photo.name for one in api.session.trainer.fit.examples.given.classes[0].examples] == [
        "2.png",
        "3.png",
    ]


def test_a_photo_whose_objects_pass_the_limit_of_examples_does_not_count_as_complete(api, monkeypatch):
    monkeypatch.setattr(learned, "PLENTY_OF_EXAMPLES", 2)
    (red,) = api("POST", "classes", {"names": "red"})["classes"]
    for photo in range(3):
        api.say(photo, red, LEFT)
        api("PUT", f"photos/{photo}/complete", {"complete": True})
    api.settled()
    assert [one.photo.name for one in api.session.trainer.fit.examples.given.negatives] == ["1.png", "2.png"]
    assert any("do not count as complete: 1" in notice for notice in api.session.trainer.fit.examples.notices)


def test_a_bank_is_a_start_that_can_be_renamed_and_extended(photos, owl_checkpoint, tmp_path):
    examples = {"red": [(photos / "1.png", LEFT)], "blue": [(photos / "1.png", RIGHT)]}
    (first := vocal.Detector(examples=examples, checkpoint=owl_checkpoint)).save(
        bank := tmp_path / "first.pt"
    )
    with serving(photos, owl_checkpoint, prepare=lambda project: take_bank(project, bank)) as api:
        scores = [s["score"] for s in api.photo(3)["suggestions"]]
        assert scores == pytest.approx([d.score for d in first.detect(photos / "4.png", 0.02)], abs=2e-3)
        api("DELETE", "classes/1"), api("PATCH", "classes/2", {"name": "azure"})
        api.say(0, api("POST", "classes", {"names": "crimson"})["classes"][0], LEFT)
    bank.unlink()
    with serving(photos, owl_checkpoint) as api:
        api.settled()
        grown = vocal.Detector(bank=api("POST", "export/bank")["path"], checkpoint=owl_checkpoint)
    assert grown.names == ["azure", "crimson"]


def test_a_bank_on_detr_is_a_start_too_though_it_learns_nothing_from_a_no(photos, checkpoint, tmp_path):
    vocal.Detector("red, blue", checkpoint=checkpoint).save(bank := tmp_path / "first.pt")
    with serving(photos, checkpoint, prepare=lambda project: take_bank(project, bank)) as api:
        before = api.photo(3)["suggestions"]
        api.say(0, 1, LEFT), api.say(1, 1, RIGHT, yes=False)
        assert "learns nothing from a no" in api.settled(estimated=True)["notices"][0]
        assert api.photo(3)["suggestions"] != before


def test_only_the_page_with_the_secret_gets_in(api, photos):
    root, secret = re.fullmatch(r"(http://127\.0\.0\.1:\d+)/([\w-]{32})/", api.address).groups()
    body = {"names": "intruder"}
    for path in ("/", "/api/state", f"/{secret[:-1]}/", f"/{secret}x/api/state", "/é/", f"/x/{secret}/"):
        assert Client(root).raw("GET", path).status_code == 403
    for headers in (
        {"Host": "photos.example"},
        {"Origin": "http://photos.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
    ):
        assert api.raw("POST", "api/classes", body, headers=headers).status_code == 403
    assert api.raw("POST", "api/classes", {"names": "x" * 10**6}).status_code == 413
    assert api.raw("POST", "api/classes", data=iter([json.dumps(body).encode()])).status_code == 411
    assert api("GET", "state")["classes"] == []
    for path in (
        "api/photos/6/picture",
        "api/photos/-1/picture",
        "api/photos/..%2F1.png/picture",
        "%2e%2e/routes.py",
    ):
        assert 400 <= api.raw("GET", path).status_code < 500
    assert "default-src 'self'" in Client(root).raw("GET", f"/{secret}").headers["content-security-policy"]
    assert Image.open(io.BytesIO(api.raw("GET", "api/photos/0/picture").content)).size == (96, 72)


def test_bad_answers_are_refused_with_their_cause(api):
    red, _ = api("POST", "classes", {"names": "red, blue"})["classes"]
    assert "no pixel" in api.refusal("POST", "boxes", [{"photo": 0, "class": red, "box": [200, 0, 300, 9]}])
    assert "finite" in api.refusal("POST", "boxes", [{"photo": 0, "class": red, "box": [0, 0, "nan", 9]}])
    assert "was removed" in api.refusal("POST", "boxes", [{"photo": 0, "class": 9, "box": LEFT}])
    assert "already" in api.refusal("PATCH", f"classes/{red}", {"name": " blue "})
    assert "needs a name" in api.refusal("PATCH", f"classes/{red}", {"name": " "})
    assert "100 characters" in api.refusal("POST", "classes", {"names": "x" * 101})
    assert api.refusal("POST", "classes", {"names": "half \ud83d"})
    assert "200 classes" in api.refusal("POST", "classes", {"names": ",".join(map(str, range(200)))})
    assert "nothing to redo" in api.refusal("POST", "history/redo")
    assert [c["name"] for c in api("GET", "state")["classes"]] == ["red", "blue"]


def test_a_kill_or_a_second_server_loses_no_acknowledged_answer(photos, owl_checkpoint):
    words = [sys.executable, "-c", "from vocal.cli import main; main()", "teach", photos, "--no-browser"]
    words += ["--classes", "red", "--checkpoint", owl_checkpoint]

    def started():
        process = subprocess.Popen(words, stdout=subprocess.PIPE, text=True)
        return process, Client(process.stdout.readline().split()[1])

    process, api = started()
    try:
        with ThreadPoolExecutor(4) as tabs:
            list(tabs.map(lambda i: Client(api.address).say(i % 6, 1, (i, 0, i + 40, 40)), range(20)))
        second = subprocess.run(words, capture_output=True, text=True, timeout=120)
        assert second.returncode == 1 and "open in another" in second.stderr
        process.kill(), process.wait()
        process, api = started()
        assert [(c["name"], c["yes"]) for c in api.settled()["classes"]] == [("red", 20)]
        process.send_signal(signal.SIGINT)
        assert "vocal detect" in process.communicate(timeout=120)[0] and process.returncode == 0
    finally:
        process.kill()
    assert vocal.Detector(
        bank=photos.with_name("photos-taught") / "bank.pt", checkpoint=owl_checkpoint
    ).names == ["red"]


def test_networks_that_do_not_load_are_reported_and_answers_still_count(photos, tmp_path):
    (broken := tmp_path / "broken.pt").write_text("no checkpoint")
    with serving(photos, broken) as api:
        assert "broken.pt: " in until(lambda: api("GET", "state")["error"])
        teach_both(api)
        assert len(api("GET", "photos/0")["boxes"]) == 2


def test_a_class_without_examples_learns_from_the_folders_other_photos(tmp_path, owl_checkpoint):
    with serving(folder := folder_of_pairs(tmp_path / "many", 9), owl_checkpoint) as api:
        api("POST", "classes", {"names": "mug, cup"})
        api.settled()
        learnt, plain = (
            vocal.Detector("mug, cup", unlabelled=photos, checkpoint=owl_checkpoint).detect(
                folder / "1.png", 0
            )
            for photos in (folder, None)
        )
        assert api.session.trainer.detector.detect(folder / "1.png", 0) == learnt != plain


def test_an_export_searches_few_photos_and_has_the_latest_suggestions_of_the_others(api, monkeypatch):
    def suggested():
        told = api("POST", "export/coco")
        coco = COCO(Path(told["path"], "annotations.json"))
        rows = [one for one in coco.anns.values() if "score" in one]
        return told["older"], {(coco.imgs[a["image_id"]]["file_name"], *a["bbox"], a["score"]) for a in rows}

    red, _ = teach_both(api)
    api("PUT", "threshold", {"threshold": 0.02}), api.settled(estimated=True)
    monkeypatch.setattr(export, "_MOST_SEARCHED", 0)
    older, before = suggested()
    assert not older and len(before) == sum(len(api.photo(index)["suggestions"]) for index in range(6))
    monkeypatch.setattr(api.session.background, "step", lambda: False)
    api.say(5, red, LEFT), api.photo(5)
    older, after = suggested()
    assert older == 6 and after < before and {row[0] for row in before - after} == {"images/6.png"}
    monkeypatch.setattr(export, "_MOST_SEARCHED", 6)
    older, renewed = suggested()
    assert not older and renewed - before


def test_earlier_answers_are_learned_in_few_fits_and_a_new_one_waits_for_one_photo(tmp_path, owl_checkpoint):
    photos = folder_of_pairs(tmp_path / "many", 12)
    with closing(Project(photos, None)) as project:
        project.edit(edits.add_classes, [Class("red")])
        boxes = [Box(f"{i}.png", (96, 72), 1, (4, 16, 44, 55.5), True) for i in range(1, 13)]
        project.edit(edits.add_boxes, boxes)
        trainer, learned_from = HeadTrainer(project, Networks(owl_checkpoint)), []
        counter = trainer._counter

        def answering(names):
            count = counter(names)

            def told(source, tiles):
                count(source, tiles)
                if source == photos / "5.png" and not project.answers.said.complete:
                    project.edit(edits.mark_complete, "12.png", (96, 72), True)

            return told

        trainer._counter = answering
        while trainer.step():
            learned_from.append(len(trainer.fit.examples.given.classes[0].examples))
    assert learned_from == [0, 2, 2, 5, 12] and not trainer.error  # the third was cut short
