"""The classifier bank: the one artifact between the method and every detector."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypedDict

import torch
from torch import Tensor
from torch.nn.functional import normalize

from vocal.bank.heads import ClusterHeads, CropHeads, DenseHeads, LinearHeads, stored_in
from vocal.bank.label_issue import LabelIssue
from vocal.bank.name_rules import NameRules
from vocal.bank.overlaps import Overlaps
from vocal.bank.support_set import SupportSet
from vocal.encoders.identity import same_space
from vocal.support.cache import digest
from vocal.support.errors import VocalError
from vocal.support.tensor_files import load_tensors, save_tensors

KIND, VERSION = "classifier bank", 4
AUXILIARY = "auxiliary"  # the classifier of `NameRules.auxiliary`
_VERSION2_SETTINGS = Path(__file__).with_name("version2_settings.json")


@dataclass(frozen=True)
class Classifier:
    """One vector a class, kept as its two summands. A row of zeros means that a class lacks that part."""

    text: Tensor  # (C, D)
    vision: Tensor  # (C, D)
    examples: Tensor | None = None  # (C,), how many pictures `vision` is worth; None stands for plenty
    query: Tensor | None = None  # (C, E), from OWL-ViT's text tower
    narrower: Tensor | None = None  # (C, K, E): the queries of a broad class's narrower words, then zeros
    linear: LinearHeads | None = None
    clusters: ClusterHeads | None = None
    dense: DenseHeads | None = None
    crops: CropHeads | None = None

    @property
    def weights(self) -> Tensor:
        """(C, D), of unit length."""
        return normalize(self.text + self.vision, dim=-1)

    @property
    def key(self) -> str:
        return digest(*(part.numpy().tobytes() for part in self._tensors().values()))

    @property
    def unfitted(self) -> "Classifier":
        return replace(self, linear=None, clusters=None, dense=None, crops=None)

    def __getitem__(self, class_ids: list[int]) -> "Classifier":
        return self._mapped(lambda part: part[class_ids])

    def to(self, device: torch.device) -> "Classifier":
        return self._mapped(lambda part: part.to(device))

    def padded(self, count: int) -> "Classifier":
        """A copy with `count` more classes, which have zeros."""
        return self._mapped(lambda part: torch.cat([part, part.new_zeros(count, *part.shape[1:])]))

    def followed_by(self, other: "Classifier") -> "Classifier":
        """Each has zeros for the parts that only the other has."""
        count, theirs = len(self.text), other._tensors()
        joined = self.padded(len(other.text))._tensors()
        for name, part in theirs.items():
            joined.setdefault(name, part.new_zeros(count + len(part), *part.shape[1:]))[count:] = part
        return self._of(joined | ({"examples": None} if self.examples is None else {}))

    def equals(self, other: "Classifier") -> bool:
        ours, theirs = (replace(one, examples=None)._tensors() for one in (self, other))
        return ours.keys() == theirs.keys() and all(map(torch.equal, ours.values(), theirs.values()))

    def packed(self) -> dict[str, Any]:
        extras = self._tensors()
        return {name: extras.pop(name, None) for name in ("text", "vision", "examples")} | {"extras": extras}

    @classmethod
    def unpacked(cls, content: dict[str, Any]) -> "Classifier":
        return cls._of(content | content.get("extras", {}))

    def _tensors(self) -> dict[str, Tensor]:
        """All that it has, under the names that a file gives them."""
        tensors = {name: part for name, part in vars(self).items() if isinstance(part, Tensor)}
        for heads in (self.linear, self.clusters, self.dense, self.crops):
            tensors |= heads._asdict() if heads else {}
        return tensors

    @classmethod
    def _of(cls, tensors: dict[str, Any]) -> "Classifier":
        return cls(
            tensors["text"],
            tensors["vision"],
            tensors.get("examples"),
            tensors.get("query"),
            tensors.get("narrower"),
            stored_in(tensors, LinearHeads),
            stored_in(tensors, ClusterHeads),
            stored_in(tensors, DenseHeads),
            stored_in(tensors, CropHeads),
        )

    def _mapped(self, change: Callable[[Tensor], Tensor]) -> "Classifier":
        return self._of({name: change(part) for name, part in self._tensors().items()})


@dataclass(frozen=True)
class Template:
    """The mean feature map of a class's boxed examples, and their size: in DETR's pixels, or as shares."""

    pattern: Tensor  # (channels, bins, bins)
    width: float
    height: float
    network: str
    basis: Tensor | None = None  # (1 + width, channels): DINOv2's tokens times rows 1 on, less row 0
    look: Tensor | None = None  # (width,): its product with a further example's unit vector is about 1

    @property
    def key(self) -> str:
        return digest(self.pattern.numpy().tobytes(), self.width, self.height)


class InputWeights(TypedDict):
    """(input, weight) pairs of one class. Each list's weights sum to 1."""

    text: list[tuple[str, float]]
    examples: list[tuple[str, float]]


