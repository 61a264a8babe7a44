"""Against the outputs of the authors' own code on synthetic weights (../shared/reference/oracle.md)."""

import csv
import tarfile
import zlib
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn.functional import normalize

pytest.importorskip("detectron2", reason="needs the conda environment")

from detectron2.structures import BitMasks

from vocal.detectors.detectron.centernet2.batches import LabelledPictures
from vocal.detectors.detectron.centernet2.cascade_loss import image_label_losses
from vocal.detectors.detectron.centernet2.checkpoints import Checkpoint
from vocal.detectors.detectron.centernet2.detector import SCORE_FLOOR, CascadeRegions
from vocal.detectors.detectron.centernet2.model import CenterNet2
from vocal.detectors.detectron.centernet2.proposal_loss import HeatTargets, heat_targets
from vocal.detectors.detectron.centernet2.train import step_losses
from vocal.detectors.detectron.photos import BoxedPhoto
from vocal.detectors.selection import select_detections
from vocal.params import CenterNet2Params

LEVELS = ["p3", "p4", "p5", "p6", "p7"]
SETTINGS = CenterNet2Params(batches_per_step=1, train_proposals=256)


@pytest.fixture(scope="module")
def golden(shared):
    with np.load(shared / "reference/golden.npz") as arrays:
        return {k: v.tolist() if v.dtype.kind == "U" else torch.from_numpy(v) for k, v in arrays.items()}


