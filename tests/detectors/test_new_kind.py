"""The kind of detector that docs/code.md gives as an example works as it is printed."""

import sys

from PIL import Image

from tests.manual import code_in
from vocal import Detector, detectors
from vocal.detectors import kinds
from vocal.params import EncoderParams, Params


def test_one_folder_gives_a_detector(tmp_path, monkeypatch, request, siglip, dino):
    (tmp_path / "whole").mkdir()
    (tmp_path / "whole/kind.py").write_text(code_in("code.md"))
    monkeypatch.setattr(kinds, "__file__", str(tmp_path / "kinds.py"))  # as if it lay in the package
    monkeypatch.setattr(detectors, "__path__", [*detectors.__path__, str(tmp_path)])
    request.addfinalizer(kinds.kind_in.cache_clear)
    request.addfinalizer(lambda: [sys.modules.pop(f"vocal.detectors.whole{end}") for end in ("", ".kind")])

    params = Params(encoder=EncoderParams(model=str(siglip), appearance=str(dino), image_size=32))
    kinds.kind_in("whole").train(params, None).save(checkpoint := tmp_path / "detector.pt")
    red, blue = (Image.new("RGB", (60, 40), colour) for colour in ("red", "blue"))
    detector = Detector(examples={"red": [red], "blue": [blue]}, checkpoint=checkpoint)

    best = [found[0] for found in detector.detect_many([blue, red], 0)]
    assert [(one.name, one.box) for one in best] == [("blue", (0, 0, 60, 40)), ("red", (0, 0, 60, 40))]
