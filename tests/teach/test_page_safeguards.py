"""In Chromium: no step loses or spoils an answer in silence."""

import re
import threading
from contextlib import closing
from functools import partial

import pytest
from playwright.sync_api import expect

from tests import scenes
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
from tests.teaching import Client, serving, until
from vocal.bank.bank import Bank
from vocal.teach import head_trainer, serve
from vocal.teach.labels import take_labels
from vocal.teach.project import Networks, Project
from vocal.teach.session import Session
from vocal.training.page import TRAINER


def add(page, names):
    page.get_by_label("Classes").fill(names)
    press(page, "Enter")


def for_a_trainer(api):
    told = api("POST", "export/yolo")["training"]
    return told["train"] + told["val"]


def test_a_datasets_marks_name_the_classes_that_they_cover_and_offer_all(tmp_path, owl_checkpoint, tabs):
    scenes.labelled(root := tmp_path / "set", "coco", {"train": [1, 2, 3]})
    with serving(root, owl_checkpoint, prepare=lambda project: take_labels(project, None)) as api:
        page = tabs(api)
        first = api("GET", "state")["classes"][0]["name"]
        add(page, "rivet")
        expect(page.locator("#offer")).to_contain_text(re.compile(f"cover “{first}”.*, but not “rivet”"))
        page.get_by_role("button", name="Only for the dataset's classes").click()
        expect(page.locator("#outdated")).to_contain_text("3 photos are complete but for “rivet”")
        press(page, "z")
        page.get_by_role("button", name="Mark them complete for all classes").click()
        expect(page.locator("#strip .complete")).to_have_count(3)
        expect(page.locator(".question:visible")).to_have_count(0)
        assert for_a_trainer(api) == 3


def test_complete_photos_are_marked_again_with_one_click_after_a_new_class(api, tabs):
    api("POST", "classes", {"names": "red"})
    for photo in (0, 1):
        api.say(photo, 1, LEFT), api("PUT", f"photos/{photo}/complete", {"complete": True})
    page = tabs(api)
    add(page, "green")
    expect(page.locator("#outdated")).to_contain_text("2 photos are complete but for “green”")
    expect(page.locator("#strip .outdated")).to_have_count(2)
    page.get_by_role("button", name="Mark them complete again").click()
    expect(page.locator("#strip .complete")).to_have_count(2)
    expect(page.locator("#outdated")).to_be_hidden()
    assert for_a_trainer(api) == 2


def test_a_complete_photo_opens_again_when_it_loses_a_box(api, tabs):
    api("POST", "classes", {"names": "red, blue"})
    api.say(0, 1, LEFT), api("PUT", "photos/0/complete", {"complete": True})
    page = tabs(api)
    for key in ("Delete", "n", "2"):
        expect(page.locator("#boxes .confirmed")).to_have_count(1)
        expect(page.locator("#complete")).to_have_attribute("aria-pressed", "true")
        click(page, 44, 30)
        press(page, key)
        all_sent(page)
        assert api.session.project.answers.said.is_complete("1.png") == (
            key == "2"
        )  # that box is still there
        if key != "2":
            expect(page.locator("#toast")).to_contain_text("no longer complete")
            expect(page.locator("#complete")).to_have_attribute("aria-pressed", "false")
        press(page, "z")  # one step for both
        becomes(api, [("red", LEFT, True)])


def test_a_click_that_slips_chooses_the_box_and_stores_nothing(api, tabs):
    api("POST", "classes", {"names": "red"})
    api("PUT", "threshold", {"threshold": 0.99}), api.say(0, 1, LEFT)
    page = tabs(api)

    def slip(x, y, across, down):
        x, y = on_screen(page, x, y)
        page.mouse.move(x, y), page.mouse.down(), page.mouse.move(x + across, y + down, steps=3)
        page.mouse.up()

    expect(page.locator("#boxes .confirmed")).to_have_count(1)
    for across, down in ((5, 5), (-9, 8), (14, 1)):
        press(page, "Escape")
        slip(20, 30, across, down)
        expect(page.locator("#boxes .confirmed.selected .handle")).to_have_count(4)
    slip(20, 30, 5, 5)  # it is chosen by now, and does not move
    slip(70, 5, 7, 7)
    expect(page.locator("#toast")).to_contain_text("too small for a box")
    all_sent(page)
    assert api("GET", "state")["undo"] == "yes to red" and stored(api) == [("red", LEFT, True)]


