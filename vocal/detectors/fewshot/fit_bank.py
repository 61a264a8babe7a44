"""From an aligned bank and a training set to a bank with fitted heads."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import cast

import torch
from torch import Tensor

from vocal.bank.bank import Bank, Classifier, InputWeights
from vocal.detectors.fewshot.dense_fit import BoxedExample
from vocal.detectors.fewshot.dense_heads import DenseFitter
from vocal.detectors.fewshot.fit import Fitter, continued
from vocal.detectors.fewshot.label_issues import NO_CLASS, joined, label_issues
from vocal.detectors.fewshot.rescorer import shipped_rescorer
from vocal.detectors.fewshot.samples import Samples, TrainingSet
from vocal.detectors.fewshot.settings import THRESHOLD, Settings
from vocal.detectors.frozen.scorer import CosineScorer
from vocal.support.tensor_files import load_tensors, save_tensors

_KIND, _VERSION = "training set", 1
_DISTRUSTED = 0.1  # of an equal share of alignment's weight
_UNLIKE_WORDS = "fits the class's words far worse than the others do"
_UNLIKE_OTHERS = "looks like none of the others"


@dataclass(frozen=True)
class HeadFitter:
    """A `FitHeads`."""

    scorer: CosineScorer
    settings: Settings
    groups: list[tuple[list[int], TrainingSet]]  # each dataset's classes, which are each other's negatives

    @cached_property
    def _fitters(self) -> list[tuple[list[int], DenseFitter, Fitter]]:
        return [
            (
                ids,
                DenseFitter(one, one.samples, self.settings.dense),
                Fitter(one.samples, self.scorer, self.settings),
            )
            for ids, one in self.groups
            if one.samples
        ]

    @torch.no_grad()
    def __call__(self, bank: Bank) -> Bank:
        fused = bank.classifiers["multimodal"]
        vision, extras, weights = fused.vision.clone(), dict(fused.extras), list(bank.input_weights)
        doubts: list[str] = []
        for ids, dense, fitter in self._fitters:
            checked = _CheckedLabels(
                fitter, dense, fused[ids], [bank.names[i] for i in ids], [weights[i] for i in ids]
            )
            vision[ids], doubts = checked.classifier.vision, doubts + checked.doubts
            for class_id, revised in zip(ids, checked.weights, strict=True):
                weights[class_id] = revised
            fitted = fitter.fit(checked.classifier, checked.trust)
            if "weights" in fused.extras:
                fitted = continued(fused[ids], fitted, fitter.samples.classes.bincount(minlength=len(ids)))
            for name, part in cast(dict[str, Tensor], fitted).items():
                extras.setdefault(name, part.new_zeros(len(vision), *part.shape[1:]))[ids] = part
            self._add_dense_heads(extras, ids, dense, fitter, checked)
        return replace(
            bank,
            classifiers=bank.classifiers | {"multimodal": replace(fused, vision=vision, extras=extras)},
            input_weights=weights,
            rescorer=bank.rescorer or (shipped_rescorer() if "facts" in extras else {}),
            networks=self.scorer.networks,
            tiles=self.groups[0][1].tiles,
            doubts=doubts,
            overlaps=[(ids[a], ids[b], may) for ids, one in self.groups for a, b, may in one.overlaps],
            settings=self.settings.model_dump(),
            threshold=THRESHOLD,
            usual_photo=self.groups[0][1].usual_photo,
        )

    def _add_dense_heads(
        self,
        extras: dict[str, Tensor],
        ids: list[int],
        dense: DenseFitter,
        fitter: Fitter,
        checked: "_CheckedLabels",
    ) -> None:
        """A class of a bank without a support set keeps what it has, unless most of its examples are new."""
        given, named = fitter.samples.classes, fitter.name_logits(checked.classifier)
        labels, counts = given.where(checked.trust > _DISTRUSTED**0.5, -1), checked.classifier.examples
        searched = torch.tensor(float(self.scorer.networks.get("regions", {}).get("templates", True)))
        heads = {}
        for column in range(len(ids)):
            stored = 0 if counts is None else counts[column] - (given == column).sum()
            if (labels == column).sum() >= stored and (head := dense.fit(column, labels, named[:, column])):
                heads[column] = head | {"searched": searched}
        for column, head in [*heads.items(), *dense.crop_heads(list(heads), labels)]:
            for name, part in head.items():
                if name not in extras:
                    extras[name] = part.new_zeros(len(extras["bias"]), *part.shape)
                extras[name][ids[column]] = part

    def without_samples(self) -> "HeadFitter":
        """It fits no head, and gives a bank all else."""
        return replace(self, groups=[(ids, replace(one, samples=None)) for ids, one in self.groups])

    def save(self, path: Path) -> None:
        groups = [
            (
                ids,
                vars(one)
                | {
                    "samples": one.samples and vars(one.samples),
                    "boxed": {i: vars(example) for i, example in one.boxed.items()},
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
            one["boxed"] = {i: BoxedExample(**parts) for i, parts in one["boxed"].items()}
            groups.append((ids, TrainingSet(**one)))
        return cls(CosineScorer.unpacked(content["scorer"]), Settings(), groups)


class _CheckedLabels:
    """How far each example counts: by alignment's weight, and less if it seems to show something else."""

    def __init__(
        self,
        fitter: Fitter,
        dense: DenseFitter,
        fused: Classifier,
        names: list[str],
        weights: list[InputWeights],
    ) -> None:
        samples, given = fitter.samples, fitter.samples.classes
        shares = torch.tensor(
            [w * len(listed["examples"]) for listed in weights for _, w in listed["examples"]]
        )
        words = fitter.starting_logits(replace(fused, vision=fused.vision * ~fused.text.any(1, keepdim=True)))
        features = joined(samples.by_example(fitter.features), dense.crop_views(torch.arange(len(given))))
        issues = label_issues(features, samples.by_example(words), samples.best_overlaps, given)
        self.trust = shares.clamp(max=1).sqrt().minimum(issues.trust)

        sources, suspect = (
            [source for listed in weights for source, _ in listed["examples"]],
            issues.likelier != given,
        )
        self.doubts = []
        for index in torch.nonzero(suspect | (shares < _DISTRUSTED))[:, 0].tolist():
            likelier = int(issues.likelier[index])
            cause = _UNLIKE_OTHERS if likelier == NO_CLASS else f"looks like {names[likelier]}"
            self.doubts.append(
                f"{names[given[index]]}: the example {sources[index]} "
                f"{cause if suspect[index] else _UNLIKE_WORDS}, and counts for less"
            )

        vision, self.weights = fused.vision.clone(), list(weights)
        pictures = samples.by_example(fitter.regions.embeddings[:, : vision.shape[1]])
        for class_id in given[issues.trust < 0.5].unique().tolist():
            own = given == class_id
            kept = ((shares + 1e-6) * issues.trust)[own]
            kept /= kept.sum()
            vision[class_id] = kept @ pictures[own]
            pairs = zip(weights[class_id]["examples"], kept.tolist(), strict=True)
            self.weights[class_id] = weights[class_id] | {
                "examples": [(source, w) for (source, _), w in pairs]
            }
        self.classifier = replace(fused, vision=vision)
