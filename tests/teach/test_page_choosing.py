"""In Chromium: a key or a drag changes only a box that the user chose."""

import pytest
from playwright.sync_api import expect

from tests.detectors.fewshot.test_library import LEFT, RIGHT
from tests.teach.pages import (
    all_sent,
    at_rest,
    becomes,
    click,
    drag,
    on_screen,
    press,
    stored,
    with_suggestions,
)


def test_keys_after_drawing_leave_the_new_box_alone(api, tabs):
    api("POST", "classes", {"names": "red, blue"})
    page = tabs(api)
    drag(page, *LEFT)
    all_sent(page), at_rest(page)
    press(page, "2", "Delete", "Backspace", "n", "1", "2")
    drag(page, *RIGHT)
    becomes(api, [("red", LEFT, True), ("blue", RIGHT, True)])


def test_a_drag_beside_or_inside_a_box_draws_another(api, tabs):
    api("POST", "classes", {"names": "red"})
    page = tabs(api)
    four_pixels = 4 / (on_screen(page, 1, 0)[0] - on_screen(page, 0, 0)[0])
    boxes = [LEFT, (10, 20, 30, 40), (30 + four_pixels, 22, 40, 38), (44 + four_pixels, 20, 60, 50)]
    for box in boxes:
        if box is boxes[-1]:  # even beside one that is chosen
            click(page, 44, 50)
            expect(page.locator("#boxes .handle")).to_have_count(4)
        drag(page, *box)
        all_sent(page), at_rest(page)
    assert stored(api) == [("red", tuple(map(round, box)), True) for box in boxes]


def test_the_suggestion_that_comes_up_by_itself_takes_only_a_yes_or_a_no(api, tabs):
    with_suggestions(api)
    page = tabs(api)
    for count, keys in enumerate((["2"], ["Delete"], []), start=3):
        press(page, "ArrowRight")
        expect(page.locator("#photo-name")).to_contain_text(f"{count - 1} of")
        at_rest(page)
        press(page, "s", "y")
        expect(page.locator("#boxes .suggested.selected")).to_have_count(1)
        press(page, *keys)
        all_sent(page)
        assert len(stored(api)) == count
    at_rest(page)
    offered = page.locator("#boxes .selected .edge").bounding_box()
    x, y = offered["x"] + offered["width"] / 2, offered["y"] + offered["height"] / 2
    page.mouse.move(x, y), page.mouse.down(), page.mouse.move(x + 15, y + 15, steps=2), page.mouse.up()
    all_sent(page)
    name, (x1, _, x2, _), _ = stored(api)[5]
    assert name == "blue" and x2 - x1 <= 3  # a new box, of the class that `2` set

    at_rest(page)
    press(page, "s", "2")  # one that the user chose does take a class
    all_sent(page)
    assert stored(api)[6][::2] == ("blue", True)


def test_keys_in_the_middle_of_a_drag_answer_nothing(api, tabs):
    api("POST", "classes", {"names": "red, blue"})
    api.say(0, 1, LEFT)
    page = tabs(api)
    click(page, 44, 30)
    page.mouse.move(*on_screen(page, 20, 30))
    page.mouse.down(), page.mouse.move(*on_screen(page, 30, 30), steps=2)
    press(page, "n", "2", "Delete", "z")
    page.mouse.up()
    becomes(api, [("red", (14, 16, 54, 56), True)])


def test_a_suggestion_that_a_key_selects_comes_into_sight(api, tabs):
    with_suggestions(api)
    page = tabs(api)
    press(page, "ArrowRight")
    expect(page.locator("#boxes .suggested").first).to_be_visible()
    at_rest(page)
    press(page, *"+" * 9)
    for _ in range(4):
        press(page, "s")
        expect(page.locator("#boxes .selected .edge")).to_be_in_viewport()


@pytest.mark.many_photos
def test_one_key_too_many_in_review_leaves_the_last_answer_alone(api, tabs):
    with_suggestions(api)
    page = tabs(api)
    press(page, "r")
    expect(page.locator("#questions li")).to_have_count(12)
    waiting = []
    page.route("**/api/boxes", lambda route: waiting.append(route), times=1)
    press(page, *"n" * 12, "y")
    expect(page.locator("#review-note")).to_contain_text("Choosing")
    waiting[0].continue_()
    all_sent(page)
    assert [yes for *_, yes in stored(api)[2:]] == [False] * 12
