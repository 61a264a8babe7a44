"""Acting on the page of `vocal teach`, and seeing what that stores."""

from playwright.sync_api import expect

from tests.detectors.fewshot.test_library import LEFT, RIGHT
from tests.teaching import until


def on_screen(page, x, y):
    expect(page.locator("#picture")).to_be_visible()
    shown = page.locator("#picture").bounding_box()
    return shown["x"] + x * shown["width"] / 96, shown["y"] + y * shown["height"] / 72


def drag(page, x1, y1, x2, y2, button="left"):
    start, end = on_screen(page, x1, y1), on_screen(page, x2, y2)
    page.mouse.move(*start)
    page.mouse.down(button=button)
    page.mouse.move(*end, steps=3)
    page.mouse.up(button=button)


def stored(api):
    said = api.session.project.answers.said
    return [(said.classes[b.class_id].name, tuple(map(round, b.box)), b.yes) for b in said.boxes.values()]


def becomes(api, boxes):
    until(lambda: stored(api) == boxes, 30)


def at_rest(page):
    expect(page.locator("#stage")).to_have_attribute("aria-busy", "false")


def click(page, x, y):
    page.mouse.click(*on_screen(page, x, y))


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def all_sent(page):
    """Waits until the server has replied to all that the page has written."""
    page.evaluate("import('./server.js').then((server) => server.written()).then(() => null)")


def with_suggestions(api):
    """Red and blue with a box each in the first photo, and a threshold at which the others have many."""
    api("POST", "classes", {"names": "red, blue"})
    api("PUT", "threshold", {"threshold": 0.02})
    api.say(0, 1, LEFT), api.say(0, 2, RIGHT), api.settled()
