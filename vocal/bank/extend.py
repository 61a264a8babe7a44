"""From a support set to a bank: anew, or blended into a bank that has no support set of its own."""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor
from torch.nn.functional import normalize

from vocal.bank.bank import Bank, InputWeights
from vocal.bank.build import EmbeddingSpace, aligned_bank
from vocal.bank.reading import with_name_rules
from vocal.bank.support_set import SupportSet
from vocal.classes import GivenClass
from vocal.formats.given import Given

FitHeads = Callable[[Bank], Bank]  # adds a detector's own parts to an aligned bank


def given_in(bank: Bank) -> Given:
    """What the bank still knows of its classes: its support set, or else their names."""
    if bank.support:
        return Given(
            [replace(given, declared=True) for given in bank.support.classes], bank.support.negatives
        )
    worded = zip(bank.names, bank.classifiers["multimodal"].text.any(1).tolist(), strict=True)
    return Given([GivenClass(name, in_words=in_words, declared=True) for name, in_words in worded])


def bank_of(support: SupportSet, base: Bank | None, space: EmbeddingSpace, fit_heads: FitHeads) -> Bank:
    """With a `base`, the support set starts with `given_in(base)`."""
    if base and not base.support:
        bank = _blended(base, support.classes, space, fit_heads)
    else:
        bank = replace(fit_heads(aligned_bank(support.classes, space)), support=support)
    return with_name_rules(bank, support.classes, space)


def _blended(base: Bank, classes: list[GivenClass], space: EmbeddingSpace, fit_heads: FitHeads) -> Bank:
    count, stored, added = len(base.names), base.classifiers["multimodal"], len(classes) - len(base.names)
    listed = torch.tensor([float(len(weights["examples"])) for weights in base.input_weights])
    joined = replace(stored, examples=listed if stored.examples is None else stored.examples).padded(added)
    text, vision, query, narrower = joined.text, joined.vision, joined.query, joined.narrower
    examples = cast(Tensor, joined.examples)
    weights = [InputWeights(text=[], examples=[]) for _ in classes]
    costs = base.costs + [None] * added
    if ids := [i for i, c in enumerate(classes) if i >= count or c.synonyms or c.descriptions or c.examples]:
        bank = aligned_bank([classes[i] for i in ids], space)
        new = bank.classifiers["multimodal"]
        reworded = torch.tensor([[bool(classes[i].synonyms or classes[i].descriptions)] for i in ids])
        share = torch.where(text[ids].any(1, keepdim=True), 0.5 * reworded, 1.0)
        text[ids] = text[ids].lerp(new.text, share)
        if query is not None and new.query is not None:
            query[ids] = normalize(query[ids].lerp(new.query, share))
        if new.narrower is not None:
            narrower = torch.zeros(len(classes), *new.narrower.shape[1:]) if narrower is None else narrower
            narrower[ids] = narrower[ids].where(share[..., None] < 1, new.narrower)
        counts = torch.tensor([float(len(classes[i].examples)) for i in ids])
        examples[ids] += counts
        vision[ids] = vision[ids].lerp(new.vision, (counts / examples[ids].clamp(min=1))[:, None])
        for i, own, cost in zip(ids, bank.input_weights, bank.costs, strict=True):
            weights[i], costs[i] = own, costs[i] if cost is None else cost
    fused = {"multimodal": replace(joined, narrower=narrower)}
    names = [given.name for given in classes]
    bank = fit_heads(
        replace(base, names=names, classifiers=fused, input_weights=weights, costs=costs, label_issues=[])
    )
    return replace(
        bank,
        input_weights=[*map(_together, base.input_weights, bank.input_weights), *bank.input_weights[count:]],
        templates=bank.templates | base.templates,
        tiles=max(base.tiles, bank.tiles),
        label_issues=base.label_issues + bank.label_issues,
        overlaps=base.overlaps + bank.overlaps,
        usual_photo=base.usual_photo or bank.usual_photo,
    )


def _together(old: InputWeights, new: InputWeights) -> InputWeights:
    total = len(old["examples"]) + len(new["examples"])
    shares = [
        (source, w * len(part) / total) for part in (old["examples"], new["examples"]) for source, w in part
    ]
    return InputWeights(text=old["text"] or new["text"], examples=shares)
