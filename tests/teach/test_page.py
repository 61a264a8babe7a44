"""The page of `vocal teach` in Chromium, on a stand-in OWL-ViT."""

import pytest
from playwright.sync_api import expect

from tests.detectors.fewshot.test_library import LEFT, RIGHT, pair
from tests.teach.pages import at_rest, becomes, click, drag, on_screen, stored
from tests.teaching import serving, until
from vocal.bank.bank import Bank


def test_from_the_first_screen_to_an_exported_detector(api, tabs, photos):
    page = tabs(api)
    expect(page.get_by_text("What should VOCAL find?")).to_be_visible()
    page.keyboard.type("red, blue\n")
    expect(page.locator("#classes .name")).to_have_text(["red", "blue"])
    expect(page.locator("#welcome")).to_be_hidden()
    drag(page, *LEFT)
    becomes(api, [("red", LEFT, True)])
    page.locator("#classes .name").last.click()
    drag(page, *RIGHT[2:], *RIGHT[:2])
    becomes(api, [("red", LEFT, True), ("blue", RIGHT, True)])
    expect(page.locator("#classes")).to_contain_text("confirm 4 more")

    page.keyboard.press("ArrowRight")
    expect(page.locator("#photo-name")).to_have_text("2 of 6 · 2.png")
    scores = [one["score"] for one in api.photo(1)["suggestions"]]
    for threshold in (0.99, 0.02):
        page.locator("#threshold").fill(str(threshold))
        expect(page.locator("#boxes .suggested")).to_have_count(sum(score > threshold for score in scores))
    page.locator("#threshold").blur()
    for key in "syn":
        page.keyboard.press(key)
    until(lambda: [yes for *_, yes in stored(api)] == [True, True, True, False])
    page.keyboard.press("c")
    expect(page.locator("#boxes .suggested")).to_have_count(0)
    expect(page.locator("#strip .complete")).to_have_text("✓ 1")

    page.get_by_role("button", name="Export").click()
    page.get_by_role("button", name="Save the detector").click()
    expect(page.locator("#exported")).to_contain_text("vocal detect")
    assert Bank.load(api.session.project.folder / "bank.pt").threshold == 0.02
    page.get_by_role("button", name="YOLO dataset").click()
    expect(page.locator("#exported")).to_contain_text("Saved 3 confirmed")
    assert page.evaluate(
        "document.body.scrollWidth <= innerWidth && document.body.scrollHeight <= innerHeight"
    )


def test_a_box_is_moved_resized_relabelled_and_deleted_and_all_is_undone(api, tabs):
    page = tabs(api)
    drag(page, *LEFT)  # before any class has a name
    page.get_by_label("Class name").fill("red")
    page.keyboard.press("Enter")
    history = [[("red", LEFT, True)]]

    def then(*boxes):
        becomes(api, list(boxes))
        history.append(list(boxes))
        at_rest(page)

    becomes(api, history[0])
    at_rest(page)
    click(page, 44, 30)
    expect(page.locator("#chosen")).to_contain_text("Delete")
    api("POST", "classes", {"names": "blue"})
    expect(page.locator("#classes li")).to_have_count(2)
    drag(page, 20, 30, 30, 25)
    then(("red", (14, 11, 54, 51), True))
    page.mouse.move(*on_screen(page, 50, 40))
    page.mouse.wheel(0, -100)
    width = page.locator("#stage").bounding_box()["height"] * 96 / 72
    until(lambda: page.locator("#picture").bounding_box()["width"] > 1.2 * width)
    before = on_screen(page, 0, 0)
    drag(page, 60, 30, 70, 30, button="right")
    assert on_screen(page, 0, 0)[0] > before[0] + 50
    drag(page, 54, 51, 60, 45)
    then(("red", (14, 11, 60, 45), True))
    page.keyboard.press("2")
    then(("blue", (14, 11, 60, 45), True))
    page.locator("#chosen select").select_option(label="red")
    then(("red", (14, 11, 60, 45), True))
    page.keyboard.press("Delete")
    then()
    page.reload()
    expect(page.locator("#undo")).to_be_enabled()
    for earlier in history[-2::-1]:
        page.keyboard.press("Control+z")
        becomes(api, earlier)
    page.get_by_role("button", name="Redo").click()
    becomes(api, history[1])
    expect(page.locator("#boxes .confirmed")).to_have_count(1)