@pytest.mark.many_photos
def test_cards_show_what_is_stored_whatever_changes_it(api, tabs):
    with_suggestions(api)
    page = tabs(api)
    press(page, "r")
    cards, answered = page.locator("#questions li"), page.locator("#questions li.answered")
    expect(cards).to_have_count(12)
    photos_shown = partial(page.locator("#questions img").evaluate_all, "all => all.map(one => one.alt)")
    before = photos_shown()

    press(page, "y")
    all_sent(page)
    for step, count in (("undo", 0), ("redo", 1)):  # as another tab does
        api("POST", f"history/{step}")
        expect(answered).to_have_count(count)

    press(page, "ArrowRight", "o")
    expect(page.locator("#chosen")).to_contain_text("Yes")
    at_rest(page)
    press(page, "n", "r")
    expect(cards.nth(2)).to_have_attribute("aria-current", "true")
    expect(cards.nth(2).locator("[aria-pressed=true]")).to_have_text("No")
    assert photos_shown() == before

    gone = cards.first.locator("b").inner_text()
    page.get_by_role("button", name=f"Edit {gone}").click()
    page.get_by_role("button", name="Remove the class").click()
    expect(page.locator("#classes li")).to_have_count(1)
    expect(cards.filter(has_text=re.compile(f"{gone}|removed"))).to_have_count(0)
    expect(page.locator("#questions li[aria-current=true]:not(.answered)")).to_have_count(1)
    count = len(stored(api))
    press(page, "y")
    until(lambda: len(stored(api)) == count + 1)


def test_a_name_like_another_is_asked_about(api, tabs):
    api("POST", "classes", {"names": "no entry, stop"})
    page, question = tabs(api), "#alike"
    names = page.locator("#classes .name")
    add(page, "No Entry, no_entry, yield, Yields")
    expect(page.locator("#alike li")).to_have_text(
        [
            "“No Entry” looks like “no entry”.",
            "“no_entry” looks like “no entry”.",
            "“Yields” looks like “yield”.",
        ]
    )
    press(page, "Escape")
    expect(page.locator(question)).to_be_hidden()
    assert len(api("GET", "state")["classes"]) == 2
    page.get_by_role("button", name="Add").first.click()
    page.get_by_role("button", name="Yes, use the one").click()
    expect(names).to_have_text(["no entry", "stop", "yield"])

    page.get_by_role("button", name="Edit yield").click()
    page.locator("#edit-class").get_by_label("Name").fill("STOP")
    press(page, "Enter")
    page.get_by_role("button", name="No, keep them apart").click()
    expect(names).to_have_text(["no entry", "stop", "STOP"])
    expect(page.locator("#edit-class")).to_be_hidden()


def test_undo_names_each_kind_of_change_to_a_box(api, tabs):
    api("POST", "classes", {"names": "red, blue"})
    api.say(0, 1, LEFT)
    for edit in ({"box": [5.13, 17, 45.13, 57]}, {"box": [5, 17, 50, 57]}, {"yes": False}, {"class": 2}):
        api("PATCH", "boxes/1", edit)
    page = tabs(api)
    for what in (
        "relabel a box of red as blue",
        "change a yes to a no for red",
        "resize a box",
        "move a box",
    ):
        press(page, "z")
        expect(page.locator("#toast")).to_contain_text(f"Undone: {what}")


def test_no_box_gets_a_negative_width_when_the_view_changes(api, tabs):
    """`tabs` fails on the console's complaint."""
    with_suggestions(api)
    page = tabs(api)
    expect(page.locator("#boxes .confirmed")).to_have_count(2)
    before = page.locator("#boxes .confirmed").first.bounding_box()
    press(page, "r", "r")
    until(lambda: page.locator("#boxes .confirmed").first.bounding_box() == before)


def test_a_tab_from_before_a_restart_is_told_in_words(api, browser):
    earlier = re.sub(r"/[\w-]{32}/$", f"/{'a' * 32}/", api.address)
    with browser.new_page() as page:
        assert page.goto(earlier).status == 403
        expect(page.get_by_role("heading")).to_have_text("This address does not open the page")
        expect(page.locator("body")).to_contain_text("it changes with each start")


def test_a_stop_while_the_detector_loads_says_how_to_renew_the_bank(
    photos, owl_checkpoint, tabs, monkeypatch, capsys
):
    with serving(photos, owl_checkpoint) as api:
        api("POST", "classes", {"names": "red"}), api("POST", "export/bank")
    bank, loaded, servers = photos.with_name("photos-taught") / "bank.pt", threading.Event(), []
    make_server = serve.server_for

    def loading(*_):
        loaded.wait(120)
        raise RuntimeError("stopped")

    def stopped_after(act):
        with serve.listening(0) as listener, closing(Project(photos, None)) as project:
            loaded.clear(), servers.clear()
            session = Session(project, Networks(owl_checkpoint), TRAINER)
            (thread := threading.Thread(target=serve.serve, args=[session, listener, False])).start()
            ((server, address),) = until(lambda: servers)
            try:
                act(tabs(Client(address)))
            finally:
                server.should_exit = True  # as Ctrl+C sets it
                loaded.set(), thread.join()
        return capsys.readouterr().err

    with monkeypatch.context() as patch:
        patch.setattr(head_trainer, "HeadTrainer", loading)
        patch.setattr(serve, "server_for", lambda *given: servers.append(made := make_server(*given)) or made)
        assert "bank.pt" not in stopped_after(lambda page: None)
        said = stopped_after(lambda page: (drag(page, *RIGHT), all_sent(page)))
        assert f"{bank} is not up to date" in said and "Save the detector" in said
        assert "is not up to date" in stopped_after(lambda page: None)
    with serving(photos, owl_checkpoint) as api:
        api.settled(), api("POST", "export/bank")
        assert not api.session.project.bank_is_behind and len(Bank.load(bank).examples["red"]) == 1
