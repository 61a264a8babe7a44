"""Deep photos keep their contrast, as arrays and as files."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from tests.formats.test_photos import PICTURE, RAMPS, error_of
from vocal.formats.photos import as_photo

SCENE = np.clip(RAMPS[..., 0] * 1.4 - 0.2, 0, 1)


@pytest.fixture(params=["array", "image", "png", "tif"])
def read(request, tmp_path):
    def through(pixels):
        path = tmp_path / f"deep.{request.param}"
        if request.param in ("array", "image"):
            as_image = request.param == "image" and pixels.ndim == 2
            return np.asarray(as_photo(Image.fromarray(pixels) if as_image else pixels), int)
        if request.param == "png":
            path.write_bytes(imagecodecs.png_encode(pixels))
        else:
            tifffile.imwrite(path, pixels)
        return np.asarray(as_photo(path), int)

    return through


@pytest.mark.parametrize("picture", [RAMPS, SCENE], ids=["colour", "grey"])
@pytest.mark.parametrize(("low", "high"), [(0, 4095), (29_000, 29_400)])
@pytest.mark.parametrize("value", [0, 4096, 65535])
def test_hot_and_dead_pixels_take_no_contrast(read, picture, low, high, value):
    clean = (low + picture * (high - low)).round().astype(np.uint16)
    defects = np.zeros(clean.shape[:2], bool)
    defects[5, 7] = defects[30:32, 45:47] = defects[:, 60] = True
    faulty = clean.copy()
    faulty[defects] = value
    assert np.abs(read(faulty) - read(clean))[~defects].max() <= 3
    assert error_of(read(clean), 255 * np.atleast_3d(picture)) < 2


@pytest.mark.parametrize(("low", "high"), [(0.5, 0.52), (20, 35), (280, 310), (7000, 8000)])
def test_a_narrow_range_of_floats_is_stretched(low, high):
    floats = low + SCENE * (high - low)
    floats[0, :3] = np.nan, np.inf, 1e30
    assert error_of(np.asarray(as_photo(floats))[1:], 255 * SCENE[1:, :, None]) < 0.5


def test_deep_grey_with_alpha_keeps_its_bits(tmp_path):
    pixels = np.dstack([SCENE * 4095, np.full(SCENE.shape, 65535)]).round().astype(np.uint16)
    (path := tmp_path / "a.png").write_bytes(imagecodecs.png_encode(pixels))
    assert error_of(as_photo(path), 255 * SCENE[..., None]) < 0.5


def test_a_small_bright_object_is_no_defect(read):
    frame = np.full((600, 800), 400, np.uint16)
    frame[100:105, 100:105], frame[200:205, 200:205] = 3200, 1600
    assert read(frame)[[0, 102, 202], [0, 102, 202], 0].tolist() == [25, 199, 100]


def test_a_plain_colour_and_a_float_copy_of_a_dull_photo_are_not_stretched(read):
    noise = np.random.default_rng(0).integers(-4, 5, (64, 96, 3))
    assert error_of(read((np.array([90, 110, 120]) * 16 + noise).astype(np.uint16)), (90, 110, 120)) < 1
    dull = PICTURE // 8 + 100
    assert error_of(as_photo(dull / 255), dull) == error_of(as_photo(dull.astype(np.float32)), dull) == 0
