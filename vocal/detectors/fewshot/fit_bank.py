"""From an aligned bank and a training set to a bank with fitted heads."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import cast

import torch
from torch import Tensor

from vocal.bank.bank import Bank, Classifier, InputWeights, Template
from vocal.detectors.fewshot.fit import Fitter, continued
from vocal.detectors.fewshot.label_issues import likelier_classes
from vocal.detectors.fewshot.samples import Samples, TrainingSet
from vocal.detectors.fewshot.settings import THRESHOLD, Settings
from vocal.detectors.frozen.scorer import CosineScorer
from vocal.support.tensor_files import load_tensors, save_tensors

_KIND, _VERSION = "training set", 1
_DISTRUSTED = 0.1  # of an equal share of alignment's weight
_UNLIKE = "fits the class's words far worse than the others do, and counts for little"
_TEMPLATE_CLASS_PENALTY = 2.0  # OWL-ViT's boxes are mostly wrong for a class that needs a template


@dataclass(frozen=True)
class HeadFitter:
    """A `FitHeads`."""

    scorer: CosineScorer
    settings: Settings
    groups: list[tuple[list[int], TrainingSet]]  # each dataset's classes, which are each other's negatives

    @cached_property
    def _fitters(self) -> list[tuple[list[int], TrainingSet, Fitter]]:
        return [
            (ids, one, Fitter(one.samples, self.scorer, self.settings))
            for ids, one in self.groups
            if one.samples
        ]

    @torch.no_grad()
    def __call__(self, bank: Bank) -> Bank:
        fused = bank.classifiers["multimodal"]
        vision, extras, weights = fused.vision.clone(), dict(fused.extras), list(bank.input_weights)
        doubts: list[str] = []
        for ids, training, fitter in self._fitters:
            checked = _CheckedLabels(
                fitter, fused[ids], [bank.names[i] for i in ids], [weights[i] for i in ids]
            )
            vision[ids], doubts = checked.classifier.vision, doubts + checked.doubts
            for class_id, revised in zip(ids, checked.weights, strict=True):
                weights[class_id] = revised
            fitted = fitter.fit(checked.classifier, checked.labels, checked.trust)
            searched = list(training.templates)
            fitted["bias"][searched] -= _TEMPLATE_CLASS_PENALTY
            fitted["margins"][searched] = 0  # a window has the user's size already
            if "weights" in fused.extras:
                fitted = continued(fused[ids], fitted, fitter.samples.classes.bincount(minlength=len(ids)))
            for name, part in cast(dict[str, Tensor], fitted).items():
                extras.setdefault(name, part.new_zeros(len(vision), *part.shape[1:]))[ids] = part
        return replace(
            bank,
            classifiers=bank.classifiers | {"multimodal": replace(fused, vision=vision, extras=extras)},
            input_weights=weights,
            templates={ids[i]: t for ids, one in self.groups for i, t in one.templates.items()},
            networks=self.scorer.networks,
            tiles=self.groups[0][1].tiles,
            doubts=doubts,
            settings=self.settings.model_dump(),
            threshold=THRESHOLD,
            usual_photo=self.groups[0][1].usual_photo,
        )

    def save(self, path: Path) -> None:
        groups = [
            (
                ids,
                vars(one)
                | {
                    "samples": one.samples and vars(one.samples),
                    "templates": {i: vars(t) for i, t in one.templates.items()},
                },
            )
            for ids, one in self.groups
        ]
        save_tensors(path, _KIND, _VERSION, {"scorer": self.scorer.packed(), "groups": groups})

    @classmethod
    def load(cls, path: Path) -> "HeadFitter":
        content, groups = load_tensors(path, _KIND, _VERSION), []
        for ids, one in content["groups"]:
            one["samples"] = one["samples"] and Samples(**one["samples"])
            one["templates"] = {i: Template(**parts) for i, parts in one["templates"].items()}
            groups.append((ids, TrainingSet(**one)))
        return cls(CosineScorer.unpacked(content["scorer"]), Settings(), groups)


class _CheckedLabels:
    """How far each example counts, and for which class: alignment's weight, unless it shows another class."""

    def __init__(
        self, fitter: Fitter, fused: Classifier, names: list[str], weights: list[InputWeights]
    ) -> None:
        samples, given = fitter.samples, fitter.samples.classes
        shares = torch.tensor(
            [w * len(listed["examples"]) for listed in weights for _, w in listed["examples"]]
        )
        likelier, many, suspected = given.clone(), False, given.clone()
        if len(matched := samples.pairs[samples.shares > 0, 1].unique()):
            words = fitter.starting_logits(
                replace(fused, vision=fused.vision * ~fused.text.any(1, keepdim=True))
            )
            features, logits = (
                samples.by_example(fitter.features)[matched],
                samples.by_example(words)[matched],
            )
            likelier[matched], many, suspected[matched] = likelier_classes(
                features, samples.example_shapes[matched], logits, given[matched]
            )
        wrong = likelier != given
        # Where many are wrong, leaving them out would starve the classes.
        self.labels = likelier if many else given.where(~wrong, -1)
        self.trust = shares.clamp(max=1).sqrt().where(~wrong, 1.0)

        sources = [source for listed in weights for source, _ in listed["examples"]]
        self.doubts = []
        for index in torch.nonzero((suspected != given) | (shares < _DISTRUSTED))[:, 0].tolist():
            fate = (
                "but still counts"
                if not wrong[index]
                else "and counts for that class"
                if many
                else "and is left out"
            )
            cause = (
                f"looks like {names[suspected[index]]}, {fate}"
                if suspected[index] != given[index]
                else _UNLIKE
            )
            self.doubts.append(f"{names[given[index]]}: the example {sources[index]} {cause}")

        vision, self.weights = fused.vision.clone(), list(weights)
        pictures = samples.by_example(fitter.regions.embeddings[:, : vision.shape[1]])
        for class_id in given[wrong].unique().tolist():
            own = given == class_id
            kept = (shares + 1e-6)[own] * ~wrong[own]
            kept /= kept.sum()
            vision[class_id] = kept @ pictures[own]
            pairs = zip(weights[class_id]["examples"], kept.tolist(), strict=True)
            self.weights[class_id] = weights[class_id] | {
                "examples": [(source, w) for (source, _), w in pairs]
            }
        self.classifier = replace(fused, vision=vision)
