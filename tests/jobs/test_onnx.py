"""`vocal export` on stand-in networks, against the library in float32."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from PIL import ExifTags, Image
from torchvision.ops import box_iou

import vocal
from tests import tiny_models
from tests.detectors.fewshot.test_library import LEFT, pair
from tests.manual import code_in
from tests.releases.running import command, force_float32
from vocal.detectors import loading
from vocal.detectors.cosine.scorer import CosineScorer
from vocal.detectors.fewshot.graph import LEAST_SCORE
from vocal.formats.photos import open_photo
from vocal.jobs import onnx_trace

ONLY_RUNTIME = (
    "import sys; sys.modules.update(dict.fromkeys(['vocal', 'torch', 'onnx', 'transformers', 'cv2']))\n"
)


def scene(size, seed=0):
    """Without flat areas, in which windows would tie."""
    cells = np.random.default_rng(seed).integers(0, 256, (24, 32, 3), dtype=np.uint8)
    return Image.fromarray(cells).resize(size, Image.Resampling.BICUBIC)


@pytest.fixture(scope="module", autouse=True)
def float32(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        force_float32(patch)
        patch.setenv("VOCAL_CACHE", str(tmp_path_factory.mktemp("cache")))
        loading._load.cache_clear()
        yield
        loading._load.cache_clear()


@pytest.fixture(scope="module")
def exported(float32, owl_checkpoint, tmp_path_factory):
    """A detector with names, fitted heads, tiles and windows, and the folder of its model."""
    folder, photo = tmp_path_factory.mktemp("exported"), scene((640, 480))
    examples = {
        "dot": [(photo, (x, 100, x + 16, 116)) for x in (100, 500)],
        "b": photo.crop((9, 9, 300, 200)),
    }
    detector = vocal.Detector('red-cat, "café", dot_with_cat', examples=examples, checkpoint=owl_checkpoint)
    assert detector.tiles == 2
    detector.save(folder / "bank.pt")
    export(folder, f"--checkpoint={owl_checkpoint}")
    return detector, folder


@pytest.fixture(scope="module")
def session(exported):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(exported[1] / "model.onnx", options)


def export(folder, *options):
    command("export", f"--bank={folder / 'bank.pt'}", f"--out={folder / 'model.onnx'}", *options)


def assert_agree(expected, boxes, scores, labels):
    """Pixels are rounded differently, so a few near ties go the other way."""
    theirs = torch.tensor([(*one.box, one.score, expected.names.index(one.name)) for one in expected])
    boxes, scores, labels = map(torch.as_tensor, (boxes, scores, labels))
    same = (box_iou(theirs[:, :4], boxes) > 0.97) & (theirs[:, 5:] == labels)
    same &= (theirs[:, 4:5].logit(1e-4) - scores.logit(1e-4)).abs() < 0.1
    for found in (same.any(1), same.any(0)):
        assert found.float().mean() > 0.85
    assert set(labels.tolist()) == set(theirs[:, 5].tolist())
    assert (scores.diff() <= 0).all()


@pytest.mark.slow
@pytest.mark.parametrize("size", [(640, 480), (480, 640)])
def test_the_model_finds_what_the_library_does(exported, session, size):
    photo = scene(size, 1)
    assert_agree(exported[0].detect(photo, LEAST_SCORE), *session.run(None, {"image": np.asarray(photo)}))


@pytest.mark.slow
def test_the_model_is_valid_tells_its_classes_and_takes_any_size(exported, session):
    detector, folder = exported
    onnx.checker.check_model(folder / "model.onnx")
    assert str(Path(vocal.__file__).parent).encode() not in (folder / "model.onnx").read_bytes()
    facts = session.get_modelmeta().custom_metadata_map
    stated = [json.loads(facts[key]) for key in ("names", "threshold", "usual_size")]
    assert stated == [detector.names, 0.25, [640, 480]]
    for width, height in ((1, 1), (3000, 2), (64, 96)):
        boxes, _, _ = session.run(None, {"image": np.zeros((height, width, 3), np.uint8)})
        assert len(boxes)
        assert ((boxes >= 0) & (boxes <= [width, height] * 2)).all()


def nodes_of(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            for branch in (attribute.g, *attribute.graphs):
                yield from nodes_of(branch)


@pytest.mark.slow
def test_the_graph_has_no_antialiased_resize_which_most_runtimes_lack(exported):
    model = onnx.load(exported[1] / "model.onnx")
    nodes = [node for part in (model.graph, *model.functions) for node in nodes_of(part)]
    assert "Conv" in {node.op_type for node in nodes}
    assert [node.name for node in nodes for a in node.attribute if a.name == "antialias" and a.i] == []


@pytest.mark.slow
def test_the_docs_example_needs_only_the_runtime_and_turns_a_phone_photo(exported, session):
    (detector, folder), exif = exported, Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    scene((480, 640), 2).save(folder / "photo.jpg", exif=exif)
    program = [sys.executable, "-X", "utf8", "-c", ONLY_RUNTIME + code_in("deploy.md", before="## YOLO")]
    result = subprocess.run(program, cwd=folder, capture_output=True, encoding="utf-8", check=True)
    assert result.stderr == ""
    rows = [line.split() for line in result.stdout.splitlines()]
    boxes, scores, labels = session.run(None, {"image": np.asarray(open_photo(folder / "photo.jpg"))})
    assert [row[0] for row in rows] == [detector.names[label] for label in labels[scores > 0.25]]
    np.testing.assert_allclose(np.array([row[2:] for row in rows], float), boxes[scores > 0.25], atol=0.06)


@pytest.mark.parametrize("examples", [None, {"mug": (pair("red", "blue"), LEFT)}], ids=["named", "shown"])
@torch.no_grad()
def test_the_graph_without_tiles_agrees_too_and_leaves_the_librarys_networks_alone(owl_checkpoint, examples):
    detector, photo = vocal.Detector("mug", examples=examples, checkpoint=owl_checkpoint), scene((200, 300))
    found = detector.as_module(photo.size if examples else (96, 72))[0](torch.from_numpy(np.array(photo)))
    assert_agree(detector.detect(photo, LEAST_SCORE), *found)


@torch.no_grad()
def test_the_graph_agrees_on_a_photo_of_another_aspect_ratio(owl_checkpoint):
    examples = {"mug": (pair("red", "blue"), LEFT)}
    detector, photo = vocal.Detector("mug", examples=examples, checkpoint=owl_checkpoint), scene((200, 400))
    found = detector.as_module((400, 200))[0](torch.from_numpy(np.array(photo)))
    assert_agree(detector.detect(photo, LEAST_SCORE), *found)


def refusal(folder, *options):
    before = {file: file.read_bytes() for file in folder.iterdir() if file.is_file()}
    with pytest.raises(AssertionError) as refused:
        export(folder, *options)
    assert {file: file.read_bytes() for file in folder.iterdir() if file.is_file()} == before
    return str(refused.value)


@pytest.mark.slow
def test_only_an_unedited_export_is_replaced(exported, owl_checkpoint, tmp_path, monkeypatch, capsys):
    for name in ("bank.pt", "model.onnx"):
        (tmp_path / name).write_bytes((exported[1] / name).read_bytes())
    monkeypatch.setattr(onnx_trace, "of_any_size", lambda _: onnx.ModelProto())
    export(tmp_path, f"--checkpoint={owl_checkpoint}", "--size=900 X 100")
    assert "is searched whole" in capsys.readouterr().err
    model = onnx.load(tmp_path / "model.onnx")
    assert "[900, 100]" in [entry.value for entry in model.metadata_props]
    model.doc_string = "mine"
    for content in (model.SerializeToString(), b"notes", b""):
        (tmp_path / "model.onnx").write_bytes(content)
        assert "model.onnx: not a model as VOCAL exported it" in refusal(tmp_path)
    assert "is a folder" in refusal(tmp_path, f"--out={tmp_path}")


def test_a_bank_that_cannot_be_exported_gets_one_line(checkpoint, siglip, dino, owl, owlv2, tmp_path):
    (folder := tmp_path / "out").mkdir()
    assert "bank.pt: no such file" in refusal(folder)
    on_crops = CosineScorer.load(tiny_models.owl_detector(tmp_path / "crops.pt", siglip, dino, owl))
    on_crops.networks["encoder"]["regions"] = "crops"
    on_crops.save(tmp_path / "crops.pt")
    for stored, cause in (
        (tiny_models.owl_detector(tmp_path / "v2.pt", siglip, dino, owlv2), "it is for OWLv2"),
        (tmp_path / "crops.pt", "its encoder reads each box as a crop"),
        (checkpoint, "it is not for OWL-ViT"),
    ):
        vocal.Detector("mug", checkpoint=stored).save(folder / "bank.pt")
        assert f"bank.pt cannot be exported: {cause}" in refusal(folder, f"--checkpoint={stored}")
    on_owl = tiny_models.owl_detector(tmp_path / "v1.pt", siglip, dino, owl)
    vocal.Detector("mug", checkpoint=on_owl).save(folder / "bank.pt")
    assert "layout is for a small or nano" in refusal(folder, f"--checkpoint={on_owl}", "--layout=YOLO")
    assert "--layout cannot be 'coco'" in refusal(folder, "--layout=coco")
    (folder / "bank.pt").write_bytes((folder / "bank.pt").read_bytes()[:900])
    assert "bank.pt: damaged" in refusal(folder)
    for size in ("640", "0x480", "99999x99999"):
        assert f"--size cannot be '{size}'" in refusal(folder, f"--size={size}")
