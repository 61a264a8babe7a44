"""The tutorial's commands and the library's example, run as the manual prints them."""

import json
import random
import re
import shlex
import shutil
import threading
from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image

import vocal
from tests.clips import read_clip, write_clip
from tests.manual import code_in, text_of
from tests.releases.running import command
from tests.teaching import Client
from tests.training.test_train import quickly
from vocal.detectors.loading import load_model
from vocal.formats.datasets.sources import load_dataset
from vocal.teach.serve import server_for
from vocal.training import fit, plan

SIZE, SIDE = (96, 96), 24


def road(x, y):
    """A red square stands in for a car."""
    photo = Image.new("RGB", SIZE, "grey")
    photo.paste("red", (x, y, x + SIDE, y + SIDE))
    return photo


def write_photos():
    """Gives each one's box."""
    boxes, rng = {}, random.Random(0)
    for name in [f"train/{i}.jpg" for i in range(6)] + [f"val/{i}.jpg" for i in range(6, 9)]:
        x, y = (rng.randrange(side - SIDE) for side in SIZE)
        (path := Path("photos", name)).parent.mkdir(parents=True, exist_ok=True)
        road(x, y).save(path)
        boxes[name] = x, y, x + SIDE, y + SIDE
    return boxes


def labelling(boxes):
    """In place of `serve`: the requests that the page sends when a user follows the tutorial."""

    def serve(session, listener, _):
        server, address = server_for(session, listener)
        (thread := threading.Thread(target=server.run, args=[[listener]])).start()
        try:
            api = Client(address)
            for index, name in enumerate(api("GET", "photos")["names"]):
                api.say(index, 1, boxes[name])
                api("PUT", f"photos/{index}/complete", {"complete": True})
            api("POST", "export/coco")
        finally:
            server.should_exit = True
            thread.join()
            assert session.stop()

    return serve


def test_the_tutorial_goes_from_photos_to_counted_crossings(tmp_path, monkeypatch, owl_checkpoint):
    """The bank's networks are stand-ins. `nano` is the real one, trained for a few steps."""
    quickly(monkeypatch, tmp_path)
    monkeypatch.setattr(plan, "steps_for", lambda *_: 30)
    monkeypatch.setattr(fit, "BATCH", 2)
    monkeypatch.setattr("vocal.detector.default_model", lambda *given: load_model(owl_checkpoint, given[-1]))
    monkeypatch.setattr("vocal.teach.serve.serve", labelling(write_photos()))
    down, up = [road(10, y) for y in range(0, 73, 4)], [road(60, y) for y in range(72, -1, -4)]
    write_clip("clip.mp4", list(map(np.asarray, down + up)))

    for arguments in re.findall(r"^vocal (.*)", code_in("tutorial.md", "sh"), re.MULTILINE):
        command(*shlex.split(arguments))

    assert json.loads(Path("evaluation/evaluation.json").read_text())["photos"] == 3
    crossings = pl.read_csv("counted/crossings.csv").select("name", "direction").rows()
    assert crossings == [("car", "top_to_bottom"), ("car", "bottom_to_top")]
    assert len(read_clip("counted/drawn/clip.mp4")) == len(down + up)
    assert Path("evaluation/evaluation.html").is_file()


def test_the_librarys_example_prints_what_it_says(tmp_path, monkeypatch, capsys):
    """With the real default models. Its photos are among the `sample` profile's."""
    sample = {Path(path).name: path for path in load_dataset("sample", None).images["path"]}
    monkeypatch.chdir(tmp_path)
    for target, name in re.findall(r"\[(\w+\.jpg)\]\(\S+/(\S+)\)", text_of("detect.md")):
        shutil.copy(sample[name], target)
    exec(code := code_in("detect.md"), {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"^print\(.*  # (.*)", code, re.MULTILINE)
    assert Image.open("zebras.jpg").size == (640, 480)
    assert vocal.Detector.names_in("bank.pt") == ["zebra", "cat", "wildebeest"]
