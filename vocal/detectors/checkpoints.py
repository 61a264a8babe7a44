"""Opening a checkpoint of any kind."""

from functools import lru_cache
from pathlib import Path
from typing import get_args

from vocal.bank.bank import Bank
from vocal.detectors.frozen.engines import shipped_engine
from vocal.detectors.kinds import kind_named
from vocal.detectors.protocol import Engine
from vocal.params import DETR, KindName, RegionParams
from vocal.support.errors import VocalError
from vocal.support.loading import LOADING
from vocal.support.pretrained import model_key
from vocal.support.tensor_files import kind_of


def default_engine(model: str | None, bank: Bank | None) -> Engine:
    """The shipped detector with the boxes of `model`, or else of the network that the bank was made for."""
    regions = RegionParams(model=model or "auto")
    if bank and not model:
        # A bank that names none is from version 1, or was made for its detector.
        regions = RegionParams(**bank.networks["regions"]) if bank.networks else RegionParams(model=DETR)
    with LOADING:
        return shipped_engine(regions.model_copy(update={"model": regions.network}).model_dump_json())


def load_engine(path: Path) -> Engine:
    if not path.is_file():
        raise VocalError(f"{path}: no such file; it should be a detector's checkpoint")
    return _load(path, model_key(str(path)))


@lru_cache(2)
def _load(path: Path, _stamp: str) -> Engine:
    stated = kind_of(path)
    for kind in map(kind_named, get_args(KindName)):
        if stated == kind.stored_as or (stated is None and kind.recognises(path)):
            return kind.load(path, None)
    if stated:
        raise VocalError(f"{path}: a {stated}, which is no detector that this VOCAL knows")
    raise VocalError(f"{path}: damaged, or no detector's checkpoint from VOCAL, Detic or MM-OVOD")
