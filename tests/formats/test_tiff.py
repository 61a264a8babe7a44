"""TIFFs as scanners, microscopes and map programs store them."""

import struct

import numpy as np
import pytest
import tifffile
from PIL import Image

import vocal
from tests.formats.test_photos import error_of
from vocal.formats import photos, tiff
from vocal.formats.examples import classes_shown
from vocal.formats.photos import as_photo, is_plain, open_photo, pages_of, photos_in, upright_size
from vocal.support.errors import VocalError

PICTURE = np.full((48, 80, 3), (60, 140, 100), np.uint8)
PICTURE[8:24, 16:48] = 220, 50, 20
GREY = PICTURE[..., 0]
TWELVE = (PICTURE * (4095 / 255)).round().astype(np.uint16)


@pytest.fixture
def write(tmp_path):
    def written(pixels, **options):
        tifffile.imwrite(tmp_path / "a.tif", pixels, **options)
        return tmp_path / "a.tif"

    return written


def stack(path, *greys):
    with tifffile.TiffWriter(path) as file:
        for grey in greys:
            file.write(np.full((20, 30), grey, np.uint8), metadata=None)
    return path


@pytest.mark.parametrize("pixels", [PICTURE, TWELVE, PICTURE * np.uint16(257), PICTURE / np.float32(255)])
@pytest.mark.parametrize("photometric", ["rgb", "minisblack"])
@pytest.mark.parametrize("planes", [False, True])
@pytest.mark.parametrize(
    "options",
    [{}, {"compression": "lzw", "predictor": True}, {"tile": (32, 32), "bigtiff": True, "byteorder": ">"}],
)
def test_bands_in_any_layout_are_the_picture(write, pixels, photometric, planes, options):
    stored, layout = (np.moveaxis(pixels, 2, 0), "separate") if planes else (pixels, "contig")
    path = write(stored, photometric=photometric, planarconfig=layout, **options)
    assert error_of(open_photo(path), PICTURE) == 0
    assert upright_size(path) == (80, 48)


def test_a_deep_file_that_pillow_has_opened_keeps_its_bits(write):
    path = write(np.moveaxis(TWELVE, 2, 0), photometric="rgb", planarconfig="separate")
    with Image.open(path) as opened:
        assert error_of(as_photo(opened), PICTURE) == 0


@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        ("1", "group4"),
        ("1", "group3"),
        ("1", "raw"),
        ("P", "tiff_lzw"),
        ("LA", "packbits"),
        ("CMYK", "raw"),
        ("CMYK", "jpeg"),
        ("RGB", "jpeg"),
        ("YCbCr", "jpeg"),
        ("YCbCr", "tiff_lzw"),
        ("LAB", "raw"),
    ],
)
def test_each_colour_model_is_read_as_pillow_shows_it(tmp_path, mode, compression):
    first, second = (Image.fromarray(pixels).convert(mode) for pixels in (255 - PICTURE, PICTURE))
    first.save(path := tmp_path / "a.tif", compression=compression, save_all=True, append_images=[second])
    with Image.open(path) as stored:
        stored.seek(1)
        assert error_of(open_photo(f"{path}#2"), np.asarray(stored.convert("RGB"))) < 1


