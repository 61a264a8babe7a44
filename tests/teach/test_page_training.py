"""In Chromium: training for a few steps, with the real nano network and a bank on stand-in ones."""

import os
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
from playwright.sync_api import expect

import vocal
from tests.detectors.fewshot.test_library import LEFT, RIGHT
from tests.teach.pages import becomes, drag, press
from tests.teach.workers import briefly, failing
from tests.teaching import folder_of_pairs, serving
from vocal.formats.photos import open_photo
from vocal.teach import training
from vocal.training import page as from_page


def trained_by(work):
    return replace(from_page.TRAINER, train=work)


def shown(page):
    page.locator("#show-training").click()
    return page.locator("#training")


@pytest.mark.slow
def test_from_a_folder_of_photos_to_an_onnx_file(tmp_path, owl_checkpoint, tabs):
    photos, minutes = folder_of_pairs(tmp_path / "photos", 24), {"timeout": 600_000}
    with serving(photos, owl_checkpoint, trainer=trained_by(briefly)) as api:
        page, run = tabs(api), api.session.project.folder / "trained/1-nano"
        page.keyboard.type("red, blue\n")
        expect(page.locator("#classes li")).to_have_count(2)
        for photo in range(20):  # five boxes in each
            expect(page.locator("#photo-name")).to_contain_text(f"{photo + 1} of")
            for key, box in [("2", RIGHT), *(("1", (4, y, 44, y + 9)) for y in range(16, 56, 10))]:
                press(page, key), drag(page, *box)
            press(page, "c", "ArrowRight")
        dialog = shown(page)
        expect(dialog).to_contain_text("100 confirmed boxes in 20 photos")
        expect(dialog).to_contain_text("Also learn from 4 photos")
        expect(dialog.locator(".question")).to_have_count(0)
        page.get_by_label("Nano").check()
        page.get_by_role("button", name="Start training").click()
        expect(dialog).to_contain_text("Training, step 3 of 4", **minutes)
        press(page, "Escape")
        expect(page.locator("#show-training")).to_have_text("Training 50%")
        drag(page, *LEFT)  # answering goes on
        expect(page.locator("#classes")).to_contain_text("81 yes")
        shown(page).get_by_role("button", name="Cancel").click()
        expect(dialog).to_contain_text("It was stopped")

    (run / "go").touch()
    with serving(photos, owl_checkpoint, trainer=trained_by(briefly)) as api:
        dialog = shown(page := tabs(api))
        page.get_by_role("button", name="Resume").click()
        expect(dialog.locator("tr")).to_contain_text(
            ["held-out photos with", "This model, nano", "The quick detector"], **minutes
        )
        assert (run / "steps").read_text().split() == list("012230")  # the last is on the held-out photos too
        detector = vocal.Detector(bank=run / "model.pt")
        figures = [word for line in detector.summary.splitlines()[1:3] for word in line.split()[2::2]]
        expect(dialog.locator("td:not(:first-child)")).to_have_text(figures)
        page.get_by_role("button", name="Save as ONNX").click()
        with page.expect_download(**minutes) as download:
            page.get_by_role("link", name="model.onnx").click(**minutes)
        session = onnxruntime.InferenceSession(str(download.value.path()))
    _, scores, _ = session.run(None, {"image": np.asarray(open_photo(photos / "24.png"))})
    assert scores.max() == pytest.approx(detector.detect(photos / "24.png", 0)[0].score, abs=0.03)


def test_it_says_when_training_will_not_pay_and_why_a_run_ended(photos, owl_checkpoint, tabs, monkeypatch):
    """The work is a stand-in."""
    with serving(photos, owl_checkpoint, trainer=trained_by(failing)) as api:
        dialog = shown(page := tabs(api))
        expect(dialog).to_contain_text("Name a class first")
        expect(page.locator("#start")).to_be_disabled()
        api("POST", "classes", {"names": "red, blue"}), api.say(0, 1, LEFT)
        expect(dialog).to_contain_text("1 confirmed box in 1 photo")
        expect(dialog.locator(".question")).to_contain_text("too few for training to pay")
        expect(dialog.locator("output")).to_contain_text(["about"] * 3)
        monkeypatch.setattr(training, "_ENOUGH_PHOTOS", 1), monkeypatch.setattr(training, "_ENOUGH_BOXES", 1)
        page.get_by_label("Also learn from 5 photos").uncheck()
        expect(dialog.locator(".question")).to_contain_text(
            ["little of “red” and “blue”", "No photo is", "held out"]
        )

        for fault in ("the disk is full", "ended with the code 3"):
            page.locator("#start").click()
            expect(dialog.locator(".fault")).to_contain_text(fault)
        page.locator("#start").click()
        expect(dialog).to_contain_text("left of this")
        assert "wait for it, or cancel it" in api.refusal(
            "POST", "runs", {"size": "nano", "unlabelled": True}
        )
        assert "no such file" in api.refusal("GET", "runs/3/answers.jsonl")
        press(page, "Escape"), drag(page, *RIGHT)
        becomes(api, [("red", LEFT, True), ("red", RIGHT, True)])
        shown(page).get_by_role("button", name="Cancel").click()
        page.get_by_role("button", name="Resume").click()
        expect(dialog).to_contain_text("Training, step")
    with pytest.raises(ProcessLookupError):  # it ends with the server
        os.kill(int((photos.with_name("photos-taught") / "trained/3-large/pid").read_text()), 0)
