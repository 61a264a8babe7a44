"""Photos that are given as bytes or as file objects."""

import io
from types import SimpleNamespace

import imagecodecs
import numpy as np
import pytest
from PIL import ExifTags, Image

import vocal
from tests.detectors.test_library import noise
from tests.formats.test_tiff import TWELVE, stack
from vocal.formats.given import Given
from vocal.formats.photos import as_photo, open_photo

FORMS = [bytes, bytearray, memoryview, io.BytesIO, lambda data: SimpleNamespace(read=io.BytesIO(data).read)]


def turned(form="JPEG"):
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    noise(0).resize((64, 48)).save(file := io.BytesIO(), form, exif=exif)
    return file.getvalue()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "content",
    [turned(), turned("TIFF"), imagecodecs.png_encode(TWELVE), imagecodecs.tiff_encode(TWELVE)],
    ids=["JPEG", "TIFF", "deep PNG", "deep TIFF"],
)
def test_they_are_read_as_the_file_is(tmp_path, form, content):
    (tmp_path / "a").write_bytes(content)
    assert np.array_equal(as_photo(form(content)), open_photo(tmp_path / "a"))


@pytest.mark.parametrize("form", FORMS)
def test_they_serve_as_examples_negatives_and_unlabelled_photos(form):
    def photo():
        return form(turned())

    twice, box = photo(), (1, 1, 20, 20)
    examples = {"a": photo(), "b": [photo(), photo()], "c": [(twice, box), {"image": twice, "box": box}]}
    given = Given().plus(None, examples, photo(), None, photo())
    pictures = [one.photo for entry in given.classes for one in entry.examples] + [given.negatives[0].photo]
    assert [as_photo(one).size for one in pictures + given.unlabelled] == [(48, 64)] * 7


def test_a_file_object_serves_again(tmp_path, owl_checkpoint):
    (path := tmp_path / "a.jpg").write_bytes(turned())
    with path.open("rb") as file:
        detector = vocal.Detector(examples={"mug": (file, (1, 1, 30, 30))}, checkpoint=owl_checkpoint)
        found = detector.detect(file, 0)
        assert vocal.draw(file, found).size == found.size == (48, 64)
        assert list(detector.detect_many(file, 0)) == [found] == [detector.detect(path, 0)]


def test_what_is_no_photo_is_refused_with_the_cause(tmp_path):
    (closed := io.BytesIO()).close()
    for source, cause in [
        (b"", "it is empty"),
        (b"no photo", "the given bytes: .* no format"),
        (io.StringIO("a"), "binary mode"),
        (closed, "closed file"),
        (stack(tmp_path / "a.tif", 1, 2).read_bytes(), "2 pages"),
    ]:
        with pytest.raises(vocal.VocalError, match=cause):
            as_photo(source)
