"""The sources of `frozen`'s boxes: DETR, the box head and templates."""

import numpy as np
import polars as pl
import pytest
import torch
from PIL import Image
from torchvision.ops import box_iou, clip_boxes_to_image

import vocal
from vocal.bank.bank import Bank
from vocal.detectors.detr import box_head, templates
from vocal.detectors.detr.box_head_photos import HeadPhoto, head_photos
from vocal.detectors.detr.network import Detr, DetrView
from vocal.detectors.detr.proposals import Proposer
from vocal.detectors.detr.train_box_head import train_box_head
from vocal.params import RegionParams
from vocal.support.errors import VocalError
from vocal.support.pretrained import load_pretrained
from vocal.support.resume import Resumable
from vocal.support.runtime import Runtime

PHOTO = Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 96, 3), dtype=np.uint8))
FLOAT32 = Runtime("float32")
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
    folded = Detr(RegionParams(model=str(tmp_path), image_size=64), FLOAT32)
    assert not list(folded._model.model.backbone.buffers())
    with torch.no_grad():
        expected = plain.cpu()(**processor(images=PHOTO, do_resize=False, return_tensors="pt"))
    queries = folded.view(PHOTO).queries.cpu()
    centres, sizes = expected.pred_boxes[0].split(2, 1)
    corners = torch.cat([centres - sizes / 2, centres + sizes / 2], 1).clamp(0, 1)
    torch.testing.assert_close(queries[:, :4], corners, atol=2e-3, rtol=0)
    torch.testing.assert_close(queries[:, 4], 1 - expected.logits[0].softmax(1)[:, -1], atol=2e-3, rtol=0)


def trained_on_squares(steps, checkpoint=None, dies_at=None):
    torch.manual_seed(0)
    truths = [squares(corner) for corner in (16 * torch.randint(0, 5, (12, 2))).tolist()]
    maps = [box_head.inputs_of(planted([truth], (128, 128))) for truth in truths]
    photos = [HeadPhoto({"image_id": i}, 1, truth / 128, truth[:0]) for i, truth in enumerate(truths)]
    seen = []

    def maps_of(photo):
        if len(seen) == dies_at:
            raise KeyboardInterrupt
        seen.append(photo)
        return maps[photo.image["image_id"]], torch.tensor([128] * 4)

    return train_box_head(box_head.BoxHead("network", [16] * 3), photos, maps_of, steps, 0, checkpoint), seen


def test_the_box_heads_training_goes_on_after_a_kill(tmp_path, monkeypatch):
    monkeypatch.setattr(Resumable, "reached", Resumable.save)
    with pytest.raises(KeyboardInterrupt):
        trained_on_squares(6, tmp_path / "state.pt", dies_at=4)
    resumed, seen = trained_on_squares(6, tmp_path / "state.pt")
    assert len(seen) == 2
    assert resumed.key == trained_on_squares(6)[0].key


def test_the_box_head_is_taught_neither_crowds_nor_boxes_without_a_class():
    images = pl.DataFrame({"image_id": [1, 2], "source_id": [1, 2], "width": 100, "height": 50})
    boxes = pl.DataFrame(
        {"image_id": 1, "class_id": [3, None, 3], "crowd": [False, False, True], "x1": [10.0, 20, 30]}
    ).with_columns(y1=5.0, x2=50.0, y2=25.0)
    boxed, empty = head_photos(images, boxes, 0.5, 0)
    torch.testing.assert_close(boxed.boxes, torch.tensor([[0.1, 0.1, 0.5, 0.5]]))
    assert boxed.skipped[:, 0].tolist() == pytest.approx([0.2, 0.3])
    with pytest.raises(VocalError, match="no training photo has a box"):
        train_box_head(box_head.BoxHead("network", [16] * 3), [empty], None, 1, 0)


def test_the_box_head_learns_to_box_objects_in_new_places(tmp_path):
    trained_on_squares(150)[0].save(tmp_path / "head.pt")
    truth = squares((16, 32), (112, 96))
    view = planted([truth], (192, 160))
    found = in_pixels(box_head.BoxHead.load(tmp_path / "head.pt").propose(view, 10), view)
    assert (box_iou(truth, found).amax(1) >= 0.5).all()


def test_the_box_head_adds_only_new_boxes_and_only_for_its_own_detr(detr):
    params = RegionParams(model=detr, image_size=128, extra_boxes=7)
    shipped = Proposer(params, FLOAT32)
    assert len(shipped.extra_boxes(shipped.start(PHOTO))[0]) == 0
    network = Detr(params, FLOAT32).weights
    proposer, other = (Proposer(params, FLOAT32, box_head.BoxHead(network, [8, 8, 32]).eval()) for _ in "ab")
    more, objectness = proposer.extra_boxes(proposer.start(PHOTO))
    assert len(more) == len(objectness) == 7
    assert box_iou(more, proposer.detr_boxes(proposer.start(PHOTO))[0]).max() < 0.7
    assert not other.extra_boxes(other.start(PHOTO))[0].equal(more)


def test_a_centernet2_checkpoint_gives_the_extra_boxes(detr, tmp_path):
    pytest.importorskip("detectron2", reason="needs the conda environment")
    from vocal.detectors.detectron.centernet2.checkpoints import Checkpoint
    from vocal.detectors.detectron.centernet2.model import CenterNet2

    torch.manual_seed(0)
    model = CenterNet2("resnet18", 32, 3, class_bias=True, masks=False).eval()
    Checkpoint(model, "encoder", released=False).save(tmp_path / "c.pt")
    params = RegionParams(model=detr, image_size=128, extra_boxes=7, centernet2=tmp_path / "c.pt")
    proposer = Proposer(params, FLOAT32)
    found, objectness = proposer.extra_boxes(proposer.start(PHOTO))
    doubled = torch.from_numpy(np.array(PHOTO.resize((192, 128), Image.Resampling.BILINEAR)))
    with torch.no_grad():
        own = model([doubled.permute(2, 0, 1)], 2000).boxes[0] / 2
    assert len(found) == 7
    assert objectness.diff().max() <= 0
    assert box_iou(found, clip_boxes_to_image(own, (64, 96))).amax(1).min() > 0.99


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
    proposer = Proposer(RegionParams(model=detr, image_size=64), FLOAT32)
    boxes, objectness = proposer.detr_boxes(proposer.start(PHOTO))
    seen, missed = (PHOTO, boxes[objectness.argmax()]), (PHOTO, torch.tensor(SPECK))
    assert proposer.template([seen]) is proposer.template([seen, missed, seen]) is None
    assert proposer.template([missed, seen, missed, missed]).width == pytest.approx(4)
    switched_off = Proposer(RegionParams(model=detr, image_size=64, templates=False), FLOAT32)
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
