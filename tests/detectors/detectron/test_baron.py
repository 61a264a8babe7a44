"""BARON's parts against closed forms and detectron2, and the whole through DVC with stand-in models."""

import math

import pytest
import torch

pytest.importorskip("detectron2", reason="needs the conda environment")

from detectron2.modeling.backbone.resnet import BasicStem, ResNet

from tests import scenes
from tests.projects import Project
from vocal.detectors.detectron.baron.bags import PlaceWords, draw_bag, shuffled_sentences, with_dropout
from vocal.detectors.detectron.baron.losses import Tagged, box_losses, contrastive_loss
from vocal.detectors.detectron.baron.model import Baron
from vocal.detectors.detectron.photos import BoxedPhoto
from vocal.encoders.word_reader import WordReader
from vocal.language.prompts import vild_prompts
from vocal.params import BaronParams, EncoderParams


def test_the_caffe_style_backbone_is_detectron2s():
    torch.manual_seed(0)
    model = Baron("", "resnet50", caffe_style=True, word_width=8)
    stages = ResNet.make_default_stages(50, norm="FrozenBN", stride_in_1x1=True)[:3]
    peer = ResNet(BasicStem(norm="FrozenBN"), stages, out_features=["res4"])
    names = {"downsample.0": "shortcut", "downsample.1": "shortcut.norm"}
    names |= {f"bn{n}": f"conv{n}.norm" for n in (1, 2, 3)} | {f"layer{n}": f"res{n + 1}" for n in (1, 2, 3)}
    state = {}
    for key, value in model.resnet.base.state_dict().items():
        for ours, theirs in names.items():
            key = key.replace(ours, theirs)
        state[f"stem.{key}" if key.startswith("conv1") else key] = value
    assert not peer.load_state_dict(state, strict=False).missing_keys
    picture = torch.rand(3, 64, 96) * 255
    expected = peer((picture.flip(0) - torch.tensor([103.53, 116.28, 123.675])[:, None, None])[None])["res4"]
    torch.testing.assert_close(
        model.features([picture])[0], expected, rtol=1e-3, atol=1e-3 * expected.max().item()
    )
    frozen = {
        name.split(".")[2] for name, parameter in model.named_parameters() if not parameter.requires_grad
    }
    assert frozen == {"conv1", "layer1"}


def test_there_are_63_prompts():
    prompts = vild_prompts("owl")
    assert len(set(prompts)) == 63
    assert {"This is a photo of an owl.", "itap of my owl.", "This is an embroidered owl."} <= set(prompts)


def test_dropout_closes_gaps_and_keeps_a_word_of_each_region():
    torch.manual_seed(0)
    sentences, lengths = with_dropout(torch.arange(8.0).view(1, 2, 4, 1).expand(2000, -1, -1, -1))
    for sentence, length in zip(sentences[:50, :, 0].tolist(), lengths, strict=False):
        kept = sentence[:length]
        assert kept == sorted(kept) and kept[0] < 4 <= kept[-1]
    assert lengths.float().mean() == pytest.approx(2 * (2 + 1 / 16), abs=0.1)


@pytest.mark.parametrize(("regions", "orders"), [(1, 1), (2, 2), (3, 4), (11, 4)])
def test_a_bag_is_read_in_distinct_orders(regions, orders):
    sentences, lengths = shuffled_sentences(torch.arange(regions)[:, None, None].expand(-1, 4, 1))
    found = {
        tuple(row[:length, 0].unique_consecutive().tolist())
        for row, length in zip(sentences, lengths, strict=True)
    }
    assert len(found) == len(lengths) == orders
    assert all(sorted(order) == list(range(regions)) for order in found)


def test_a_bag_holds_likely_distinct_objects_and_the_whole_picture():
    good, twin, thin, tiny, unlikely = (
        [0, 0, 40, 40],
        [2, 2, 42, 42],
        [0, 50, 100, 60],
        [90, 90, 95, 95],
        [50, 50, 90, 90],
    )
    boxes = torch.tensor([good, twin, thin, tiny, unlikely], dtype=torch.float32)
    objectness, whole = torch.tensor([0.99, 0.98, 0.97, 0.96, 0.8]), [0, 0, 200, 100]
    assert draw_bag(boxes, objectness, (100, 200)).tolist() == [good, whole]
    assert draw_bag(boxes[2:], objectness[2:], (100, 200)).tolist() == [thin, whole]


