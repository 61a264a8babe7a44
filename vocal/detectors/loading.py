"""Choosing and loading a model. One process loads each once."""

from functools import lru_cache
from pathlib import Path
from typing import cast

from vocal.bank.bank import KIND, VERSION, Bank
from vocal.detectors.cosine.base import FrozenKind
from vocal.detectors.exported import ExportedDetector, ExportedModel
from vocal.detectors.kinds import folders, frozen_folder, kind_in
from vocal.detectors.model import Model
from vocal.detectors.predictor import Predictor
from vocal.detectors.trained import file
from vocal.detectors.trained.average import AveragePredictor
from vocal.detectors.trained.model import TrainedModel
from vocal.encoders.identity import identity_of, same_space
from vocal.params import DETR, EncoderParams, RegionParams
from vocal.support.errors import VocalError
from vocal.support.file_kinds import ONNX, foreign_kind
from vocal.support.loading import LOADING
from vocal.support.pretrained import model_key
from vocal.support.runtime import Runtime
from vocal.support.tensor_files import kind_of, load_tensors, stated_kind


def load_classes(path: Path) -> Bank | file.TrainedDetector:
    """Whichever a `--bank` is."""
    if (kind := stated_kind(path)) == file.KIND:
        return file.TrainedDetector.load(path)
    if not kind and foreign_kind(path) == ONNX:
        return ExportedDetector.load(path)
    content = load_tensors(path, KIND, VERSION)
    return file.TrainedDetector.of_student(content) if content.get("student") else Bank.unpacked(content)


def trained_predictor(trained: file.TrainedDetector, banks: Model | None, runtime: Runtime) -> Predictor:
    """`banks` is the model of the bank that it holds, if it has one."""
    if isinstance(trained, ExportedDetector):
        return Predictor(ExportedModel(trained, runtime), trained, split_long=False)
    with runtime.exclusive():
        model = TrainedModel(trained, runtime)
    if banks:
        return AveragePredictor(model, trained, Predictor(banks, trained.bank))
    return Predictor(model, trained, split_long=trained.architecture == file.STUDENT)


def default_model(name: str | None, bank: Bank | None, runtime: Runtime) -> Model:
    """The shipped detector with the proposals of `name`, or else of the network that the bank names."""
    regions, encoder = RegionParams(model=name or (DETR if bank else "auto")), EncoderParams()
    if bank and bank.networks:
        stored = RegionParams(**bank.networks["regions"])
        regions = stored if not name or regions.network == stored.network else regions
        encoder = encoder.model_copy(update={"image_size": bank.networks["encoder"]["image_size"]})
        if not same_space(bank.encoder, identity_of(encoder)):
            raise VocalError(
                f"the bank was made with the encoder {bank.encoder}, which the shipped detector lacks; "
                "give the checkpoint that it was made with"
            )
    with LOADING:
        return _shipped(encoder, regions.model_copy(update={"model": regions.network}), runtime)


@lru_cache(2)
def _shipped(encoder: EncoderParams, regions: RegionParams, runtime: Runtime) -> Model:
    return cast(FrozenKind, kind_in(frozen_folder(regions))).shipped(encoder, regions, runtime)


def load_model(path: Path, runtime: Runtime) -> Model:
    if not path.is_file():
        raise VocalError(f"{path}: no such file; it should be a detector's checkpoint")
    with LOADING:
        return _load(path, model_key(str(path)), runtime)


@lru_cache(2)
def _load(path: Path, _stamp: str, runtime: Runtime) -> Model:
    stated = kind_of(path)
    for kind in map(kind_in, folders()):
        if kind.recognises(path, stated):
            return kind.load(path, None, runtime)
    if stated:
        raise VocalError(f"{path}: a {stated}, which is no detector that this VOCAL knows")
    raise VocalError(f"{path}: no detector's checkpoint from VOCAL, Detic or MM-OVOD")
