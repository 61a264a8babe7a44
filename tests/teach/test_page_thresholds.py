"""In Chromium: each class's threshold, its rating, and what would help it most."""

import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

import vocal
from tests.detectors.fewshot.test_library import LEFT
from tests.teach.pages import all_sent, press, with_suggestions
from tests.teaching import serving, until
from vocal.evaluation.held_out import Trial, _judge
from vocal.formats.answered import Answered
from vocal.formats.detections import Detection
from vocal.teach.labels import take_labels
from vocal.teach.rating import Rating, next_step
from vocal.teach.start import take_bank


def planted(hits, strays, photos=12, complete=True):
    """The estimates of a class with two objects a photo, which it finds at the scores `hits`."""
    boxes, trial = [(100.0 * i, 0.0, 100.0 * i + 50, 50.0) for i in range(9)], Trial()
    scored = [*zip(hits, boxes, strict=False), *zip(strays, boxes[2:], strict=False)]
    found = [Detection("red", score, box) for score, box in sorted(scored, reverse=True)]
    for _ in range(photos):
        _judge(found, Answered([("red", box) for box in boxes[:2]], complete=complete), {"red": trial})
    return [trial.at(step / 100) for step in range(100)]


@pytest.mark.parametrize(
    ("estimates", "boxes", "words", "action"),
    [
        (planted([0.9, 0.8], []), 24, "nothing", None),
        (planted([0.9, 0.8], [0.4, 0.3]), 24, "threshold 0.43, F1 +33", "threshold"),
        (planted([0.9, 0.2], []), 24, "threshold 0.16, F1 +33", "threshold"),
        (planted([0.9], []), 24, "like the missed ones", None),
        (planted([0.9], []), 60, "train", "train"),
        (planted([0.6, 0.6], [0.9, 0.9]), 24, "say no to the look-alikes", "review"),
        (planted([0.9, 0.8], [0.9], complete=False), 24, "mark more photos complete", None),
        (planted([0.9, 0.8], [], photos=1), 2, "confirm 3 more", "review"),
    ],
)
def test_the_next_step_follows_from_the_errors(estimates, boxes, words, action):
    step = next_step(Rating(estimates, 12), 0.25, boxes, False)
    assert words in step.text and step.action == action


def test_a_class_shows_a_range_and_its_next_step_which_one_click_takes(api, tabs, monkeypatch):
    """The held-out scores are planted."""
    steps = planted([0.9, 0.8], [0.4, 0.3], photos=6)
    monkeypatch.setattr(vocal.Detector, "estimates", lambda *_: [{"red": one, "blue": one} for one in steps])
    api("POST", "classes", {"names": "red, blue"}), api("PUT", "threshold", {"threshold": 0.25})
    for photo in range(6):
        api.say(photo, 1, LEFT), api("PUT", f"photos/{photo}/complete", {"complete": True})
    red, blue = map(tabs(api).locator("#classes li").nth, (0, 1))
    expect(red.locator(".rating")).to_have_text(
        "finds 100% of 12 · 31\u201369% right"
    )  # Wilson's, for 12 of 24
    expect(blue.locator(".advice")).to_contain_text("drag a box around one")
    red.get_by_role("button", name="Use", exact=True).click()
    expect(red.locator(".rating")).to_have_text("finds 100% of 12 · 76\u2013100% right")
    expect(red.locator(".advice")).to_contain_text("nothing")
    answers = api.session.project.answers
    assert 0.4 < answers.thresholds[1] < 0.8 and (answers.threshold, list(answers.thresholds)) == (0.25, [1])


def test_a_class_has_its_own_threshold_on_the_page_in_the_bank_and_in_exports(
    photos, owl_checkpoint, tabs, tmp_path
):
    with serving(photos, owl_checkpoint) as api:
        with_suggestions(api)
        page, bank = tabs(api), api.session.project.folder / "bank.pt"
        press(page, "ArrowRight", "2")
        shown = api.photo(1)["suggestions"]
        reds = sum(one["class"] == 1 for one in shown)
        expect(page.locator("#boxes .suggested")).to_have_count(len(shown))
        assert 0 < reds < len(shown)
        page.get_by_label("Only for “blue”").check()
        page.locator("#threshold").fill("0.99")
        expect(page.locator("#boxes .suggested")).to_have_count(reds)
        expect(page.locator("#classes .counts").last).to_contain_text("0 suggested above 0.99")
        press(page, "1")
        expect(page.locator("#threshold-value")).to_have_text("0.02")
        press(page, "z")
        expect(page.get_by_label("Only for “blue”")).to_be_checked()
        expect(page.locator("#boxes .suggested")).to_have_count(len(shown))
        press(page, "Shift+Z")
        all_sent(page)

        until(lambda: bank.exists() and vocal.Detector.thresholds_in(bank) == {"blue": 0.99})  # by itself
        found = vocal.Detector(bank=bank, checkpoint=owl_checkpoint).detect(photos / "2.png")
        assert found.counts() == {"red": reds, "blue": 0}
        export = Path(api("POST", "export/coco")["path"])
    content = json.loads((export / "annotations.json").read_text())
    names = {row["id"]: row["name"] for row in content["categories"]}
    assert {names[row["category_id"]] for row in content["annotations"] if "score" in row} == {"red"}

    for take, start in ((take_labels, export), (take_bank, bank)):
        folder, prepare = tmp_path / take.__name__, lambda project, t=take, s=start: t(project, s)
        with serving(photos, owl_checkpoint, folder, prepare) as api:
            page = tabs(api)
            expect(page.locator("#threshold-value")).to_have_text("0.02")
            press(page, "2")
            expect(page.locator("#threshold-value")).to_have_text("0.99")
            page.get_by_label("Only for “blue”").uncheck()
            expect(page.locator("#threshold-value")).to_have_text("0.02")
            assert vocal.Detector.thresholds_in(api("POST", "export/bank")["path"]) == {}
