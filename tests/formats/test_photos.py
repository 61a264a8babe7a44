"""Photos as cameras, phones and programs store them."""

import io
import struct

import numpy as np
import pytest
from PIL import Image

from vocal.formats.photos import as_photo, is_plain, open_photo, photos_in, upright_size
from vocal.support.errors import VocalError

RAMPS = np.dstack([*np.meshgrid(np.linspace(0, 1, 96), np.linspace(0, 1, 64)), np.full((64, 96), 0.25)])
PICTURE = (255 * RAMPS).round().astype(np.uint8)


def error_of(photo, expected=PICTURE):
    return np.abs(np.asarray(photo, float) - expected).mean()


def test_a_phone_photo_is_turned_unless_it_was_labelled_unturned(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (40, 20)).save(path := tmp_path / "phone.JPG", exif=exif)
    assert [open_photo(path, size).size for size in (None, (20, 40), (40, 20))] == [
        (20, 40),
        (20, 40),
        (40, 20),
    ]


@pytest.mark.parametrize(
    ("mode", "stored", "seen"),
    [("L", 90, 90), ("I;16", 90 * 256, 90), ("RGBA", (0, 0, 0, 0), 255), ("CMYK", (0, 0, 0, 165), 90)],
)
def test_every_mode_becomes_rgb(tmp_path, mode, stored, seen):
    Image.new(mode, (4, 4), stored).save(path := tmp_path / "photo.tif")
    assert open_photo(path).getpixel((0, 0)) == (seen,) * 3


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("bits", [10, 12, 16])
def test_deep_colour_fills_the_range(tmp_path, bits, suffix):
    cv2 = pytest.importorskip("cv2")
    pixels = (RAMPS * (2**bits - 1)).round().astype(np.uint16)
    cv2.imwrite(path := tmp_path / f"deep{suffix}", pixels[..., ::-1])
    assert error_of(open_photo(path)) < 0.2
    assert error_of(as_photo(pixels)) < 0.2
    assert error_of(as_photo(Image.open(path))) < 0.2
    assert not is_plain(path)


def test_deep_colour_is_scaled_apart_from_its_alpha(tmp_path):
    cv2 = pytest.importorskip("cv2")
    pixels = np.dstack([RAMPS[..., ::-1] * 4095, np.full((64, 96), 65535)]).round().astype(np.uint16)
    cv2.imwrite(path := tmp_path / "deep.png", pixels)
    assert error_of(open_photo(path)) < 0.2


@pytest.mark.parametrize(
    "scaled", [RAMPS * 1.001, RAMPS * 1.004 - 0.002, RAMPS * 255.4], ids=["over", "both", "255"]
)
def test_floats_a_little_out_of_range_are_the_picture(scaled):
    assert error_of(as_photo(scaled)) < 0.5


def test_sixteen_bits_a_pixel_are_not_deep_colour(tmp_path):
    header = struct.pack("<2sI4xIIiiHHI20x3I", b"BM", 70, 66, 40, 2, 1, 1, 16, 3, 0xF800, 0x7E0, 0x1F)
    (path := tmp_path / "dark.bmp").write_bytes(header + struct.pack("<2H", 0x1082, 0x1082))
    assert open_photo(path).getpixel((0, 0)) == (16, 16, 16)


def test_standardised_floats_are_refused():
    with pytest.raises(VocalError, match="floats from 0 to 1"):
        as_photo((RAMPS - 0.45) / 0.22)


@pytest.mark.parametrize("suffix", [".heic", ".avif"])
def test_phones_formats_are_found_read_and_turned(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(PICTURE)).save(
        path := tmp_path / f"phone{suffix}", exif=exif.tobytes(), quality=90
    )
    assert photos_in(tmp_path) == [path]
    assert upright_size(path) == (96, 64)
    assert error_of(open_photo(path)) < 3


@pytest.mark.parametrize("tag", [0x011A, 0x0128], ids=["resolution", "unit"])
def test_a_malformed_tag_does_not_stop_a_photo_from_being_turned(tmp_path, tag):
    entries = struct.pack("<HHIHH", 0x0112, 3, 1, 6, 0) + struct.pack("<HHI4s", tag, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + entries + bytes(4)
    Image.fromarray(np.rot90(PICTURE)).save(path := tmp_path / "a.jpg", exif=exif, quality=95)
    assert error_of(open_photo(path)) < 2
    assert error_of(as_photo(Image.open(path))) < 2


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_may_lack_its_end_marker_but_not_its_pixels(tmp_path, capsys, progressive):
    Image.fromarray(PICTURE).save(content := io.BytesIO(), "JPEG", quality=95, progressive=progressive)
    (path := tmp_path / "a.jpg").write_bytes(content.getvalue()[:-2])
    assert error_of(open_photo(path)) < 2
    assert "lacks its end marker" in capsys.readouterr().err
    noise = np.random.default_rng(0).integers(256, size=PICTURE.shape, dtype=np.uint8)
    Image.fromarray(noise).save(content := io.BytesIO(), "JPEG", quality=95, progressive=progressive)
    for share in (0.5, 0.9):
        path.write_bytes(content.getvalue()[: int(share * content.tell())])
        with pytest.raises(VocalError, match="cannot read the photo"):
            open_photo(path)
