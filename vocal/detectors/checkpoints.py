"""Opening a checkpoint of any kind."""

from functools import lru_cache
from pathlib import Path
from typing import get_args

from vocal.bank.bank import Bank
from vocal.detectors.frozen.engines import shipped_engine
from vocal.detectors.kinds import kind_named
from vocal.detectors.protocol import Engine
from vocal.encoders.identity import identity_of, same_space
from vocal.params import DETR, EncoderParams, KindName, RegionParams
from vocal.support.errors import VocalError
from vocal.support.loading import LOADING
from vocal.support.pretrained import model_key
from vocal.support.runtime import best_device
from vocal.support.tensor_files import kind_of


def default_engine(model: str | None, bank: Bank | None) -> Engine:
    """The shipped detector with the boxes of `model`, or else of the network that the bank was made for."""
    # A bank that names none is from version 1, or was made for its detector.
    regions, encoder = RegionParams(model=model or (DETR if bank else "auto")), EncoderParams()
    if bank and bank.networks:
        stored = RegionParams(**bank.networks["regions"])
        regions = stored if not model or regions.network == stored.network else regions
        sized = encoder.model_copy(update={"image_size": bank.networks["encoder"]["image_size"]})
        if not same_space(bank.encoder, identity_of(sized)):
            raise VocalError(
                f"the bank was made with the encoder {bank.encoder}, which the shipped detector lacks; "
                "give the checkpoint that it was made with"
            )
        encoder = sized
    with LOADING:
        named = regions.model_copy(update={"model": regions.network})
        return shipped_engine(encoder.model_dump_json(), named.model_dump_json(), str(best_device()))


def load_engine(path: Path) -> Engine:
    if not path.is_file():
        raise VocalError(f"{path}: no such file; it should be a detector's checkpoint")
    return _load(path, model_key(str(path)), str(best_device()))


@lru_cache(2)
def _load(path: Path, _stamp: str, _device: str) -> Engine:
    stated = kind_of(path)
    for kind in map(kind_named, get_args(KindName)):
        if stated == kind.stored_as or (stated is None and kind.recognises(path)):
            return kind.load(path, None)
    if stated:
        raise VocalError(f"{path}: a {stated}, which is no detector that this VOCAL knows")
    raise VocalError(f"{path}: damaged, or no detector's checkpoint from VOCAL, Detic or MM-OVOD")
