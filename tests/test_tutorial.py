"""docs/tutorial.md, with the real default models. Its photos are among the `sample` profile's."""

import re
import shutil
from pathlib import Path

import polars as pl
from PIL import Image

from tests.manual import code_in
from vocal.formats.datasets.sources import load_dataset


def test_the_tutorial_prints_what_it_says_and_finds_what_the_photos_show(tmp_path, monkeypatch, capsys):
    sample = {Path(path).name: path for path in load_dataset("sample", None).images["path"]}
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    for target, name in re.findall(r"curl -o (\S+) \S+/(\S+)", code_in("tutorial.md", "sh")):
        shutil.copy(sample[name], target)
    exec(code := code_in("tutorial.md"), variables := {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"^print\(.*  # (.*)", code, re.MULTILINE)
    shown = {("cats.jpg", "cat"), ("savanna.jpg", "zebra"), ("savanna.jpg", "wildebeest")}
    assert set(pl.read_csv("found.csv").select("photo", "name").rows()) == shown
    assert len(variables["zebras"]) == 2
    assert Image.open("zebras.jpg").size == (640, 480)
