"""A trained detector's file."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from torch import Tensor

from vocal.bank.bank import Bank
from vocal.bank.name_rules import NameRules
from vocal.bank.overlaps import Overlaps
from vocal.support.cache import digest
from vocal.support.tensor_files import load_tensors, save_tensors

KIND, _VERSION = "trained detector", 1
STUDENT = "mobilenetv3-pyramid"  # the architecture in banks of version 3


@dataclass(frozen=True)
class TrainedDetector:
    architecture: str
    names: list[str]
    weights: dict[str, Tensor]
    side: int  # what a photo's longer side is resized to
    usual_photo: tuple[int, int]  # (width, height)
    threshold: float | None
    overlaps: Overlaps = field(default_factory=list)
    thresholds: dict[str, float] = field(default_factory=dict)  # of the classes that have their own
    views: list[tuple[float, bool]] = field(default_factory=lambda: [(1.0, False)])  # zoom; mirrored
    doubts: list[str] = field(default_factory=list)
    summary: str = ""  # how good it was found to be
    bank: Bank | None = None  # whose detections are averaged with the network's
    score_shares: list[float] = field(default_factory=list)  # the bank's, for each class
    box_share: float = 0.5  # the bank's, in the mean of two boxes

    @property
    def examples(self) -> dict[str, list[str]]:
        return self.bank.examples if self.bank else {name: [] for name in self.names}

    @property
    def tiles(self) -> int:
        return self.bank.tiles if self.bank else 1

    @property
    def name_rules(self) -> NameRules:
        """A network has learnt what the names say, and a bank applies its own rules."""
        return NameRules()

    @cached_property
    def network_key(self) -> str:
        parts = (part.numpy().tobytes() for part in self.weights.values())
        return digest(self.architecture, self.side, self.usual_photo, self.views, *parts)

    @property
    def key(self) -> str:
        """Changes whenever the detections would."""
        average = self.bank and (self.bank.key, self.score_shares, self.box_share)
        return digest(self.names, self.network_key, self.overlaps, average)

    def save(self, path: Path) -> None:
        # The support set serves only to fit a bank again.
        bank = self.bank and replace(self.bank, support=None).packed()
        content = {name: getattr(self, name) for name in self.__dataclass_fields__}
        save_tensors(path, KIND, _VERSION, content | {"bank": bank})

    @classmethod
    def load(cls, path: Path) -> "TrainedDetector":
        content = load_tensors(path, KIND, _VERSION)
        content["bank"] = content["bank"] and Bank.unpacked(content["bank"])
        return cls(**content)

    @classmethod
    def of_student(cls, bank: dict[str, Any]) -> "TrainedDetector":
        side, weights = bank["settings"]["side"], bank["student"]
        return cls(STUDENT, bank["names"], weights, side, bank["usual_photo"], bank["threshold"])
