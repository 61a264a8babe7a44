"""A file of another kind, given as a bank or a checkpoint."""

import zipfile
from fractions import Fraction

import onnx
import pytest
import safetensors.torch
import torch
from PIL import Image

import vocal
from vocal.detectors.loading import load_model
from vocal.support.runtime import Runtime
from vocal.support.tensor_files import save_tensors


def zipped(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a.txt", "")


def exported(path):
    onnx.save(onnx.helper.make_model(onnx.helper.make_graph([], "g", [], [])), path)


NO_WEIGHTS = [
    ("fast.onnx", exported, "an ONNX model"),
    ("fast.pt", exported, "an ONNX model"),
    ("a.jpg", lambda path: Image.new("L", (8, 8)).save(path), "a picture"),
    ("set.zip", zipped, "a ZIP file"),
    ("names.yaml", lambda path: path.write_text("mug:"), "a text file"),
    ("a.pt", lambda path: path.write_text("version https://git-lfs.github.com/spec/v1"), "a Git LFS pointer"),
    ("a.pt", lambda path: path.touch(), "an empty file"),
]


@pytest.mark.parametrize(
    ("name", "write", "kind"),
    [
        *NO_WEIGHTS,
        ("best.pt", lambda path: torch.save({"model": Fraction(1)}, path), "another program's weights"),
        ("a.pt", lambda path: safetensors.torch.save_file({"a": torch.ones(1)}, path), "another program's"),
        ("a.pt", lambda path: save_tensors(path, "frozen detector", 1, {}), "a frozen detector"),
    ],
)
def test_as_a_bank(tmp_path, name, write, kind):
    write(tmp_path / name)
    with pytest.raises(vocal.VocalError, match=f"{name}: not a VOCAL classifier bank, but {kind}"):
        vocal.Detector(bank=tmp_path / name)


@pytest.mark.parametrize(("name", "write", "kind"), NO_WEIGHTS)
def test_as_a_checkpoint(tmp_path, name, write, kind):
    write(tmp_path / name)
    with pytest.raises(vocal.VocalError, match=f"{name}: not a detector's checkpoint, but {kind}"):
        load_model(tmp_path / name, Runtime())


def test_a_bank_that_is_cut_off_is_still_called_damaged(tmp_path):
    save_tensors(path := tmp_path / "a.pt", "classifier bank", 1, {})
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(vocal.VocalError, match="damaged"):
        vocal.Detector(bank=path)
