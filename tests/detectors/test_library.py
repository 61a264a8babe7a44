"""`vocal.Detector`, on stand-in networks unless a test says otherwise."""

from functools import partial

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image, ImageOps

import vocal
from vocal.bank.bank import Bank
from vocal.detectors.cosine.scorer import CosineScorer
from vocal.detectors.detr.box_head import BoxHead
from vocal.detectors.detr.model import DetrModel
from vocal.detectors.detr.network import Detr
from vocal.detectors.tiles import uncut, windows
from vocal.formats.datasets.sources import load_dataset
from vocal.formats.datasets.tables import CORNERS, photo_of
from vocal.formats.photos import as_photo
from vocal.params import OWL_VIT, RegionParams
from vocal.support.runtime import Runtime


def noise(seed, size=(96, 72)):
    cells = np.random.default_rng(seed).integers(0, 256, (4, 5, 3), dtype=np.uint8)
    return Image.fromarray(cells).resize(size, Image.Resampling.NEAREST)


def scores(detector, name, photo=None):
    return [found.score for found in detector.detect(photo or noise(0), 0) if found.name == name]


@pytest.fixture
def detector(checkpoint):
    return partial(vocal.Detector, checkpoint=checkpoint)


def test_a_path_a_picture_an_array_and_a_turned_phone_photo_give_the_same(detector, tmp_path):
    photo, finder, exif = noise(0), detector("mug, stapler"), Image.Exif()
    photo.save(tmp_path / "é 1.PNG")
    exif[ExifTags.Base.Orientation] = 6
    photo.rotate(90, expand=True).save(tmp_path / "turned.png", exif=exif)
    expected = finder.detect(photo, 0)
    assert {found.name for found in expected} == {"mug", "stapler"}
    assert [found.score for found in expected] == sorted((found.score for found in expected), reverse=True)
    for source in (
        str(tmp_path / "é 1.PNG"),
        tmp_path / "turned.png",
        Image.open(tmp_path / "turned.png"),
        np.asarray(photo),
        np.asarray(photo) / 255,
        np.asarray(photo).astype(np.uint16) * 257,
        photo.convert("RGBA"),
        photo.convert("CMYK"),
    ):
        assert finder.detect(source, 0) == expected


def test_grey_photos_of_any_depth_agree_and_transparency_is_white(tmp_path):
    grey = noise(0).convert("L")
    Image.fromarray(np.asarray(grey).astype(np.uint16) * 257).save(tmp_path / "deep.png")
    assert as_photo(tmp_path / "deep.png").tobytes() == grey.convert("RGB").tobytes()
    assert as_photo(Image.new("LA", (2, 2))).getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize("count", [1, 50])
def test_adding_classes_of_any_sort_leaves_the_others_scores_alone(detector, count):
    pictures = {"mug": [noise(seed) for seed in range(count)], "part-7": noise(99)}
    few = detector("mug, cup", examples=pictures)
    more = detector("cat, mug, dog, cup", examples=pictures | {"dog": [noise(7), noise(8)], "x": noise(9)})
    for name in ("mug", "cup", "part-7"):
        assert scores(more, name) == pytest.approx(scores(few, name), abs=1e-5)
    assert scores(few, "mug") != scores(detector("mug"), "mug")


def test_a_folders_name_is_not_read_as_a_word(detector):
    first, second = (detector(examples={name: noise(1)}) for name in ("cat", "dog"))
    assert scores(first, "cat") == scores(second, "dog")


def test_two_vocabularies_do_not_disturb_each_other(detector):
    first = detector("mug")
    before = first.detect(noise(0), 0)
    assert {found.name for found in detector("cat, dog").detect(noise(0), 0)} == {"cat", "dog"}
    assert first.detect(noise(0), 0) == before


def test_duplicate_names_are_one_class_and_any_script_is_kept(detector, capsys):
    names = ["Café mug", "cafe\u0301  MUG", "café_mug", "кружка", "杯子"]
    assert detector(names, examples={"杯子": noise(1)}).names == ["Café mug", "кружка", "杯子"]
    assert "cannot read кружка; add an English synonym" in capsys.readouterr().err


def test_a_vocabulary_files_synonyms_long_descriptions_and_boxes_all_count(detector, tmp_path):
    noise(1).save(tmp_path / "a.png")
    entries = [
        "{}",
        "{synonyms: [cup]}",
        f"{{descriptions: [{'round and white ' * 70}]}}",
        "{examples: [a.png]}",
        "{examples: [{image: a.png, box: [-5, 0, 40, 500]}]}",
    ]
    results = set()
    for entry in entries:
        (tmp_path / "v.yaml").write_text(f"mug: {entry}")
        results.add(tuple(scores(detector(vocabulary=tmp_path / "v.yaml"), "mug")))
    assert len(results) == len(entries)


def test_a_saved_bank_detects_the_same_and_only_with_its_encoder(detector, tmp_path):
    built, path = detector("mug, cup", examples={"mug": [noise(1), noise(2)]}), tmp_path / "bank.pt"
    built.save(path)
    assert detector(bank=path).detect(noise(0), 0) == built.detect(noise(0), 0)
    Bank(**vars(Bank.load(path)) | {"encoder": "open_clip:other"}).save(path)
    with pytest.raises(vocal.VocalError, match="made with the encoder open_clip:other, not with"):
        detector(bank=path)