@pytest.mark.many_photos
def test_review_takes_keys_and_clicks_and_asks_nothing_twice(api, tabs):
    api("POST", "classes", {"names": "red, blue"})
    api.say(0, 1, LEFT), api.say(0, 2, RIGHT), api.settled()
    page = tabs(api)
    page.keyboard.press("r")
    cards = page.locator("#questions li")
    expect(cards).to_have_count(12)
    until(lambda: cards.first.locator("img").evaluate("picture => picture.naturalWidth"))
    first = set(page.locator("#questions img").evaluate_all("all => all.map(picture => picture.src)"))
    for key in "yn2":
        page.keyboard.press(key)
    cards.nth(3).get_by_role("button", name="No").click()
    cards.nth(0).get_by_role("button", name="No").click()  # a change of mind
    until(lambda: [yes for *_, yes in stored(api)[2:]] == [False, False, True, False])
    assert stored(api)[4][0] == "blue"
    for _ in range(8):
        page.keyboard.press("n")
    until(lambda: len(stored(api)) == 14)
    expect(page.locator("#questions li.answered")).to_have_count(0)
    expect(cards.first).to_be_visible()
    assert not first & set(
        page.locator("#questions img").evaluate_all("all => all.map(picture => picture.src)")
    )
    page.keyboard.press("o")
    expect(page.locator("#chosen")).to_contain_text("Yes")


def test_two_tabs_see_each_other_and_names_stay_text(photos, owl_checkpoint, tabs):
    markup = "<img src=x onerror=\"document.title='run'\">"
    pair("red", "blue").save(photos / f"0{markup}.png")
    (photos / "9.png").write_text("no picture")
    with serving(photos, owl_checkpoint) as api:
        one, other = tabs(api), tabs(api)
        one.get_by_label("Classes").fill(markup)
        one.get_by_role("button", name="Add").click()
        expect(other.locator("#classes .name")).to_have_text(markup)
        drag(other, *LEFT)
        expect(one.locator("#labels .confirmed")).to_have_text(markup)
        expect(one.locator("#photo-name")).to_contain_text(markup)
        assert one.title() == other.title() == "photos · VOCAL"

        for page, label, text in ((one, "Name", "square"), (other, "Synonyms", "box, tile")):
            page.locator("#classes .edit").click()
            page.locator("#edit-class").get_by_label(label).fill(text)
        for page in (one, other):
            page.get_by_role("button", name="Save", exact=True).click()
            expect(page.locator("#edit-class")).to_be_hidden()
        (entry,) = api("GET", "state")["classes"]
        assert (entry["name"], entry["synonyms"]) == ("square", ["box", "tile"])

        one.locator("#classes .edit").click()
        one.get_by_role("button", name="Remove the class").click()
        expect(other.locator("#boxes .confirmed")).to_have_count(0)
        other.keyboard.press("z")
        becomes(api, [("square", LEFT, True)])
        expect(one.locator("#problems")).to_contain_text("9.png: cannot read")
        one.locator("#strip button").last.click()
        expect(one.locator("#stage-note")).to_contain_text("9.png: cannot read")
    expect(other.locator("#banner")).to_contain_text("The server has stopped")
    drag(other, *RIGHT)
    expect(other.locator("#toast")).to_contain_text("Not saved")
    expect(other.locator("#boxes .confirmed")).to_have_count(1)


def test_labels_in_a_crowd_never_cover_each_other(api, tabs):
    api("POST", "classes", {"names": "a class with a long name, b"})
    boxes = [
        {"photo": 0, "class": 1 + i % 2, "box": [i % 10 * 8, i // 10 * 6, i % 10 * 8 + 12, i // 10 * 6 + 12]}
        for i in range(100)
    ]
    api("POST", "boxes", boxes)
    page = tabs(api)
    expect(page.locator("#boxes .confirmed")).to_have_count(100)
    labels = page.locator("#labels span").evaluate_all(
        "all => all.map(label => label.getBoundingClientRect().toJSON())"
    )
    assert len(labels) > 10
    for index, a in enumerate(labels):
        for b in labels[:index]:
            assert (
                a["right"] <= b["left"]
                or b["right"] <= a["left"]
                or a["bottom"] <= b["top"]
                or b["bottom"] <= a["top"]
            )
