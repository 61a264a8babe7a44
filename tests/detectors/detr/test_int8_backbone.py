"""DETR's backbone in eight bits, against the same network in float32."""

import json

import pytest
import torch
import transformers
from PIL import Image

from vocal.detectors.detr import box_head, int8_backbone
from vocal.detectors.detr.network import Detr
from vocal.params import RegionParams
from vocal.support.runtime import Runtime, uses_int8

PHOTO = Image.effect_mandelbrot((90, 61), (-2, -1, 1, 1), 30).convert("RGB")


@pytest.fixture
def params(tmp_path, monkeypatch):
    """A stand-in with random weights and the real one's kind of backbone, as if bfloat16 were missing."""
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    if not uses_int8("auto"):
        pytest.skip("needs torch's x86 kernels, and no GPU")
    torch.manual_seed(0)
    backbone = transformers.TimmBackboneConfig(backbone="resnet26", out_indices=[1, 2, 3, 4])
    sizes = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1}
    model = transformers.DetrForObjectDetection(transformers.DetrConfig(backbone_config=backbone, **sizes))
    for name, buffer in model.model.backbone.named_buffers():
        buffer.uniform_(*((0.5, 1.5) if name.endswith(("weight", "running_var")) else (-0.1, 0.1)))
    for part in (model, transformers.DetrImageProcessor()):
        part.save_pretrained(tmp_path / "detr")
    return RegionParams(model=str(tmp_path / "detr"), image_size=96)


def test_the_maps_are_close_and_share_templates_but_no_cache(params, tmp_path, monkeypatch):
    exact = Detr(params, Runtime("float32"))
    ranges = int8_backbone.measure_ranges(exact.resnet, [exact.pixels(PHOTO.rotate(180))])
    monkeypatch.setattr(int8_backbone, "SHIPPED_RANGES", tmp_path / "ranges.json")
    int8_backbone.SHIPPED_RANGES.write_text(json.dumps({exact.weights: ranges}))
    rounded = Detr(params, Runtime("auto"))
    for found, wanted in zip(rounded.view(PHOTO).maps, exact.view(PHOTO).maps, strict=True):
        assert 0 < (found - wanted).norm() / wanted.norm() < 0.1
    assert rounded.identity == exact.identity
    assert rounded.key != exact.key == Detr(params, Runtime("float32")).key


def test_another_detr_than_the_measured_one_stays_in_float32(params):
    found, wanted = (
        Detr(params, Runtime(precision)).view(PHOTO).maps[-1] for precision in ("auto", "float32")
    )
    assert found.equal(wanted)


def test_the_shipped_ranges_are_for_the_shipped_box_heads_detr():
    assert int8_backbone.shipped_ranges(box_head.BoxHead.load(box_head.SHIPPED).network)
