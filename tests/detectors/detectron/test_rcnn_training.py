"""The trainer and data that the detectors on detectron2 share."""

import subprocess
import sys
from dataclasses import replace
from functools import partial
from itertools import islice, repeat

import numpy as np
import polars as pl
import pytest
import torch
import torchvision
from PIL import Image

pytest.importorskip("detectron2", reason="needs the conda environment")

from detectron2.data.samplers import RepeatFactorTrainingSampler

from tests import scenes
from tests.lines import fit_line
from tests.vectors import Space
from vocal.bank.bank import Bank, Classifier
from vocal.detectors.curriculum import Curriculum
from vocal.detectors.detect_all import detect_all
from vocal.detectors.detectron.baron.train import train_baron
from vocal.detectors.detectron.centernet2.checkpoints import Checkpoint
from vocal.detectors.detectron.centernet2.detector import CenterNet2Model
from vocal.detectors.detectron.centernet2.model import CenterNet2
from vocal.detectors.detectron.centernet2.train import train_centernet2
from vocal.detectors.detectron.launch import launch
from vocal.detectors.detectron.resnet import ResNet
from vocal.detectors.detectron.sampling import batch_rows, repeat_factors
from vocal.detectors.detectron.trainer import train
from vocal.detectors.detectron.views import resized_crop
from vocal.detectors.runs import DetectionStore
from vocal.encoders.word_reader import WordReader
from vocal.formats.datasets.coco_mini import read_coco_mini
from vocal.formats.datasets.lvis import read_lvis
from vocal.formats.datasets.split import split_boxes
from vocal.language.synonyms import NAMES
from vocal.params import CenterNet2Params, DetectParams, LaunchParams, Params
from vocal.support.errors import VocalError
from vocal.support.runtime import Runtime


def test_repeat_factors_are_detectron2s():
    rng = np.random.default_rng(0)
    boxes = pl.DataFrame({"image_id": np.arange(3000).repeat(2), "class_id": rng.zipf(1.5, 6000) % 400})
    photos = [
        {"annotations": [{"category_id": c} for c in pair]}
        for pair in boxes["class_id"].to_numpy().reshape(-1, 2)
    ]
    expected = RepeatFactorTrainingSampler.repeat_factors_from_category_frequency(photos, 0.001)
    assert expected.max() > 1.5
    np.testing.assert_allclose(repeat_factors(pl.Series(range(3000)), boxes), expected, rtol=1e-6)


def test_batches_keep_to_one_group_and_repeat_rows_by_their_factor():
    groups = np.array([0, 0, 1])
    batches = np.array(list(islice(batch_rows(np.array([1, 2.5, 1]), groups, 2, 0), 2000)))
    assert (groups[batches[:, 0]] == groups[batches[:, 1]]).all()
    np.testing.assert_allclose(np.bincount(batches.ravel()) / batches.size * 4.5, [1, 2.5, 1], rtol=0.03)


@pytest.mark.parametrize("seed", range(6))
def test_a_box_follows_its_pixels_through_resizing_cropping_and_flipping(seed):
    photo = Image.new("RGB", (200, 150))
    photo.paste("white", (50, 40, 120, 100))
    view = resized_crop(photo, 128, [0.5, 2.0], np.random.default_rng(seed))
    rows, columns = (view.pixels[0] > 127).nonzero().T.tolist()
    lit = [min(columns), min(rows), max(columns) + 1, max(rows) + 1]
    assert view.boxes(np.array([[50.0, 40, 120, 100]]))[0].tolist() == pytest.approx(lit, abs=1)


# In a new process, because Polars defers its lookup of NumPy only if it is imported first, as in a stage.
pytestmark = pytest.mark.slow

LOAD_DURING_A_SLOW_LOOKUP = """
import importlib, time, unittest.mock
import polars as pl
import numpy as np
from vocal.detectors.detectron.trainer import _loaded_ahead

def slowly(name):
    time.sleep(0.3)
    return importlib.import_module(name)

with unittest.mock.patch("polars._dependencies.import_module", side_effect=slowly) as lookup:
    print(list(_loaded_ahead([lambda: pl.Series(np.arange(4)).sum()] * 3, 1)))
lookup.assert_any_call("numpy")
"""


def test_loader_threads_may_all_be_the_first_to_hand_polars_an_array():
    done = subprocess.run([sys.executable, "-c", LOAD_DURING_A_SLOW_LOOKUP], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "[6, 6, 6]\n"), done.stderr


