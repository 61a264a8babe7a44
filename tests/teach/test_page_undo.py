"""In Chromium: undo takes back the last change, and shows it."""

import pytest
from playwright.sync_api import expect

from tests.detectors.fewshot.test_library import LEFT, RIGHT
from tests.teach.pages import all_sent, at_rest, becomes, press, stored, with_suggestions


@pytest.fixture
def review(api, tabs):
    with_suggestions(api)
    page = tabs(api)
    press(page, "r")
    expect(page.locator("#questions li")).to_have_count(12)
    return page


def pressed(card):
    return card.locator("[aria-pressed=true]")


def corners_on(card):
    _, *corners = card.locator("img").get_attribute("src").split("box=")
    return pytest.approx([float(corner.strip("&")) for corner in corners], abs=0.01)


@pytest.mark.many_photos
def test_a_card_shows_what_is_stored_after_each_undo_and_redo(api, review):
    card = review.locator("#questions li").first
    press(review, "y", "ArrowLeft", "n", "z")
    expect(review.locator("#toast")).to_contain_text("Undone")
    expect(pressed(card)).to_have_text("Yes")
    ((_, box, yes),) = stored(api)[2:]
    assert yes
    for keys, shown in ((["z"], []), (["Shift+Z"], ["Yes"]), (["Shift+Z"], ["No"]), (["z"], ["Yes"])):
        press(review, *keys)
        expect(pressed(card)).to_have_text(shown)
    for key, name in (("1", "red"), ("2", "blue"), ("1", "red"), ("y", "red"), ("2", "blue"), ("y", "blue")):
        press(review, key, "ArrowLeft")
        expect(card.locator("b")).to_have_text(name)
        all_sent(review)
        assert stored(api)[2:] == [(name, box, True)]


@pytest.mark.parametrize("patient", [True, False])
@pytest.mark.many_photos
def test_undo_after_the_last_card_returns_to_it(api, review, patient):
    cards = review.locator("#questions li")
    crop = corners_on(cards.last)
    press(review, *"n" * 12)
    if patient:
        expect(review.locator("#questions li:not(.answered)")).to_have_count(12)
        press(review, "z")
        expect(review.locator("#questions li.answered")).to_have_count(11)
        expect(cards.last).to_have_attribute("aria-current", "true")
        press(review, "y")
    else:
        press(review, "z", "y")
    expect(review.locator("#classes")).to_contain_text("2 yes")
    *noes, last = list(api.session.project.answers.said.boxes.values())[2:]
    assert [box.yes for box in noes] == [False] * 11 and last.yes
    assert last.box == crop


@pytest.mark.many_photos
def test_undo_in_review_of_an_answer_without_a_card_opens_its_photo(api, review):
    api.say(3, 1, LEFT)
    press(review, "z")
    expect(review.locator("#photo-name")).to_have_text("4 of 16 · 4.png")
    expect(review.locator("#boxes .stepped")).to_be_visible()


def test_undo_shows_each_kind_of_change(api, tabs):
    api("POST", "classes", {"names": "red"})
    api("DELETE", f"boxes/{api.say(1, 1, (1, 1, 9, 9))[0]}")
    api.say(2, 1, RIGHT)
    api("PUT", "photos/3/complete", {"complete": True})
    api("PATCH", "classes/1", {"name": "rose"})
    page = tabs(api)
    page.locator("#threshold").fill("0.6")
    page.locator("#strip button").last.click()
    for marked, photo in (
        ("#slider.stepped", 6),
        ("#classes .stepped", 6),
        ("#complete.stepped", 4),
        ("#boxes .stepped", 3),
        ("#boxes .stepped", 2),
    ):
        press(page, "z")
        expect(page.locator("#photo-name")).to_contain_text(f"{photo} of")
        expect(page.locator(marked)).to_be_in_viewport()
        expect(page.locator(".stepped")).to_have_count(1)
    assert api.session.project.answers.threshold is None
    expect(page.locator("#threshold")).to_have_value(str(api("GET", "state")["threshold"]))
    at_rest(page)
    press(page, "n", "Delete", *"+" * 9)  # what an undo shows is not chosen
    expect(page.locator(".stepped")).to_have_count(0)
    all_sent(page)
    assert stored(api) == [("red", (1, 1, 9, 9), True)]
    press(page, "z")  # of a box that the zoom has put out of sight
    expect(page.locator("#boxes .stepped")).to_be_in_viewport()
    expect(page.locator("#toast")).to_have_text("Undone: yes to red, in 2.png")
    becomes(api, [])


def test_no_step_of_an_arrow_key_on_the_threshold_is_lost(api, tabs):
    api("PUT", "threshold", {"threshold": 0.2})
    page, answers = tabs(api), api.session.project.answers
    page.locator("#threshold").focus()
    for step in range(30):  # held, while news come from the server
        page.keyboard.down("ArrowRight")
        if step % 10 == 0:
            api("POST", "classes", {"names": f"class {step}"})
            expect(page.locator("#classes")).to_contain_text(f"class {step}")
    page.keyboard.up("ArrowRight")
    all_sent(page)
    assert answers.threshold == 0.5
    press(page, "z")
    expect(page.locator("#threshold-value")).to_have_text("0.20")
    press(page, *["ArrowRight"] * 20)
    all_sent(page)
    assert answers.threshold == 0.4
    expect(page.locator("#threshold-value")).to_have_text("0.40")