def test_white_may_be_zero_and_bits_may_be_few(write):
    assert error_of(open_photo(write(255 - GREY, photometric="miniswhite")), GREY[..., None]) == 0
    assert (
        error_of(open_photo(write(GREY > 99, photometric="miniswhite")), 255 * (GREY <= 99)[..., None]) == 0
    )
    assert error_of(open_photo(write(GREY // 17, bitspersample=4)), GREY[..., None] // 17 * 17) == 0


def test_only_a_band_that_is_declared_alpha_is_transparency(write):
    half = np.full(GREY.shape, 128, np.uint8)
    for kind, colour, shown in [
        ("unspecified", PICTURE, PICTURE),
        ("unassalpha", PICTURE, PICTURE / 2 + 127),
        ("assocalpha", PICTURE // 2, PICTURE / 2 + 127),
    ]:
        path = write(np.dstack([colour, half]), photometric="rgb", extrasamples=[kind])
        assert error_of(open_photo(path), shown) < 1


def test_of_many_bands_the_named_or_the_first_three_are_read(write, capsys):
    options = {"photometric": "minisblack", "planarconfig": "contig"}
    assert error_of(open_photo(write(np.dstack([TWELVE, TWELVE * 9]), **options)), PICTURE) == 0
    assert "first 3 of its 6 bands" in capsys.readouterr().err
    items = [
        f'<Item name="COLORINTERP" sample="{band}" role="colorinterp">{name}</Item>'
        for band, name in enumerate(["Blue", "Green", "Red"])
    ]
    tag = (42112, "s", 0, f"<GDALMetadata>{''.join(items)}</GDALMetadata>")
    assert error_of(open_photo(write(TWELVE[..., ::-1], extratags=[tag], **options)), PICTURE) == 0


@pytest.mark.parametrize(
    ("dtype", "declared"),
    [("u2", "65535"), ("u2", "65535.0"), ("i2", "-9999"), ("f4", "-3.40282346638529e+38"), ("f8", "nan")],
)
@pytest.mark.parametrize("bands", [slice(3), slice(1)])
def test_pixels_without_data_are_black_and_change_no_other(write, dtype, declared, bands):
    pixels = TWELVE[..., bands].astype(dtype)
    pixels[30:] = float(declared)
    photo = np.asarray(
        open_photo(
            write(
                pixels.squeeze(),
                extratags=[(42113, "s", 0, declared)],
                photometric="rgb" if bands.stop == 3 else None,
            )
        )
    )
    assert error_of(photo[:30], PICTURE[:30, :, bands]) == 0
    assert not photo[30:].any()


@pytest.mark.parametrize(
    ("dtype", "stored", "declared"),
    [
        *(("f4", np.finfo("f4").min, text) for text in ("-3.402823e+38", "-3,4E+038", "-1.797693e+308")),
        ("f8", np.finfo("f8").min, "-1.79769313486232e+308"),
        ("f8", np.finfo("f4").max, "3.40282e+38"),
        ("f4", -9999.123, "-9999.12"),
        ("f4", -np.inf, "-1.#INF"),
        ("f2", -9999, "-9999"),
        ("i4", -(2**31), "-2.147484e+09"),
        ("u1", 255, " 255.0 "),
        ("u1", 255, "255 255 255"),
    ],
)
def test_however_the_no_data_value_is_spelt(write, dtype, stored, declared):
    pixels = PICTURE.astype(dtype)
    pixels[30:] = stored
    path = write(pixels, extratags=[(42113, "s", 0, declared)], photometric="rgb")
    photo = np.asarray(open_photo(path))
    assert error_of(photo[:30], PICTURE[:30]) == 0
    assert not photo[30:].any()


@pytest.mark.parametrize(
    "options", [{}, {"photometric": "miniswhite"}, {"colormap": np.full((3, 256), 40_000, np.uint16)}]
)
def test_no_data_is_the_stored_value_and_not_its_colour(write, options):
    path = write(GREY, extratags=[(42113, "s", 0, "220")], **options)
    with Image.open(path) as opened:
        for photo in (open_photo(path), as_photo(opened)):
            assert np.array_equal(np.asarray(photo).any(axis=2), GREY != 220)


def test_each_page_is_an_example_unless_it_has_a_box(tmp_path):
    (tmp_path / "cell").mkdir()
    path = stack(tmp_path / "cell/a.tif", 10, 20)
    for examples in (tmp_path, {"cell": path}, {"cell": path.parent}):
        assert [one.label for one in classes_shown(examples)[0][0].examples] == ["a.tif#1", "a.tif#2"]
    assert len(classes_shown({"cell": (path, (0, 0, 4, 4))})[0][0].examples) == 1


@pytest.mark.parametrize("compression", ["group3", "group4"])
def test_a_fax_scan(tmp_path, compression):
    Image.fromarray(GREY > 100).save(tmp_path / "a.tif", compression=compression)
    assert np.array_equal(np.asarray(open_photo(tmp_path / "a.tif"))[..., 0] > 0, GREY > 100)


def test_heights_below_zero_keep_their_contrast(write):
    assert np.unique(open_photo(write(GREY.astype(np.int16) - 300))).tolist() == [0, 255]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_page_is_turned_by_its_tag(write, orientation):
    path = write(PICTURE, extratags=[(274, "H", 1, orientation)], compression="zlib")
    with Image.open(path) as stored:
        shown = np.asarray(stored)
    assert error_of(open_photo(path), shown) == 0
    assert upright_size(path) == shown.shape[1::-1]


def test_thumbnails_levels_and_masks_are_no_pages(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as file:
        file.write(PICTURE[::4, ::4], subfiletype=1)
        file.write(PICTURE, subifds=1)
        file.write(PICTURE[::2, ::2], subfiletype=1)
        file.write(GREY > 99, subfiletype=4, photometric="mask")
    assert photos_in(tmp_path) == [path]
    assert error_of(as_photo(path), PICTURE) == 0
    tifffile.imwrite(path, PICTURE[::2, ::2], append=True)
    assert [upright_size(page) for page in photos_in(path)] == [(80, 48), (40, 24)]


def test_a_slide_has_one_page(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "slide.tif") as file:
        file.write(PICTURE, tile=(16, 16), description="Aperio Image Library", metadata=None)
        file.write(PICTURE[::4, ::4], metadata=None)
        file.write(PICTURE[::2, ::2], tile=(16, 16), metadata=None)
    assert pages_of(path) == [path]


def test_each_page_is_a_photo_with_a_path_of_its_own(tmp_path, capsys):
    path = stack(tmp_path / "a.tif", 10, 20, 30)
    for given in (tmp_path, path, [str(path)], iter([path])):
        assert [as_photo(page).getpixel((0, 0))[0] for page in photos_in(given)] == [10, 20, 30]
    assert photos_in(f"{path}#2") == [tmp_path / "a.tif#2"]
    assert not is_plain(f"{path}#2")
    with pytest.raises(VocalError, match=r"has 3 pages: name one, as in .*a.tif#1"):
        vocal.draw(path, [])
    with pytest.raises(VocalError, match="from 1 to 3"):
        as_photo(f"{path}#4")
    assert open_photo(path).getpixel((0, 0))[0] == 10
    assert "only the first of its 3 pages" in capsys.readouterr().err


def test_a_stack_that_is_cut_off_says_so_and_one_that_loops_ends(tmp_path, capsys):
    whole = stack(path := tmp_path / "a.tif", 10, 20, 30).read_bytes()
    offsets = tiff.page_offsets(path)
    path.write_bytes(whole[: offsets[2] + 5])
    assert len(pages_of(path)) == 2
    assert "cut off or damaged after page 2" in capsys.readouterr().err
    path.write_bytes(whole.replace(struct.pack("<I", offsets[2]), struct.pack("<I", offsets[0])))
    assert len(pages_of(path)) == 2


@pytest.mark.parametrize("compression", [None, "zlib", "jpeg"])
def test_a_page_that_is_cut_off_is_refused(write, compression):
    whole = (path := write(PICTURE, compression=compression)).read_bytes()
    for length in (4, 8, 60, len(whole) - 40):
        path.write_bytes(whole[:length])
        with pytest.raises(VocalError, match="cannot read the photo"):
            as_photo(path)


@pytest.mark.parametrize("options", [{"imagej": True, "truncate": True}, {"volumetric": True}])
def test_a_stack_without_pages_is_not_taken_for_its_first_picture(write, options):
    with pytest.raises(VocalError, match=r"its 5 .* not stored as pages"):
        as_photo(write(np.stack([GREY] * 5), **options))


@pytest.mark.parametrize(
    ("module", "limit"), [(photos, "MAX_PIXELS"), (tiff, "MAX_BYTES"), (tiff, "MAX_PAGES")]
)
def test_past_a_limit_nothing_is_decoded(tmp_path, monkeypatch, module, limit):
    path = stack(tmp_path / "a.tif", 10, 20, 30)
    monkeypatch.setattr(module, limit, 2)
    monkeypatch.setattr(tifffile.TiffPage, "asarray", None)
    with pytest.raises(VocalError, match="limit"):
        as_photo(photos_in(path)[0])
