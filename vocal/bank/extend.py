"""Adding classes and examples to a bank whose own examples are no longer at hand."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from vocal.bank.bank import Bank, Classifier, InputWeights
from vocal.bank.build import BankSpace, aligned_bank
from vocal.classes import Example, GivenClass


def classes_in(bank: Bank) -> list[GivenClass]:
    """With nothing but their names."""
    worded = bank.classifiers["multimodal"].text.any(1).tolist()
    return [
        GivenClass(name, in_words=said, declared=True) for name, said in zip(bank.names, worded, strict=True)
    ]


def extended(
    base: Bank, classes: Sequence[GivenClass], negatives: Sequence[Example], space: BankSpace
) -> Bank:
    """`classes` start with the bank's, in its order, and hold only what is new about those."""
    count, stored = len(base.names), base.classifiers["multimodal"]
    lesson, added = space.study(classes, negatives), len(classes) - count

    def padded(part: Tensor) -> Tensor:
        return torch.cat([part, part.new_zeros(added, *part.shape[1:])])

    text, vision, extras = (
        padded(stored.text),
        padded(stored.vision),
        {k: padded(v) for k, v in stored.extras.items()},
    )
    listed = torch.tensor([float(len(weights["examples"])) for weights in base.input_weights])
    examples = padded(listed if stored.examples is None else stored.examples)
    weights = [InputWeights(text=[], examples=[]) for _ in classes]
    costs = base.costs + [None] * added
    if ids := [i for i, c in enumerate(classes) if i >= count or c.synonyms or c.descriptions or c.examples]:
        bank = aligned_bank([classes[i] for i in ids], space)
        new = bank.classifiers["multimodal"]
        reworded = torch.tensor([[bool(classes[i].synonyms or classes[i].descriptions)] for i in ids])
        share = torch.where(text[ids].any(1, keepdim=True), 0.5 * reworded, 1.0)
        text[ids] = text[ids].lerp(new.text, share)
        if "query" in extras:
            extras["query"][ids] = normalize(extras["query"][ids].lerp(new.extras["query"], share))
        counts = torch.tensor([float(len(classes[i].examples)) for i in ids])
        examples[ids] += counts
        vision[ids] = vision[ids].lerp(new.vision, (counts / examples[ids].clamp(min=1))[:, None])
        for i, said, cost in zip(ids, bank.input_weights, bank.costs, strict=True):
            weights[i], costs[i] = said, costs[i] if cost is None else cost
    joined = {"multimodal": Classifier(text, vision, examples, extras)}
    names = [given.name for given in classes]
    bank = lesson.taught(
        replace(base, names=names, classifiers=joined, input_weights=weights, costs=costs, doubts=[])
    )
    return replace(
        bank,
        input_weights=[*map(_together, base.input_weights, bank.input_weights), *bank.input_weights[count:]],
        templates=bank.templates | base.templates,
        tiles=max(base.tiles, bank.tiles),
        doubts=base.doubts + bank.doubts,
        usual_photo=base.usual_photo or bank.usual_photo,
    )


def _together(old: InputWeights, new: InputWeights) -> InputWeights:
    total = len(old["examples"]) + len(new["examples"])
    shares = [
        (source, w * len(part) / total) for part in (old["examples"], new["examples"]) for source, w in part
    ]
    return InputWeights(text=old["text"] or new["text"], examples=shares)
