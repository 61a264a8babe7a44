"""In Chromium: what the page says of the detector is true, and says why it waits."""

import threading

import pytest
import torch
from playwright.sync_api import expect
from torchvision.ops import box_area

from tests import scenes
from tests.detectors.fewshot.test_library import LEFT, RIGHT, pair
from tests.teach.pages import press, with_suggestions
from tests.teaching import serving
from vocal.detectors.feature_cache import FeatureCache
from vocal.teach.labels import take_labels


def test_a_dataset_gets_no_precision_and_gives_a_trainer_nothing_until_it_is_complete(
    tmp_path, owl_checkpoint, tabs, monkeypatch
):
    monkeypatch.setattr("vocal.evaluation.held_out._MARGIN", 0.2)  # so that 25 photos are enough
    content = scenes.scenes(root := tmp_path / "set", range(1, 26), "{}.png")
    content["categories"] = content["categories"][:1]
    content["annotations"] = [row | {"category_id": 1} for row in content["annotations"]]
    scenes.write_json(root / "labels.json", content)
    with serving(root, owl_checkpoint, prepare=lambda project: take_labels(project, None)) as api:
        api("PUT", "threshold", {"threshold": 0})
        page = tabs(api)
        rating = page.locator("#classes .known")
        expect(rating).to_contain_text("no complete photo shows its mistakes")
        page.get_by_role("button", name="Export").click()
        page.get_by_role("button", name="YOLO dataset").click()
        expect(page.locator("#exported .fault")).to_contain_text("No photo is complete")
        press(page, "Escape")

        page.get_by_role("button", name="Mark them complete").click()
        expect(page.locator("#offer")).to_be_hidden()
        precision = api.settled(estimated=True)["classes"][0]["estimate"][0]["precision"]
        expect(rating).to_contain_text(f"{int(precision + 0.5)}% right")
        page.get_by_role("button", name="Export").click()
        for name in ("YOLO dataset", "For Roboflow"):
            page.get_by_role("button", name=name).click()
            expect(page.locator("#exported")).to_contain_text("20 photos to train on and 5 to validate on")
        for name in ("Label Studio", "CVAT"):
            page.get_by_role("button", name=f"For {name}").click()
            expect(page.locator("#exported code")).to_contain_text(name.lower().replace(" ", "-"))


@pytest.mark.many_photos
def test_review_asks_about_no_part_of_a_confirmed_object(api, tabs):
    with_suggestions(api)
    for photo in range(1, 16):
        api.say(photo, 1, LEFT)
    api.settled()
    page = tabs(api)
    press(page, "r")
    expect(page.locator("#questions li").first).to_be_visible()
    sources = page.locator("#questions img").evaluate_all("all => all.map(picture => picture.src)")
    shown = [[float(corner.strip("&")) for corner in source.split("box=")[1:]] for source in sources]

    def shares_within_the_object(boxes):
        boxes, (low, high) = torch.tensor(boxes), torch.tensor(LEFT).view(2, 2).repeat(1, 2)
        return box_area(boxes.clamp(low, high)) / box_area(boxes)

    assert (
        shares_within_the_object(shown + [q["box"] for q in api("GET", "questions?count=500")]).max() <= 0.5
    )
    found = api.session.trainer.detector.detect(
        api.session.project.photo_set.path("2.png"), 0.002, all_labels=True
    )
    assert shares_within_the_object([one.box for one in found]).max() > 0.8  # there was a part to ask about


def test_a_long_fit_shows_its_progress_and_reason_and_delays_no_dataset(
    photos, owl_checkpoint, tabs, monkeypatch
):
    for name in ("1.png", "2.png"):
        pair("red" if name == "1.png" else "blue", "green", (1200, 900)).save(photos / name)
    go, extract = threading.Event(), FeatureCache.__call__

    def slow(cache, pictures, plan):
        assert plan.tiles == 1 or go.wait(120)
        return extract(cache, pictures, plan)

    monkeypatch.setattr(FeatureCache, "__call__", slow)
    with serving(photos, owl_checkpoint) as api:
        api("POST", "classes", {"names": "red"}), api.settled()
        page = tabs(api)
        api("POST", "boxes", [{"photo": photo, "class": 1, "box": [4, 16, 20, 28]} for photo in (0, 1)])
        try:
            expect(page.locator("#status")).to_contain_text("from photo 1 of 2, in up to")
            expect(page.locator("#status")).to_contain_text("because a box is small")
            page.get_by_role("button", name="Export").click()
            page.get_by_role("button", name="Save the detector").click()
            expect(page.locator("#exported")).to_contain_text("once it is ready. Learning from photo 1")
            page.get_by_role("button", name="COCO dataset").click()
            expect(page.locator("#exported")).to_contain_text("Saved 2 confirmed and 0 suggested")
            assert api("GET", "state")["learning"]
        finally:
            go.set()
        expect(page.locator("#exported")).to_contain_text("vocal detect")


def test_a_name_that_cannot_be_read_is_marked_until_it_has_a_synonym_or_a_box(api, tabs):
    api("POST", "classes", {"names": "red, 螺母, 螺栓"})
    page = tabs(api)
    marked = page.locator("#classes li", has_text="cannot read this name").locator(".name")
    expect(marked).to_have_text(["螺母", "螺栓"])
    api("PATCH", "classes/2", {"synonyms": ["nut"]})
    expect(marked).to_have_text(["螺栓"])
    api.say(0, 3, RIGHT)
    expect(marked).to_have_count(0)
