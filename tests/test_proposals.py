"""The sources of `frozen`'s boxes: DETR, the box head and templates."""

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.ops import box_iou

import vocal
from vocal.classifiers.bank import Bank
from vocal.detectors.frozen import box_head, templates
from vocal.detectors.frozen.detr import Detr, DetrView
from vocal.detectors.frozen.proposals import Proposer
from vocal.detectors.frozen.train_box_head import train_box_head
from vocal.params import RegionParams
from vocal.support.pretrained import load_pretrained

PHOTO = Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 96, 3), dtype=np.uint8))
SPECK = [40.0, 30, 44, 34]  # far smaller than any box of the stand-in DETR


def planted(kinds, size=(320, 256)):
    """Noisy maps in which the boxes (N, 4) of each kind light up a channel of their own."""
    maps = []
    for stride in box_head.STRIDES:
        level = 0.1 * torch.randn(16, size[1] // stride, size[0] // stride)
        for channel, boxes in enumerate(kinds):
            for x1, y1, x2, y2 in (boxes // stride).long():
                level[channel, y1:y2, x1:x2] += 1
        maps.append(level)
    return DetrView(torch.empty(0, 5), maps, maps[-1], size)


def squares(*corners, side=48):
    corners = torch.tensor(corners, dtype=torch.float32)
    return torch.cat([corners, corners + side], 1)


def in_pixels(found, view):
    return found[:, :4].cpu() * torch.tensor(view.size * 2)


def test_folding_the_norms_leaves_detrs_boxes_as_they_were(detr, tmp_path):
    torch.manual_seed(0)
    plain = load_pretrained("AutoModelForObjectDetection", detr)
    processor = load_pretrained("AutoImageProcessor", detr)
    for name, buffer in plain.model.backbone.named_buffers():
        buffer.uniform_(*((0.5, 1.5) if name.endswith(("weight", "running_var")) else (-0.5, 0.5)))
    for part in (plain, processor):
        part.save_pretrained(tmp_path)
    folded = Detr(RegionParams(model=str(tmp_path), image_size=64), "float32")
    assert not list(folded._model.model.backbone.buffers())
    with torch.no_grad():
        expected = plain.cpu()(**processor(images=PHOTO, do_resize=False, return_tensors="pt"))
    queries = folded.view(PHOTO).queries.cpu()
    centres, sizes = expected.pred_boxes[0].split(2, 1)
    corners = torch.cat([centres - sizes / 2, centres + sizes / 2], 1).clamp(0, 1)
    torch.testing.assert_close(queries[:, :4], corners, atol=2e-3, rtol=0)
    torch.testing.assert_close(queries[:, 4], 1 - expected.logits[0].softmax(1)[:, -1], atol=2e-3, rtol=0)


def test_the_box_head_learns_to_box_objects_in_new_places(tmp_path):
    torch.manual_seed(0)
    truths = [squares(corner) for corner in (16 * torch.randint(0, 5, (12, 2))).tolist()]
    photos = [(box_head.inputs_of(planted([truth], (128, 128))), truth) for truth in truths]
    train_box_head(photos, "network", 150, 0).save(tmp_path / "head.pt")
    truth = squares((16, 32), (112, 96))
    view = planted([truth], (192, 160))
    found = in_pixels(box_head.BoxHead.load(tmp_path / "head.pt").propose(view, 10), view)
    assert (box_iou(truth, found).amax(1) >= 0.5).all()


def test_the_box_head_adds_only_new_boxes_and_only_for_its_own_detr(detr, tmp_path, monkeypatch):
    params = RegionParams(model=detr, image_size=128, extra_boxes=7)
    assert len(Proposer(params, "float32").extra_boxes(PHOTO)[0]) == 0
    box_head.BoxHead(Detr(params, "float32").weights, [8, 8, 32]).save(tmp_path / "head.pt")
    monkeypatch.setattr(box_head, "SHIPPED", tmp_path / "head.pt")
    proposer = Proposer(params, "float32")
    more, objectness = proposer.extra_boxes(PHOTO)
    assert len(more) == len(objectness) == 7
    assert box_iou(more, proposer.detr_boxes(PHOTO)[0]).max() < 0.7


@pytest.mark.parametrize("count", [1, 3])
def test_a_template_finds_its_own_kind_of_object_and_no_other(count):
    torch.manual_seed(0)
    parts = []
    for example in squares((32, 48), (160, 16), (96, 160))[:count]:
        view = planted([example[None]])
        parts.append(
            (templates.pattern_of(view, example / torch.tensor(view.size * 2)), torch.full((2,), 48.0))
        )
    wanted, other = squares((16, 16), (240, 176)), squares((128, 96))
    view = planted([wanted, other])
    found = templates.find_windows(view, templates.merged(parts, "network"))
    assert (box_iou(wanted, in_pixels(found, view)[:2]).amax(1) >= 0.7).all()
    assert found[box_iou(in_pixels(found, view), other)[:, 0] > 0.3, 4].sum() < 0.05 < found[1, 4]


def test_only_a_class_that_detr_misses_gets_a_template(detr):
    proposer = Proposer(RegionParams(model=detr, image_size=64), "float32")
    boxes, objectness = proposer.detr_boxes(PHOTO)
    seen, missed = (PHOTO, boxes[objectness.argmax()]), (PHOTO, torch.tensor(SPECK))
    assert proposer.template([seen]) is proposer.template([seen, missed, seen]) is None
    assert proposer.template([missed, seen, missed, missed]).width == pytest.approx(4)
    switched_off = Proposer(RegionParams(model=detr, image_size=64, templates=False), "float32")
    assert switched_off.template([missed]) is None


def test_a_bank_keeps_its_templates_and_they_serve_one_class(checkpoint, tmp_path):
    PHOTO.save(tmp_path / "a.png")
    (tmp_path / "v.yaml").write_text(f"mug:\nspeck: {{examples: [{{image: a.png, box: {SPECK}}}]}}")
    built = vocal.Detector(vocabulary=tmp_path / "v.yaml", checkpoint=checkpoint)
    built.save(tmp_path / "bank.pt")
    assert list(Bank.load(tmp_path / "bank.pt").templates) == [1]
    found = vocal.Detector(bank=tmp_path / "bank.pt", checkpoint=checkpoint).detect(PHOTO, 0)
    assert found == built.detect(PHOTO, 0)
    alone = vocal.Detector("mug", checkpoint=checkpoint).detect(PHOTO, 0)
    assert [d.box for d in found if d.name == "mug"] == [d.box for d in alone]
    assert {d.box for d in found if d.name == "speck"} - {d.box for d in alone}