@pytest.fixture(scope="module")
def listing(shared):
    with (shared / "reference/state_dict.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    return [row | {"shape": tuple(map(int, row["shape"].split(",")))} for row in rows]


def generated(row):
    z = np.random.RandomState(zlib.crc32(row["key"].encode())).standard_normal(row["shape"])
    if row["rule"] == "affine":
        z = float(row["a"]) + float(row["b"]) * z
    elif row["rule"] == "exp":
        z = np.exp(float(row["b"]) * z)
    elif row["rule"] == "centred":
        flat = z.reshape(len(z), -1)
        z = ((flat - flat.mean(1, keepdims=True)) * float(row["b"]) / flat.shape[1] ** 0.5).reshape(z.shape)
    return torch.from_numpy(z.astype(np.float32))


@pytest.fixture(scope="module")
def models(listing, golden, tmp_path_factory):
    """Each opened from a file in its publisher's layout: a training checkpoint, and a tar archive of one."""
    folder = tmp_path_factory.mktemp("released")
    state = {row["key"]: generated(row) for row in listing}
    extras = {"optimizer": {"state": {}}, "scheduler": {"rate": np.float64(0.1)}, "iteration": 89999}
    detic = {row["key"]: state[row["key"]] for row in listing if row["models"] == "both"}
    torch.save({"model": detic, **extras}, folder / "detic.pth")
    torch.save({"model": state, **extras}, folder / "mm.pth")
    with tarfile.open(folder / "mm.pth.tar", "w") as archive:
        archive.add(folder / "mm.pth", "mm.pth")
    opened = {"": Checkpoint.load(folder / "detic.pth"), "mm_": Checkpoint.load(folder / "mm.pth.tar")}
    for checkpoint in opened.values():
        assert checkpoint.released
        assert checkpoint.model.stored_classifier.shape == (1203, 512)
        checkpoint.model.roi_heads.install(golden["classifier"], torch.ones(20))
    for file in folder.iterdir():
        file.unlink()
    return {prefix: checkpoint.model for prefix, checkpoint in opened.items()}


@pytest.fixture(scope="module")
def photos(shared, golden):
    first = torch.from_numpy(np.array(Image.open(shared / "reference/image.png"))).permute(2, 0, 1)
    photos = []
    for name, pixels in (("a", first), ("b", first[:, 40:440, 100:600].flip(2))):
        boxes = golden[f"gt_boxes_{name}"].float()
        x1, y1, x2, y2 = boxes.double().T[..., None, None]
        y, x = torch.meshgrid(*(torch.arange(side) + 0.5 for side in pixels.shape[1:]), indexing="ij")
        ellipses = ((2 * x - x1 - x2) / (x2 - x1)) ** 2 + ((2 * y - y1 - y2) / (y2 - y1)) ** 2 <= 1
        outlined = torch.ones(len(boxes), dtype=torch.bool)
        classes = golden[f"gt_classes_{name}"]
        photos.append(BoxedPhoto(pixels, boxes, classes, BitMasks(ellipses), outlined, torch.empty(0, 4)))
    return photos


def close(found, wanted, tolerance):
    torch.testing.assert_close(found, wanted.to(found), atol=tolerance, rtol=0)


def paired(found, wanted, tolerance):
    """For each wanted row, the found row that equals it. Near-ties in score may swap rows or cut the last."""
    distance, rows = torch.cdist(wanted.float(), found.float(), p=torch.inf).min(1)
    assert len(found) == len(wanted)
    assert distance[:-1].max() <= tolerance
    return rows[:-1]


def same_losses(found, golden, prefix):
    wanted = {
        key.removeprefix(prefix): float(value) for key, value in golden.items() if key.startswith(prefix)
    }
    assert wanted
    assert {key: found[key].item() for key in wanted} == pytest.approx(wanted, rel=1e-4)


@pytest.mark.parametrize("class_bias", [False, True])
def test_keys_and_shapes(listing, class_bias):
    state = CenterNet2("resnet50", 512, 1203, class_bias, masks=True).state_dict()
    wanted = [
        row for row in listing if (class_bias or row["models"] == "both") and ".base.fc." not in row["key"]
    ]
    assert {key: tuple(value.shape) for key, value in state.items()} == {r["key"]: r["shape"] for r in wanted}


@torch.no_grad()
def test_features_proposals_and_cascade(models, photos, golden):
    model, bottom_up = models[""].eval(), {}
    with model.backbone.bottom_up.register_forward_hook(lambda _, __, output: bottom_up.update(output)):
        first = model([photos[0].pixels], 256)
    for name, maps in zip(["c3", "c4", "c5", *LEVELS], [*bottom_up.values(), *first.features], strict=True):
        assert list(maps.shape[1:]) == golden[f"{name}_shape"].tolist()
        close(maps[0, :: maps.shape[1] // 4], golden[f"{name}_slice"], 5e-4)
        close(maps[0].mean((1, 2)), golden[f"{name}_mean"], 1e-4)
        close(maps[0].std((1, 2), correction=0), golden[f"{name}_std"], 1e-4)
    close(first.logits[0], torch.cat([golden[f"{level}_heat_logit"].flatten() for level in LEVELS]), 1e-3)
    close(first.distances[0], torch.cat([golden[f"{level}_ltrb"].flatten(1).T for level in LEVELS]), 1e-3)
    rows = paired(first.boxes[0], golden["proposal_boxes"], 0.05)
    close(first.scores[0][rows], golden["proposal_scores"][:-1], 1e-4)
    boxes = [first.boxes[0][rows]]
    for stage in range(3):
        close(boxes[0], golden[f"stage{stage}_boxes_in"][:-1], 0.1)
        output = model.roi_heads.run_stage(stage, first.features, boxes, [(467, 625)])
        close(output.deltas, golden[f"stage{stage}_deltas"][:-1], 0.01)
        for prefix, variant in models.items():
            logits = variant.roi_heads.predictors[stage].cls_score(output.embeddings)
            close(logits, golden[f"{prefix}stage{stage}_logits"][:-1], 0.02)
        boxes = output.refined


@pytest.mark.parametrize("prefix", ["", "mm_"])
def test_detections_and_masks(models, photos, golden, prefix):
    regions = CascadeRegions(models[prefix].eval(), photos[0].pixels, 256, (467, 625))
    scores = regions.scores(normalize(golden["classifier"], dim=1).T)
    rows, classes = select_detections(regions.boxes, scores, SCORE_FLOOR, 300)
    wanted = torch.column_stack([golden[f"{prefix}det_boxes"], golden[f"{prefix}det_classes"]])
    order = paired(torch.column_stack([regions.boxes[rows], classes]), wanted, 0.1)
    close(scores[rows, classes][order], golden[f"{prefix}det_scores"][:-1], 2e-4)
    if not prefix:
        close(regions.mask_probabilities(rows[order[:8]].tolist()), golden["det_mask_probs"], 1e-3)


def test_proposal_targets(models, photos, golden):
    grid = models[""].grid([photo.pixels for photo in photos])
    targets = HeatTargets.stack([heat_targets(photo.boxes, photo.ignored, grid) for photo in photos])

    def by_level(values):
        return torch.cat([values[:, grid.levels == level].flatten(0, 1) for level in range(5)])

    close(by_level(targets.heat), golden["target_heat"], 1e-5)
    assert torch.repeat_interleave(by_level(targets.positives)).tolist() == sorted(
        golden["target_pos_index"].tolist()
    )
    assert by_level(targets.regressed).nonzero()[:, 0].tolist() == golden["target_reg_index"].tolist()
    close(by_level(targets.distances)[golden["target_reg_index"]], golden["target_reg_ltrb"], 1e-5)


def test_box_losses_and_gradients(models, photos, golden):
    model = models[""].train()
    model.roi_heads.install(golden["classifier"], torch.ones(20))  # 50 draws from 20 classes take them all
    losses = next(step_losses(model, SETTINGS, [photos]))
    assert len(losses) == 10
    same_losses(losses, golden, "box_loss_")
    parameters = [model.get_parameter(key) for key in golden["grad_keys"]]
    norms = [
        gradient.double().norm().item() for gradient in torch.autograd.grad(sum(losses.values()), parameters)
    ]
    assert norms == pytest.approx(golden["box_grad_norms"].tolist(), rel=2e-3)


@torch.no_grad()
def test_federated_loss(models, photos, golden):
    model, chances = models[""].train(), torch.zeros(20)
    chances[[0, 1, 3, 4, 7, 9, 11, 12, 14, 16, 19]] = 1
    model.roi_heads.install(golden["classifier"], chances)
    unmasked = [replace(photo, outlined=~photo.outlined) for photo in photos]  # only for speed
    losses = next(step_losses(model, SETTINGS.model_copy(update={"federated_classes": 12}), [unmasked]))
    same_losses(losses, golden, "fed_loss_")


@torch.no_grad()
def test_image_label_losses(models, photos, golden):
    def renamed(losses):
        return {key.removeprefix("image_"): value for key, value in losses.items()}

    batch = LabelledPictures([photo.pixels for photo in photos], [[5], [2, 17]])
    for prefix, model in models.items():
        losses = next(step_losses(model.train(), SETTINGS, [batch]))
        same_losses(renamed(losses), golden, f"{prefix}img_image_loss_")
    first = models[""](batch.pictures, int(golden["imgcut_num_proposals"]))
    sizes = [(467, 625), (400, 500)]
    losses = image_label_losses(models[""].roi_heads, first.features, first.boxes, sizes, batch.labels)
    same_losses(renamed(losses), golden, "imgcut_image_loss_")
