"""The paper profiles against the papers, and against the layout of the files that others released."""

import random
import shutil
from functools import partial

import polars as pl
import pytest
import torch

from tests import scenes
from tests.projects import ROOT
from tests.vectors import Space
from vocal.bank.align import BankBuilder
from vocal.bank.episodes import Loaders, draw_episode
from vocal.bank.folder_instances import FolderInstances
from vocal.encoders.build import build_encoder
from vocal.evaluation.bootstrap import RESAMPLED
from vocal.formats.datasets.prepare import prepare_data
from vocal.params import DataParams, EncoderParams, VisionParams
from vocal.project.params_file import parse_params, read_yaml
from vocal.report.intervals import add_intervals, alignment_gain
from vocal.report.summary import summary
from vocal.support.errors import VocalError
from vocal.support.runtime import Runtime


def profile(name, **sections):
    values = read_yaml(path := ROOT / f"profiles/{name}.yaml")
    return parse_params(values | {key: values[key] | more for key, more in sections.items()}, path)


def test_lvis_has_the_papers_recipe():
    params = profile("lvis")
    recipe = params.centernet2
    assert (params.describe.count, params.backtranslate.pivots, params.data.examples_per_class) == (5, [], 5)
    assert (params.alpha, params.train_vision.prototype_blend, params.train_vision.blocks) == (0.5, 0.5, 4)
    assert (recipe.optimiser, recipe.learning_rate, recipe.steps) == ("adam", 2e-4, 90_000)
    assert (recipe.warmup_steps, recipe.second_warmup_steps) == (1000, 1000)
    assert (recipe.batches_per_step * recipe.photos_per_batch, recipe.train_size) == (64, 640)


@pytest.mark.parametrize("solver", ["batched", "pot"])
def test_lvis_classifies_by_best_elements_and_fuses_whole_descriptions(solver):
    space, params = Space(classes=2), profile("lvis", align={"solver": solver})
    said = space.embeddings
    said.examples[1] = said.examples[1][:0]
    said.example_sources[1] = []
    bank = BankBuilder(space.vocabulary, said, space.aggregator).build(params.alpha, params.align)
    elements = torch.stack(said.elements).mean(1)
    for name in ("text", "vision_mean_text"):
        torch.testing.assert_close(bank.classifiers[name].text, elements)  # Eq. 2
    for class_id, descriptions in enumerate(said.descriptions):
        labels, weights = zip(*bank.input_weights[class_id]["text"], strict=True)
        assert (labels[1:], weights[0], sum(weights)) == (tuple("abcde"), 0, pytest.approx(1))
        fused = bank.classifiers["multimodal"].text[class_id]
        torch.testing.assert_close(fused, torch.tensor(weights[1:]) @ descriptions)  # Eq. 7


def test_pictures_make_up_for_missing_boxes_and_reach_no_training(tmp_path, capsys):
    root, tree = scenes.lvis(scenes.coco(tmp_path / "data")), scenes.imagenet(tmp_path / "tree")
    shutil.rmtree(tree / "n07628870")  # cake
    (tree / "n02084071/n02084071_0.JPEG").write_bytes(b"damaged")  # dog
    params = DataParams(dataset="lvis", root=root, transfer=["coco"], examples_per_class=8)
    plain, topped, fewer = (
        prepare_data(params.model_copy(update=values), 0)
        for values in ({}, {"example_folder": tree}, {"example_folder": tree, "examples_per_class": 6})
    )
    assert "fewer than 8 examples, even with" in capsys.readouterr().err

    def shown(split, class_id):
        rows = split.examples.filter(class_id=class_id).join(split.images, "image_id", maintain_order="left")
        return rows["path", "x1", "y1", "x2", "y2"].rows()

    assert [len(shown(plain, i)) for i in range(6)] == [4, 3, 4, 5, 4, 4]
    assert [len(shown(topped, i)) for i in range(6)] == [8] * 5 + [4]
    assert shown(topped, 4)[:4] == shown(plain, 4)
    assert set(shown(topped, 4)[4:]) == {
        (str(tree / f"n02084071/n02084071_{number}.JPEG"), 0, 0, 60, 50) for number in range(1, 5)
    }
    assert shown(fewer, 4) == shown(topped, 4)[:6]
    assert shown(topped, 6) == shown(plain, 6)  # COCO's
    assert topped.images["image_id"].is_unique().all()
    assert topped.training_boxes.equals(plain.training_boxes)
    for role in ("train", "scored"):
        assert topped.images.filter(role)["path"].equals(plain.images.filter(role)["path"])


def tree_source(root, clip):
    encoder = build_encoder(
        EncoderParams(backend="open_clip", model=clip, appearance=None), Runtime("float32")
    )
    return FolderInstances(root, encoder, [])


@pytest.mark.slow
def test_loaders_draw_the_episodes_of_one_process_and_report_a_fault_in_one_line(tmp_path, clip):
    root, params, classes = scenes.imagenet(tmp_path), VisionParams(classes_per_step=2), list(range(7))
    for picture in (root / "n00000001").iterdir():
        picture.write_bytes(b"damaged")
    source, seeds, expected = tree_source(root, clip), [], []
    with pytest.raises(VocalError) as serial:
        for seed in range(5, 50):
            seeds.append(seed)
            expected.append(draw_episode(source, classes, params, random.Random(seed)))
    assert len(expected) >= 3
    episodes = Loaders(partial(tree_source, root, clip), 2).episodes(classes, params, seeds)
    for wanted in expected:
        torch.testing.assert_close(tuple(next(episodes)), tuple(wanted))
    with pytest.raises(VocalError) as loaded:
        next(episodes)
    assert str(loaded.value) == str(serial.value)


@pytest.mark.parametrize(
    ("values", "row"),
    [
        ({}, "| text | yes | 1.0 | 26.9 |"),
        ({"weights": "~/lvis-base_r50_4x_clip_gpt3_descriptions.pth.tar"}, "| text | no | 1.0 | 21.7 |"),
        ({"weights": "Detic_LI_CLIP_R5021k_640b64_4x_ft4x_max-size.pth"}, "LVIS figures are left out"),
        ({"weights": None, "steps": 9}, "| text | no | 1.0 | 21.7 |"),
    ],
)
def test_a_released_detector_stands_beside_the_row_with_its_training_data(values, row):
    figures = {
        "AP": 2.0,
        "mask": {"APr": 1.0},
        "synonyms": {"mean": None},
        "held_out_synonyms": {"mean": None},
    }
    images = pl.DataFrame({"scored": [True], "dataset": ["lvis"]})
    params = profile("lvis-released", centernet2=values)
    add_intervals(accuracy := {"lvis": {"text": figures | {"AP50": 1.0}}}, RESAMPLED.to_frame())
    alignment = {"alpha": 0.5, "gain": alignment_gain(accuracy["lvis"])}
    assert row in summary(accuracy, alignment, {}, {"before": None}, images, params)
