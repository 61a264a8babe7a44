import re

import pytest
from playwright.sync_api import expect

from tests.teaching import chromium, folder_of_pairs, serving
from vocal.detectors.fewshot import model
from vocal.detectors.fewshot.settings import CropSettings, Settings

_FAULT = re.compile("Content Security|<rect>")
expect.set_options(timeout=60_000)


@pytest.fixture(autouse=True)
def few_crops(monkeypatch):
    """MobileNetV3 has no stand-in, and would take most of the time of each search."""
    quick = {"crops": CropSettings(most=4)}
    monkeypatch.setattr(model, "Settings", lambda **stored: Settings(**stored or quick))


@pytest.fixture(scope="package")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def photos(tmp_path, request):
    return folder_of_pairs(tmp_path / "photos", 16 if request.node.get_closest_marker("many_photos") else 6)


@pytest.fixture
def tabs(browser):
    """Opens pages in a small laptop's window. None may fail, or ask for anything from elsewhere."""
    context, faults = browser.new_context(viewport={"width": 1280, "height": 620}), []

    def tab(api):
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: _FAULT.search(line.text) and faults.append(line.text))
        page.on("request", lambda sent: sent.url.startswith(api.address) or faults.append(sent.url))
        page.goto(api.address)
        expect(page.locator("#photo-name")).to_contain_text("1 of")
        return page

    yield tab
    context.close()
    assert not faults


@pytest.fixture
def api(photos, owl_checkpoint):
    with serving(photos, owl_checkpoint) as client:
        yield client
