"""In Chromium: replaced photos, doubted examples, other tabs, reloads and dropped connections."""

import threading

import pytest
from playwright.sync_api import expect

from tests.detectors.fewshot.test_library import LEFT, RIGHT
from tests.teach.pages import at_rest, becomes, drag, press, stored, with_suggestions
from tests.teaching import serving, until
from vocal.formats.photos import open_photo
from vocal.teach import edits
from vocal.teach.records import Class, Picture


def doubled(path):
    open_photo(path).resize((192, 144)).save(path)


def test_the_answers_about_a_replaced_photo_are_set_aside_until_they_are_mended(photos, owl_checkpoint, tabs):
    with serving(photos, owl_checkpoint) as api:
        with_suggestions(api)
        api.say(1, 1, LEFT), api("PUT", "photos/1/complete", {"complete": True})
    doubled(photos / "2.png")
    with serving(photos, owl_checkpoint) as api:
        page, before = tabs(api), [("red", LEFT, True), ("blue", RIGHT, True)]
        page.get_by_role("button", name="Mend").click()
        expect(page.locator("#aside")).to_contain_text("was 96 x 72 and is now 192 x 144")
        expect(page.locator("#boxes .aside")).to_have_count(1)
        expect(page.locator("#boxes .suggested").first).to_be_visible()
        expect(page.locator("#boxes .confirmed, #strip .complete")).to_have_count(0)
        expect(page.locator("#complete")).to_have_attribute("aria-pressed", "false")
        expect(page.locator("#classes li").first).to_contain_text("1 yes")

        page.get_by_role("button", name="Forget them").click()
        expect(page.locator("#problems")).to_be_hidden()
        assert stored(api) == before
        press(page, "z")
        page.get_by_role("button", name="Scale them to fit").click()
        becomes(api, [*before, ("red", (8, 32, 88, 112), True)])
        expect(page.locator("#strip .complete")).to_have_text("✓ 1")
        expect(page.locator("#aside")).to_be_hidden()
        expect(page.locator("#problems")).to_be_hidden()


def test_a_box_drawn_on_a_photo_that_was_just_replaced_is_refused(api, photos, tabs):
    api("POST", "classes", {"names": "red"})
    api.say(0, 1, LEFT), api.settled(estimated=True)
    page = tabs(api)
    at_rest(page)
    doubled(photos / "1.png")
    drag(page, *RIGHT)
    expect(page.locator("#toast")).to_contain_text("has just been replaced")
    expect(page.locator("#aside")).to_be_visible()
    expect(page.locator("#picture")).to_have_js_property("naturalWidth", 192)
    assert stored(api) == []


def test_examples_to_check_can_be_dismissed_for_good(photos, owl_checkpoint, tabs):
    def prepare(project):
        blue_as_red = Picture(str(photos / "6.png"), RIGHT)
        project.edit(edits.add_classes, [Class("red", pictures=(blue_as_red,)), Class("blue")])

    with serving(photos, owl_checkpoint, prepare=prepare) as api:
        for photo in range(5):
            api.say(photo, 1, LEFT), api.say(photo, 1 if photo == 4 else 2, RIGHT)
        doubts = api.settled()["doubts"]
        assert {doubt["box"] is None for doubt in doubts} == {True, False}
        page, boxes = tabs(api), stored(api)
        page.locator("#doubts summary").click()
        for left in reversed(range(len(doubts))):
            page.get_by_role("button", name="Dismiss").first.click()
            expect(page.locator("#doubts li")).to_have_count(left)
        press(page, "z")
        expect(page.locator("#doubts.stepped li")).to_be_visible()
        press(page, "Shift+Z")
        expect(page.locator("#doubts")).to_be_hidden()
    with serving(photos, owl_checkpoint) as api:
        assert api.settled()["doubts"] == [] and stored(api) == boxes
        doubted = next(doubt["box"] for doubt in doubts if doubt["box"])
        api("PATCH", f"boxes/{doubted}", {"box": [52, 16, 92, 55]})
        assert doubted in [doubt["box"] for doubt in api.settled()["doubts"]]


