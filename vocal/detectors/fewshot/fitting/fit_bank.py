"""From an aligned bank and a training set to a bank with fitted heads."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import torch

from vocal.bank.bank import Bank, Classifier, InputWeights
from vocal.bank.heads import DenseHeads, with_rows
from vocal.bank.label_issue import LabelIssue
from vocal.detectors.cosine.scorer import CosineScorer
from vocal.detectors.fewshot.fitting.dense_fit import BoxedExample
from vocal.detectors.fewshot.fitting.dense_heads import DenseFitter
from vocal.detectors.fewshot.fitting.label_issues import NO_CLASS, joined, label_issues
from vocal.detectors.fewshot.fitting.linear_fit import Fitter, continued
from vocal.detectors.fewshot.fitting.samples import Samples, TrainingSet
from vocal.detectors.fewshot.rescorer import shipped_rescorer
from vocal.detectors.fewshot.settings import THRESHOLD, Settings
from vocal.support.tensor_files import load_tensors, save_tensors

_KIND, _VERSION = "training set", 1
_DISTRUSTED = 0.1  # of an equal share of alignment's weight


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
        result, weights = replace(fused, vision=fused.vision.clone()), list(bank.input_weights)
        issues: list[LabelIssue] = []
        for ids, dense, fitter in self._fitters:
            checked = _CheckedLabels(
                fitter, dense, fused[ids], [bank.names[i] for i in ids], [weights[i] for i in ids]
            )
            result.vision[ids], issues = checked.classifier.vision, issues + checked.issues
            for class_id, revised in zip(ids, checked.weights, strict=True):
                weights[class_id] = revised
            fitted = fitter.fit(checked.classifier, checked.trust)
            if (own := fused[ids]).linear:
                counts = fitter.samples.classes.bincount(minlength=len(ids))
                fitted = continued(own.linear, fitted, counts, own.examples)
            result = replace(result, linear=with_rows(result.linear, len(weights), ids, fitted))
            result = self._with_dense_heads(result, ids, dense, fitter, checked)
        return replace(
            bank,
            classifiers=bank.classifiers | {"multimodal": result},
            input_weights=weights,
            rescorer=bank.rescorer or (shipped_rescorer() if result.dense else {}),
            networks=self.scorer.networks,
            tiles=self.groups[0][1].tiles,
            label_issues=issues,
            overlaps=[(ids[a], ids[b], may) for ids, one in self.groups for a, b, may in one.overlaps],
            settings=self.settings.model_dump(),
            threshold=THRESHOLD,
            usual_photo=self.groups[0][1].usual_photo,
        )

    def _with_dense_heads(
        self,
        fused: Classifier,
        ids: list[int],
        dense: DenseFitter,
        fitter: Fitter,
        checked: "_CheckedLabels",
    ) -> Classifier:
        """A class of a bank without a support set keeps what it has, unless most of its examples are new."""
        given, named = fitter.samples.classes, fitter.name_logits(checked.classifier)
        labels, counts = given.where(checked.trust > _DISTRUSTED**0.5, -1), checked.classifier.examples
        searched, heads = self.scorer.networks.get("regions", {}).get("templates", True), {}
        for column in range(len(ids)):
            stored = 0 if counts is None else counts[column] - (given == column).sum()
            if (labels == column).sum() < stored:
                continue
            if head := dense.fit(column, labels, named[:, column], searched):
                heads[column] = head
        if not heads:
            return fused
        rows = DenseHeads._make(
            torch.stack([one[name] for one in heads.values()]) for name in DenseHeads._fields
        )
        count, crops = len(fused.text), fused.crops
        for columns, own in dense.crop_heads(list(heads), labels):
            crops = with_rows(crops, count, [ids[column] for column in columns], own)
        return replace(fused, dense=with_rows(fused.dense, count, [ids[i] for i in heads], rows), crops=crops)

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
        self.issues = []
        for index in torch.nonzero(suspect | (shares < _DISTRUSTED))[:, 0].tolist():
            likelier = int(issues.likelier[index]) if suspect[index] else NO_CLASS
            other = None if likelier == NO_CLASS else names[likelier]
            self.issues.append(LabelIssue(names[given[index]], sources[index], other, not suspect[index]))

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
