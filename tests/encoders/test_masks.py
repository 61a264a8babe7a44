"""Masks, from a stand-in SAM with random weights, against transformers' own way of running it."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
import transformers
from PIL import Image, ImageDraw
from pycocotools.coco import COCO

import vocal
from tests.cli.test_commands import command  # noqa: F401
from tests.clips import crossing, write_clip
from tests.detectors.test_library import noise
from vocal.encoders.sam import SAM, Sam
from vocal.support.runtime import Runtime


@pytest.fixture(scope="module")
def sam(tmp_path_factory):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_attention_heads": 2, "mlp_dim": 32}
    grid = {"image_size": 64, "patch_size": 8}
    vision = {"output_channels": 32, "num_hidden_layers": 1, "num_pos_feats": 16, "window_size": 4}
    config = transformers.SamConfig(
        vision_config=sizes | grid | vision | {"initializer_range": 0.2},
        prompt_encoder_config=grid | {"hidden_size": 32},
        mask_decoder_config=sizes | {"iou_head_hidden_dim": 32},
        initializer_range=0.2,
    )
    transformers.SamModel(config).save_pretrained(folder := tmp_path_factory.mktemp("sam"))
    square = {"height": 64, "width": 64}
    transformers.SamImageProcessor(size={"longest_edge": 64}, pad_size=square).save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize("size", [(128, 80), (48, 128)])
def test_a_mask_is_transformers_own_inside_its_box_and_empty_outside(sam, size):
    photo, boxes = noise(1, size), [[4.0 + i, 2.0 * i, 44.0, 70.0] for i in range(18)]
    processor = transformers.SamProcessor(transformers.AutoImageProcessor.from_pretrained(sam))
    inputs = processor(photo, input_boxes=[boxes], return_tensors="pt")
    with torch.no_grad():
        logits = transformers.SamModel.from_pretrained(sam)(**inputs, multimask_output=False).pred_masks
    (expected,) = processor.post_process_masks(
        logits, inputs["original_sizes"], inputs["reshaped_input_sizes"]
    )
    assert 0.2 < expected.float().mean() < 0.8
    for box, mask, (whole,) in zip(
        boxes, Sam(sam, Runtime("float32")).masks(photo, boxes), expected.numpy(), strict=True
    ):
        inside = np.s_[int(box[1]) : 70, int(box[0]) : 44]
        assert (mask[inside] == whole[inside]).mean() > 0.9
        assert mask.sum() == mask[inside].sum()


def test_the_default_sam_outlines_a_disc_in_a_wide_photo():
    photo, disc = Image.new("RGB", (400, 160), "white"), Image.new("1", (400, 160))
    ImageDraw.Draw(disc).ellipse(box := (260, 30, 360, 130), 1)
    photo.paste("navy", mask=disc)
    ((mask,), wanted) = Sam(SAM, Runtime()).masks(photo, [box]), np.asarray(disc)
    assert (mask & wanted).sum() / (mask | wanted).sum() > 0.93


def test_in_bfloat16_a_box_prompt_keeps_its_pixels(sam):
    """bfloat16 has eight bits, so it would give these boxes of a large photo the same corners."""
    network, prompts = Sam(sam, Runtime("bfloat16")), []
    boxes = [[1000.0 + shift, 1000.0, 1900.0 + shift, 1100.0] for shift in (0, 1)]
    model, _ = network._network
    model.prompt_encoder.register_forward_hook(lambda _, __, output: prompts.append(output[0]))
    for one in (network, exact := Sam(sam, Runtime("float32"))):
        exact._network = network._network
        assert len(list(one.masks(noise(1, (2000, 1200)), boxes))) == 2
    assert prompts[0].equal(prompts[1])
    assert not prompts[0][0, 0].equal(prompts[0][0, 1])


def test_the_command_exports_and_draws_the_librarys_masks(command, sam, checkpoint):  # noqa: F811
    job = "detect", "photos/wide.png", "--classes", "mug"
    assert command(*job) == 0
    plain = Path("detections/drawn/wide.png.jpg").read_bytes()
    found = vocal.Detector("mug", checkpoint=checkpoint).detect("photos/wide.png", 0, masks=sam)
    for _ in ("fresh", "resumed"):
        assert command(*job, "--mask-model", sam) == 0
        labels = COCO("detections/detections.json")
        np.testing.assert_array_equal(
            [labels.annToMask(row) for row in labels.anns.values()], [one.mask for one in found]
        )
    assert Path("detections/drawn/wide.png.jpg").read_bytes() != plain
    assert command(*job) == 0
    assert json.loads(Path("detections/detections.json").read_text())["annotations"][0]["segmentation"] == []


def test_a_videos_table_has_masks(command, sam):  # noqa: F811
    assert (
        command("detect", str(write_clip("a.mp4", crossing(2))), "--classes", "mug", "--mask-model", sam) == 0
    )
    assert pl.read_parquet("detections/tracks/a.mp4.parquet")["mask"].str.len_bytes().min() > 0


def test_another_kind_of_model_or_a_missing_device_is_refused(command, dino):  # noqa: F811
    assert "it accepts a SAM" in command("detect", "photos", "--classes", "mug", "--mask-model", dino)
    assert "the device cannot be 'cuda:99'" in command(
        "detect", "photos", "--classes", "mug", "--device", "cuda:99"
    )
