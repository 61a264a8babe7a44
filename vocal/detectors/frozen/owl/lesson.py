"""From the evidence in the examples' photos and an aligned bank, to a bank with fitted heads."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import cast

import torch
from torch import Tensor

from vocal.bank.bank import Bank, Classifier, InputWeights, Template
from vocal.detectors.frozen.owl.doubts import likelier_classes
from vocal.detectors.frozen.owl.evidence import Evidence
from vocal.detectors.frozen.owl.fit import Fitter, continued
from vocal.detectors.frozen.owl.head import OwlHead
from vocal.detectors.protocol import Hints
from vocal.support.tensor_files import load_tensors, save_tensors

KIND, _VERSION = "lesson", 1
_DISTRUSTED = 0.1  # of an equal share of alignment's weight
_UNLIKE = "fits the class's words far worse than the others do, and counts for little"
_TEMPLATE_CLASS_PENALTY = 2.0  # OWL-ViT's boxes are mostly wrong for a class that needs a template


@dataclass(frozen=True)
class Course:
    """The classes of one dataset. They are each other's negatives, and no other dataset's."""

    class_ids: list[int]
    evidence: Evidence | None
    hints: Hints  # its templates go by place in `class_ids`


@dataclass(frozen=True)
class OwlLesson:
    head: OwlHead  # untrained
    courses: list[Course]

    @cached_property
    def _fitters(self) -> list[tuple[Course, Fitter]]:
        return [(course, Fitter(course.evidence, self.head)) for course in self.courses if course.evidence]

    @torch.no_grad()
    def taught(self, bank: Bank) -> Bank:
        fused = bank.classifiers["multimodal"]
        vision, extras, weights = fused.vision.clone(), dict(fused.extras), list(bank.input_weights)
        doubts: list[str] = []
        for course, fitter in self._fitters:
            ids = course.class_ids
            verdict = _Verdict(fitter, fused[ids], [bank.names[i] for i in ids], [weights[i] for i in ids])
            vision[ids], doubts = verdict.classifier.vision, doubts + verdict.doubts
            for class_id, revised in zip(ids, verdict.weights, strict=True):
                weights[class_id] = revised
            fitted = fitter.fit(verdict.classifier, verdict.labels, verdict.trust)
            searched = list(course.hints.templates)
            fitted["bias"][searched] -= _TEMPLATE_CLASS_PENALTY
            fitted["margins"][searched] = 0  # a window has the user's size already
            if "weights" in fused.extras:
                fitted = continued(fused[ids], fitted, fitter.evidence.classes.bincount(minlength=len(ids)))
            for name, part in cast(dict[str, Tensor], fitted).items():
                extras.setdefault(name, part.new_zeros(len(vision), *part.shape[1:]))[ids] = part
        return replace(
            bank,
            classifiers=bank.classifiers | {"multimodal": replace(fused, vision=vision, extras=extras)},
            input_weights=weights,
            templates={c.class_ids[i]: t for c in self.courses for i, t in c.hints.templates.items()},
            networks=self.head.networks,
            tiles=self.courses[0].hints.tiles,
            doubts=doubts,
            usual_photo=self.courses[0].hints.usual_photo,
        )

    def save(self, path: Path) -> None:
        courses = [
            {
                "class_ids": course.class_ids,
                "evidence": course.evidence and vars(course.evidence),
                "tiles": course.hints.tiles,
                "usual_photo": course.hints.usual_photo,
                "templates": {i: vars(template) for i, template in course.hints.templates.items()},
            }
            for course in self.courses
        ]
        save_tensors(path, KIND, _VERSION, {"head": self.head.packed(), "courses": courses})

    @classmethod
    def load(cls, path: Path) -> "OwlLesson":
        content, courses = load_tensors(path, KIND, _VERSION), []
        for part in content["courses"]:
            hints = Hints(
                True,
                {i: Template(**t) for i, t in part["templates"].items()},
                part["tiles"],
                part["usual_photo"],
            )
            courses.append(
                Course(part["class_ids"], part["evidence"] and Evidence(**part["evidence"]), hints)
            )
        return cls(OwlHead.unpacked(content["head"]), courses)


class _Verdict:
    """How far each example counts, and for which class: alignment's weight, unless it shows another class."""

    def __init__(
        self, fitter: Fitter, fused: Classifier, names: list[str], weights: list[InputWeights]
    ) -> None:
        evidence, given = fitter.evidence, fitter.evidence.classes
        shares = torch.tensor(
            [w * len(listed["examples"]) for listed in weights for _, w in listed["examples"]]
        )
        likelier, many, suspected = given.clone(), False, given.clone()
        if len(seen := evidence.pairs[evidence.shares > 0, 1].unique()):
            words = fitter.starting_logits(
                replace(fused, vision=fused.vision * ~fused.text.any(1, keepdim=True))
            )
            features, logits = evidence.by_example(fitter.features)[seen], evidence.by_example(words)[seen]
            likelier[seen], many, suspected[seen] = likelier_classes(
                features, evidence.example_shapes[seen], logits, given[seen]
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
        pictures = evidence.by_example(fitter.regions.embeddings[:, : vision.shape[1]])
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