def test_two_processes_and_an_interrupted_run_end_with_the_weights_of_a_plain_one(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    fit_line(tmp_path / "plain.pt")
    launch(partial(fit_line, tmp_path / "two.pt"), LaunchParams(processes=2))
    with pytest.raises(KeyboardInterrupt):
        fit_line(tmp_path / "resumed.pt", dies_at=3)
    fit_line(tmp_path / "resumed.pt", dies_at=2)  # it must not go through step 2 again
    plain, *others = (
        torch.load(tmp_path / f"{name}.pt", weights_only=True) for name in ("plain", "two", "resumed")
    )
    for other in others:
        torch.testing.assert_close(other["model"], plain["model"])


class TakenRecipeError(Exception):
    pass


@pytest.fixture
def recipes(tmp_path, clip, monkeypatch):
    """The first recipe that a kind hands to the trainer."""
    split, space = split_boxes(read_coco_mini(scenes.coco_mini(tmp_path)), 1, 0), Space()

    def take(_, recipe, *__):
        raise TakenRecipeError(recipe)

    def recipe_of(kind, **values):
        monkeypatch.setattr(f"vocal.detectors.detectron.{kind}.train.train", take)
        small = {"backbone": "resnet18", "backbone_weights": None} | values
        params = Params.model_validate({kind: small, "encoder": {"backend": "open_clip", "model": clip}})
        curriculum, tables = space.curriculum("names"), (split.images, split.training_boxes)
        try:
            if kind == "centernet2":
                train_centernet2(split.vocabulary, *tables, curriculum, params)
            reader = WordReader(params.encoder, "float32")
            train_baron(
                *tables,
                split.images.clear(),
                replace(curriculum, encoder=reader.identity),
                [0],
                reader,
                params,
            )
        except TakenRecipeError as taken:
            return taken.args[0]

    return recipe_of


def in_float16(recipe, weight, gradients, folder):
    """Train one weight of the recipe's optimiser, with these gradients, under the scaler."""

    def losses(step, _):
        yield {"loss": weight.sum() * gradients[step]}

    changes = {"steps": len(gradients), "batches_per_step": 1, "batches": repeat(int), "losses": losses}
    recipe = replace(recipe, **changes, rate=lambda _: 0.1, clip=len, dtype=torch.float16)
    train(torch.nn.ParameterList([weight]), recipe, folder / "run.pt", 1000)


@pytest.mark.parametrize(
    ("kind", "name", "reference"),
    [
        ("baron", "sgd", partial(torch.optim.SGD, momentum=0.9, weight_decay=1e-4)),
        ("baron", "adamw", partial(torch.optim.AdamW, weight_decay=1e-4)),
        ("centernet2", "adam", torch.optim.Adam),
    ],
)
def test_steps_that_overflow_leave_no_trace(recipes, monkeypatch, tmp_path, kind, name, reference):
    recipe = recipes(kind, optimiser=name)
    weight = recipe.optimiser.param_groups[0]["params"][-1]
    expected = weight.data.fill_(100).clone().requires_grad_()
    plain = reference([expected], lr=0.1)
    for gradient in (1.0, 2.0):
        expected.grad = torch.full_like(expected, gradient)
        plain.step()
    monkeypatch.setattr(torch, "empty_like", lambda like: torch.full_like(like, 1e6))  # as memory may be
    in_float16(recipe, weight, [1e38, 1e38, 1.0, 2.0], tmp_path)
    torch.testing.assert_close(weight, expected)


def test_training_that_only_overflows_stops(recipes, tmp_path):
    recipe = recipes("baron")
    with pytest.raises(VocalError, match="every step overflows"):
        in_float16(recipe, recipe.optimiser.param_groups[0]["params"][-1], [torch.nan] * 40, tmp_path)


def test_a_backbone_from_caffe_computes_what_its_file_says(tmp_path):
    torch.manual_seed(0)
    original, pixels = torchvision.models.resnet18().eval(), torch.randn(1, 3, 32, 32)
    for layer in (original.conv1, original.layer2[0].conv2, original.layer2[0].downsample[0]):
        layer.bias = torch.nn.Parameter(torch.randn(layer.out_channels))
    torch.save({"state_dict": original.state_dict()}, tmp_path / "caffe.pth")
    backbone = ResNet("resnet18")
    backbone.load_pretrained(str(tmp_path / "caffe.pth"))
    expected = torch.nn.Sequential(*list(original.children())[:-2])(pixels)
    torch.testing.assert_close(backbone(pixels)["layer4"], expected, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize(("classes", "counted"), [(22_047, 1203), (22_047, None), (80, 80)])
def test_each_layout_of_detics_checkpoints_is_scored_on_lvis(tmp_path, classes, counted):
    torch.manual_seed(0)
    model, space = CenterNet2("resnet18", 64, classes, False, False), Space(classes=1)
    model.roi_heads.install(torch.randn(classes, 64), torch.ones(counted or 0))
    state = {key: value for key, value in model.state_dict().items() if value.numel()}
    torch.save({"model": state | {"text_encoder.ln_final.weight": torch.ones(512)}}, tmp_path / "detic.pth")
    opened = Checkpoint.load(tmp_path / "detic.pth")
    (tmp_path / "detic.pth").unlink()
    assert torch.equal(opened.model.stored_classifier, model.stored_classifier)

    small = CenterNet2Params(test_size=64, test_proposals=4)
    detector, store = (
        CenterNet2Model(replace(opened, encoder="made-up"), small, Runtime("float32")),
        DetectionStore(tmp_path),
    )
    photo = read_lvis(scenes.lvis(tmp_path)).images.head(1)
    vocabulary = [replace(space.vocabulary[0], dataset="lvis")] * 1203
    words = Classifier(torch.randn(1203, 64), torch.zeros(1203, 64))
    unweighted = [{"text": [], "examples": []}] * 1203
    bank = Bank("made-up", ["name"] * 1203, {"vision_mean": words}, unweighted, 0.5, [None] * 1203)
    detect_all(detector, photo, vocabulary, {NAMES: bank}, DetectParams(classifiers=["vision"]), store)
    assert store.runs()["classifier"].to_list() == ["released"] * (classes != 80)
    for folder in store.runs()["folder"]:
        assert store.scan(folder).collect()["class_id"].max() < 1203


@pytest.mark.parametrize("kind", ["centernet2", "baron"])
def test_each_strategy_gives_other_weights(tmp_path, clip, kind):
    split, space = split_boxes(read_coco_mini(scenes.coco_mini(tmp_path)), 1, 0), Space()
    small = {
        "backbone": "resnet18",
        "backbone_weights": None,
        "steps": 2,
        "warmup_steps": 0,
        "batches_per_step": 1,
    }
    small |= {"photos_per_batch": 1, "train_proposals": 4, "regions_per_photo": 4}
    sizes = {"centernet2": small | {"train_size": 64, "masks": False}, "baron": small | {"image_size": 64}}
    weights = set()
    for strategy in ("names", "enriched", "curriculum", "anti_curriculum"):
        detector, encoder = {"kind": kind, "strategy": strategy}, {"backend": "open_clip", "model": clip}
        params = Params.model_validate(
            sizes | {"detector": detector, "encoder": encoder, "precision": "float32"}
        )
        curriculum = space.curriculum(strategy, "name")
        if kind == "centernet2":
            trained, _ = train_centernet2(
                split.vocabulary, split.images, split.training_boxes, curriculum, params
            )
            layer = trained.model.roi_heads.predictors[0].cls_score.linear
        else:
            reader = WordReader(params.encoder, "float32")
            halves = (
                Classifier(c.text[:, :32], c.vision[:, :32]) for c in (curriculum.early, curriculum.late)
            )
            data = split.images, split.training_boxes, split.images.clear()
            layer = train_baron(*data, Curriculum(reader.identity, *halves), list(range(6)), reader, params)[
                0
            ].to_words
        weights.add(layer.weight.detach().cpu().numpy().tobytes())
    assert len(weights) == 4


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"model": {"weight": torch.zeros(1)}}, "not a CenterNet2 checkpoint"),
        ({"model": len}, "not plain weights"),
    ],
)
def test_a_foreign_checkpoint_is_refused_and_no_code_in_it_runs(tmp_path, content, message):
    torch.save(content, tmp_path / "other.pth")
    with pytest.raises(VocalError, match=message):
        Checkpoint.load(tmp_path / "other.pth")


def test_bfloat16_gives_the_top_levels_of_a_narrow_photo_the_right_gradients():
    torch.manual_seed(0)
    top, gradients = CenterNet2("resnet18", 8, 2, False, False).backbone.top_block, []
    features = torch.randn(1, 256, 3, 2)
    for halved in (False, True):
        top.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=halved):
            top(features)[1].sum().backward()
        gradients.append(top.p7.weight.grad)
    torch.testing.assert_close(*gradients, atol=0.05, rtol=0.05)