@pytest.mark.many_photos
def test_review_shows_a_long_name_whole(api, tabs):
    name = "hexagon socket countersunk head screw, " + "M" * 30
    api("POST", "classes", {"names": "red"}), api("PATCH", "classes/1", {"name": name})
    api.say(0, 1, LEFT), api.settled()
    page = tabs(api)
    press(page, "r")
    title = page.locator("#questions b").first
    expect(title).to_have_text(f"{name}?")
    assert title.evaluate(
        "b => b.scrollWidth <= b.clientWidth && b.offsetWidth < b.closest('li').clientWidth"
    )


def test_a_class_that_waits_for_its_rating_is_not_said_to_lack_answers(api, tabs, monkeypatch):
    api("POST", "classes", {"names": "red"})
    api.settled()
    step, go = api.session.background.step, threading.Event()
    monkeypatch.setattr(api.session.background, "step", lambda: go.is_set() and step())
    for shift in range(5):
        api.say(0, 1, (4 + shift, 16, 44, 56))
    rating = tabs(api).locator("#classes .rating")
    expect(rating).to_have_text("working out how good…")
    go.set()
    expect(rating).to_have_text("answer in more photos to tell how good")


def test_a_reload_keeps_the_photo_the_class_and_the_view(api, tabs):
    api("POST", "classes", {"names": "red, blue"})
    page = tabs(api)
    expect(page.locator("#classes li")).to_have_count(2)
    press(page, "ArrowRight", "2", "r")
    page.reload()
    expect(page.locator("#questions li").first).to_be_visible()
    expect(page.locator("#classes [aria-current=true] .name")).to_have_text("blue")
    press(page, "r")
    expect(page.locator("#photo-name")).to_contain_text("2 of")


@pytest.mark.parametrize("dropped", ["**/api/**", "**/api/photos/**"])
def test_pictures_come_back_after_a_dropped_connection(api, tabs, dropped):
    with_suggestions(api)
    page = tabs(api)
    for key, part, picture in (("ArrowRight", "/picture", "#picture"), ("r", "/crop", "#questions img")):
        page.route(
            dropped, lambda route: route.fallback() if "questions" in route.request.url else route.abort()
        )
        with page.expect_event("requestfailed", lambda sent, part=part: part in sent.url):
            press(page, key)
        page.unroute(dropped)
        expect(page.locator(picture).first).to_be_visible()
        until(
            lambda picture=picture: page.locator(picture).evaluate_all(
                "all => all.every(p => p.naturalWidth)"
            )
        )


def test_removing_a_class_recolours_no_other_and_another_tab_is_told_plainly(api, tabs):
    api("POST", "classes", {"names": "red, blue"})
    page = tabs(api)
    swatch = page.locator("#classes .swatch").last
    colour = swatch.evaluate("swatch => getComputedStyle(swatch).backgroundColor")
    page.get_by_role("button", name="Edit red").click()
    api("DELETE", "classes/1")
    expect(page.locator("#classes li")).to_have_count(1)
    expect(swatch).to_have_css("background-color", colour)
    page.get_by_role("button", name="Remove the class").click()
    expect(page.locator("#toast")).to_have_text("That class was removed, perhaps in another tab")


def test_an_export_without_a_confirmed_box_says_so(api, tabs):
    api("POST", "classes", {"names": "red"})
    api("PUT", "threshold", {"threshold": 0.02}), api("PUT", "photos/0/complete", {"complete": True})
    api.settled()
    page = tabs(api)
    page.get_by_role("button", name="Export").click()
    page.get_by_role("button", name="YOLO dataset").click()
    expect(page.locator("#exported .fault")).to_contain_text("nothing to train on")
    expect(page.locator("#exported")).not_to_contain_text("Saved")
