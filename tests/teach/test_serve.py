"""How `vocal teach` opens its page, and what its exports leave of earlier ones."""

import json
from pathlib import Path
from queue import Queue

from playwright.sync_api import expect

from tests.detectors.fewshot.test_library import LEFT
from tests.teaching import folder_of_pairs, serving
from vocal.teach import serve


def test_the_browser_gets_a_private_file_in_place_of_the_secret(
    tmp_path, monkeypatch, owl_checkpoint, browser
):
    (home := tmp_path / "my home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setattr("webbrowser.open", (opened := Queue()).put)
    with serving(folder_of_pairs(tmp_path / "photos", 1), owl_checkpoint) as api, browser.new_page() as page:
        with serve._in_browser(api.address):
            (file,), argument = home.glob("*.html"), opened.get(timeout=60)
            assert argument == file.as_uri() and api.address.split("/")[3] not in argument
            assert file.stat().st_mode & 0o777 == 0o600 and not file.name.startswith(".")
            page.goto(argument, wait_until="commit")
            expect(page.locator("#photo-name")).to_contain_text("1 of", timeout=60_000)
            assert page.url.startswith(api.address)
        assert not file.exists()


def test_an_export_of_other_classes_moves_the_earlier_aside(tmp_path, owl_checkpoint):
    photos = folder_of_pairs(tmp_path / "photos", 2)
    (photos / "1.png").rename(photos / "1:a.png")
    with serving(photos, owl_checkpoint) as api:
        (red,) = api("POST", "classes", {"names": "red"})["classes"]
        for photo in (0, 1):
            api.say(photo, red, LEFT), api.settled()
            assert not api("POST", "export/coco")["moved"]
        earlier = (tmp_path / "photos-taught/coco/annotations.json").read_text()
        api("POST", "classes", {"names": "blue"}), api.settled()
        aside = Path(api("POST", "export/coco")["moved"].partition(" now in ")[2])
    assert (aside / "annotations.json").read_text() == earlier
    names = [image["file_name"] for image in json.loads(earlier)["images"]]
    assert len(names) == 2 and all((aside / name).is_file() and ":" not in name for name in names)