def test_a_centernet2_checkpoint_stands_in(clip, tmp_path):
    pytest.importorskip("detectron2", reason="needs the conda environment")
    from vocal.detectors.detectron.centernet2.checkpoints import Checkpoint
    from vocal.detectors.detectron.centernet2.model import CenterNet2

    torch.manual_seed(0)
    model = CenterNet2("resnet18", 32, 3, class_bias=True, masks=False)
    Checkpoint(model, f"open_clip:{clip}", released=False).save(tmp_path / "trained.pt")
    finder = vocal.Detector("mug", examples={"cup": noise(1)}, checkpoint=tmp_path / "trained.pt")
    found = finder.detect(noise(0), 0)
    assert {one.name for one in found} == {"mug", "cup"}
    assert all(0 <= x1 < x2 <= 96.01 and 0 <= y1 < y2 <= 72.01 for x1, y1, x2, y2 in (d.box for d in found))


def test_a_checkpoint_of_unknown_kind_is_refused(detector, tmp_path):
    torch.save({"kind": "yolo detector", "version": 1}, tmp_path / "newer.pt")
    torch.save({"model": {"conv.weight": torch.ones(1)}}, tmp_path / "foreign.pt")
    detector("mug").save(tmp_path / "bank.pt")
    for name, cause in (
        ("newer", "a yolo detector"),
        ("foreign", "no detector's"),
        ("bank", "a classifier bank"),
    ):
        with pytest.raises(vocal.VocalError, match=f"{name}.pt: .*{cause}"):
            vocal.Detector("mug", checkpoint=tmp_path / f"{name}.pt")


def test_a_job_is_not_resumed_in_another_precision_or_with_another_box_head(checkpoint, detr):
    scorer, exact = CosineScorer.load(checkpoint), Runtime("float32")
    keys = [DetrModel(scorer, runtime).info.key() for runtime in (exact, exact, Runtime("bfloat16"))]
    for _ in range(2):
        scorer.box_head = BoxHead(Detr(RegionParams(model=detr), exact).weights, [8, 8, 32]).packed()
        keys.append(DetrModel(scorer, exact).info.key())
    assert keys[0] == keys[1]
    assert len(set(keys)) == 4


@pytest.mark.parametrize("size", [(300, 100), (100, 1000), (30_000, 10)])
def test_tiles_hold_every_small_object_uncut(size):
    axis, side = int(size[1] > size[0]), min(size) * 0.8
    boxes = torch.tensor([[1.0, 1, side, side]]).repeat(200, 1)
    boxes[:, axis::2] += torch.linspace(0, max(size) - side - 1, 200)[:, None]
    held = torch.zeros(200, dtype=torch.bool)
    for window in windows(*size)[1:]:
        inside = (boxes[:, axis] >= window[axis]) & (boxes[:, axis + 2] <= window[axis + 2])
        held |= inside & uncut(boxes, window, size)
    assert held.all()
    assert len(windows(*size)) <= 13


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "give either a bank, or at least one class"),
        ({"classes": " , "}, "give either a bank, or at least one class"),
        ({"classes": "mug", "bank": "bank.pt"}, "give either a bank"),
        ({"classes": map(str, range(6000))}, "limit of 5,000"),
        ({"examples": {"mug": [noise(0)] * 20_001}}, "mug has more than the limit of 20,000 examples"),
        ({"classes": "mug", "negatives": noise(0)}, "this detector cannot learn from negatives"),
        ({"examples": "nowhere"}, "nowhere is not a folder"),
        ({"examples": {"mug": "nowhere.jpg"}}, "nowhere.jpg: cannot read the photo"),
        ({"bank": __file__}, "not a VOCAL classifier bank, but a text file"),
    ],
)
def test_bad_input_is_named(detector, arguments, message):
    with pytest.raises(vocal.VocalError, match=message):
        detector(**arguments)


def test_a_huge_photo_is_refused_before_it_is_decoded(detector, tmp_path):
    Image.new("1", (13_000, 12_000)).save(tmp_path / "huge.png")
    with pytest.raises(vocal.VocalError, match=r"huge\.png: .*150 megapixels"):
        detector("mug").detect(tmp_path / "huge.png")


@pytest.fixture
def person():
    """A real photo, and the box of the person in it."""
    sample = load_dataset("sample", None)
    names = [entry.name for entry in sample.vocabulary]
    largest = (
        sample.boxes.filter(class_id=names.index("person"), crowd=False).sort("area").row(-1, named=True)
    )
    return photo_of(sample.images.row(largest["image_id"], named=True)), [largest[key] for key in CORNERS]


def test_the_shipped_detector_with_real_weights_on_a_real_photo(person, capsys):
    photo, box = person
    vocal.Detector("café, 杯子, кружка")
    assert "cannot read 杯子, кружка;" in capsys.readouterr().err
    found = vocal.Detector("person, giraffe, stapler").detect(photo, 0.2)  # the person has about 0.26
    assert {one.name for one in found} == {"person"}
    truth = pytest.approx(box, abs=0.1 * max(photo.size))
    assert any(list(one.box) == truth for one in found)
    assert vocal.draw(photo, found).tobytes() != photo.tobytes()


def test_the_shipped_detector_learns_from_one_boxed_example(person):
    photo, box = person
    x1, y1, x2, y2 = box
    taught = vocal.Detector("giraffe", examples={"part 7": (photo, box)})
    found = taught.detect(ImageOps.mirror(photo))
    assert taught._bank.networks["regions"]["model"] == OWL_VIT
    assert {one.name for one in found} == {"part 7"}
    mirrored = [photo.width - x2, y1, photo.width - x1, y2]
    assert list(found[0].box) == pytest.approx(mirrored, abs=0.1 * max(photo.size))