@dataclass(frozen=True)
class Bank:
    encoder: str
    names: list[str]
    classifiers: dict[str, Classifier]
    input_weights: list[InputWeights]  # what alignment gave each input of the multimodal classifier
    alpha: float
    costs: list[float | None]  # Eq. 6 for each class; None without examples
    templates: dict[int, Template] = field(default_factory=dict)  # by class, for the few that need one
    networks: dict[str, Any] | None = None  # the `encoder` and `regions` parameters, if it is for OWL-ViT
    tiles: int = 1  # along each side of a photo, for the size that the examples show
    label_issues: list[LabelIssue] = field(default_factory=list)
    other_doubts: list[str] = field(default_factory=list)  # sentences; up to version 3, all doubts were
    usual_photo: tuple[int, int] | None = None  # the (width, height) of the examples' photos
    settings: dict[str, Any] = field(default_factory=dict)  # the default detector's `Settings`
    rescorer: dict[str, Tensor] = field(default_factory=dict)  # the weights that score its candidates
    threshold: float | None = None  # None leaves it to the detector
    thresholds: dict[str, float] = field(default_factory=dict)  # of the classes that have their own
    support: SupportSet | None = None  # what it was fitted on, unless that was the pipeline's work
    overlaps: Overlaps = field(default_factory=list)
    name_rules: NameRules = field(default_factory=NameRules)

    @property
    def examples(self) -> dict[str, list[str]]:
        """Each class's, as their `Example.label`."""
        pairs = zip(self.names, self.input_weights, strict=True)
        return {name: [source for source, _ in weights["examples"]] for name, weights in pairs}

    @property
    def doubts(self) -> list[str]:
        """About the examples, for the user."""
        return [*map(str, self.label_issues), *self.other_doubts]

    @property
    def scored(self) -> Classifier:
        """What a detector scores: the multimodal classifier, then the auxiliary classes."""
        fused, more = self.classifiers["multimodal"], self.classifiers.get(AUXILIARY)
        return fused.followed_by(more) if more else fused

    @property
    def key(self) -> str:
        """Changes whenever the multimodal classifier's detections would."""
        templates = {class_id: template.key for class_id, template in self.templates.items()}
        rescorer = digest(*(part.numpy().tobytes() for part in self.rescorer.values()))
        rules = [one for one in (self.overlaps, self.name_rules) if one]
        return digest(self.names, self.scored.key, templates, self.tiles, self.settings, rescorer, *rules)

    def only(self, class_ids: list[int], names: list[str]) -> "Bank":
        """Some of its classes, under these names. It has no `name_rules` until it is fitted again."""
        places = {old: new for new, old in enumerate(class_ids)}
        return replace(
            self,
            names=names,
            classifiers={kind: one[class_ids] for kind, one in self.classifiers.items() if kind != AUXILIARY},
            input_weights=[self.input_weights[i] for i in class_ids],
            costs=[self.costs[i] for i in class_ids],
            support=self.support and self.support.only(class_ids, names),
            templates={new: self.templates[old] for old, new in places.items() if old in self.templates},
            overlaps=[
                (places[a], places[b], may) for a, b, may in self.overlaps if a in places and b in places
            ],
            name_rules=NameRules(),
            thresholds={},
        )

    def require_encoder(self, encoder: str) -> None:
        if not same_space(encoder, self.encoder):
            raise VocalError(f"the bank was made with the encoder {self.encoder}, not with {encoder}")

    def save(self, path: Path) -> None:
        save_tensors(path, KIND, VERSION, self.packed())

    def packed(self) -> dict[str, Any]:
        classifiers = {name: classifier.packed() for name, classifier in self.classifiers.items()}
        templates = {class_id: vars(template) for class_id, template in self.templates.items()}
        parts = {
            "classifiers": classifiers,
            "templates": templates,
            "support": self.support and self.support.packed(),
            "name_rules": vars(self.name_rules),
            "label_issues": list(map(tuple, self.label_issues)),
        }
        return vars(self) | parts

    @classmethod
    def load(cls, path: Path) -> "Bank":
        return cls.unpacked(load_tensors(path, KIND, VERSION))

    @classmethod
    def unpacked(cls, content: dict[str, Any]) -> "Bank":
        content.pop("student", None)  # version 3 had an empty one
        content["classifiers"] = {
            name: Classifier.unpacked(parts) for name, parts in content["classifiers"].items()
        }
        content["templates"] = {i: Template(**parts) for i, parts in content["templates"].items()}
        content["support"] = content.get("support") and SupportSet.unpacked(content["support"])
        if content.get("networks") and "settings" not in content:  # version 2 left them in the code
            content |= json.loads(_VERSION2_SETTINGS.read_bytes())
        if "most_classes" in (dense := content.get("settings", {}).get("dense", {})):  # version 3
            del dense["most_classes"], dense["passed_over"]  # they lost the classes past a dozen
            content["settings"]["crops"]["likely_score"] = 1.0
        content.get("settings", {}).get("crops", {}).setdefault("steps", 0)
        content["name_rules"] = NameRules(**content.get("name_rules", {}))
        content["label_issues"] = [LabelIssue(*row) for row in content.get("label_issues", ())]
        content.setdefault("other_doubts", content.pop("doubts", []))
        return cls(**content)