def test_a_place_is_sines_and_cosines_of_its_centre_and_size():
    places = PlaceWords(4, 128)
    places.layers = torch.nn.Identity()
    waves = places(torch.tensor([[20.0, 10, 60, 40]]), (50, 200))[0]
    for row, value in enumerate([0.2, 0.5, 0.2, 0.6]):
        angle = 2 * math.pi * value * 1.2 ** (35 - 32)
        assert waves[row, 70:72].tolist() == pytest.approx([math.sin(angle), math.cos(angle)], abs=1e-5)


def test_the_caption_loss_averages_over_all_rows_and_both_directions():
    torch.manual_seed(0)
    bags = Tagged(torch.randn(4, 8) / 8, torch.tensor([1, 1, 2, 7]))
    captions = Tagged(torch.randn(3, 8) / 8, torch.tensor([1, 2, 2]))

    def one_way(rows, columns):
        total = 0
        for vector, image_id in zip(rows.vectors, rows.image_ids, strict=True):
            matches = (30 * columns.vectors @ vector).log_softmax(0)[columns.image_ids == image_id]
            total -= matches.mean() if len(matches) else 0
        return total / len(rows.vectors)

    torch.testing.assert_close(
        contrastive_loss(bags, captions), (one_way(bags, captions) + one_way(captions, bags)) / 2
    )


@pytest.mark.parametrize("boxes", [[], [[8.0, 8, 40, 40]]])
def test_box_losses_reach_the_backbone_with_or_without_boxes(clip, boxes):
    torch.manual_seed(0)
    reader = WordReader(EncoderParams(backend="open_clip", model=clip), "float32")
    model, boxes = Baron("", "resnet18", False, 32), torch.tensor(boxes).view(-1, 4)
    photo = BoxedPhoto(
        torch.rand(3, 64, 64) * 255, boxes, torch.full((len(boxes),), 3), None, None, boxes[:0]
    )
    base, params = reader.embed_texts(["a", "b"]), BaronParams(train_proposals=8, regions_per_photo=4)
    losses = box_losses(model, reader, [photo], base, torch.tensor([0, 3]), params)
    assert all(loss.isfinite() for loss in losses.values())
    assert bool(losses["loss_box"]) == bool(len(boxes))
    losses["loss_class"].backward()
    assert model.resnet.base.layer2[0].conv1.weight.grad.any()


@pytest.mark.slow
def test_the_coco_synonyms_profile_in_two_processes(tmp_path, clip, instruct_model, wmt19_ports):
    project = Project(tmp_path)
    project.environment["CUDA_VISIBLE_DEVICES"] = ""
    detector = {
        "backbone": "resnet18",
        "backbone_weights": None,
        "caffe_style": False,
        "steps": 2,
        "image_size": 72,
    }
    detector |= {"batches_per_step": 2, "train_proposals": 8, "regions_per_photo": 4, "test_proposals": 8}
    values = {
        "data.root": str(scenes.coco(tmp_path / "datasets")),
        "describe.model": instruct_model,
        "backtranslate.backend": "transformers",
        "backtranslate.model": wmt19_ports,
        "backtranslate.pivots": ["ru"],
        "encoder.model": clip,
        "encoder.pretrained": None,
        "launch.processes": 2,
    }
    project.configure("coco-synonyms", values | {f"baron.{key}": value for key, value in detector.items()})
    project.run("dvc", "repro")
    figures = project.metrics["coco"]
    assert all(0 <= figures["name"][key]["mean"] <= 100 for key in ("synonyms", "held_out_synonyms"))
    assert figures["multimodal"]["AP50"] is figures["vision"]["AP50"] is None
    assert "loss_caption" in (project.root / "reports/plots/detector_loss.json").read_text()
