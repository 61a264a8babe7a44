"""Labels in scripts that the usual font lacks."""

from pathlib import Path

import matplotlib
import pytest
from PIL import Image

import vocal
from vocal.formats import drawing, fonts

DEJAVU = str(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"))


def forget_fonts():
    for cached in (fonts.font_at, fonts._has, fonts._probe, drawing.lettering):
        cached.cache_clear()


@pytest.fixture(autouse=True)
def only_dejavu(monkeypatch):
    """Beside Pillow's own font, which is then the usual one."""
    monkeypatch.setattr(fonts, "_PREFERRED", ())
    monkeypatch.setattr(fonts, "installed_fonts", lambda: [DEJAVU])
    forget_fonts()
    yield
    forget_fonts()


def test_letters_come_from_whichever_font_has_them(capsys):
    (first, _), (second, font) = fonts.runs("mug кружка 0.50", 20)
    assert (first, second, font.path) == ("mug ", "кружка 0.50", DEJAVU)
    assert capsys.readouterr().err == ""


def test_a_name_that_no_font_has_gets_one_warning(capsys):
    for score in (0.5, 0.6):
        vocal.draw(Image.new("RGB", (99, 99)), [vocal.Detection("鸟笼", score, (9, 30, 60, 60))])
    (warning,) = capsys.readouterr().err.splitlines()
    assert "鸟笼" in warning
    assert "install" in warning
