"""The pipeline's classifiers, made so that two of them differ in one thing alone."""

from dataclasses import replace
from statistics import fmean

import torch

from vocal.bank.bank import Bank, Classifier, InputWeights
from vocal.bank.extend import FitHeads
from vocal.params import EQUAL_WEIGHTS, AlignParams

_UNALIGNED = "vision", "vision_mean", "vision_mean_text"


def with_fixed_marginals(params: AlignParams) -> AlignParams:
    """Then every text and example keeps its prior weight, whatever the coupling."""
    return params.model_copy(update={"marginal_penalty": 1000.0})


def with_heads(bank: Bank, fit_heads: FitHeads, equal: Bank | None = None) -> Bank:
    """Every classifier that has examples gets its own. `equal` is the bank with fixed marginals."""
    even = [
        InputWeights(
            text=one["text"], examples=[(source, 1 / len(one["examples"])) for source, _ in one["examples"]]
        )
        for one in bank.input_weights
    ]
    others = {name: bank.classifiers[name] for name in _UNALIGNED}
    others |= {EQUAL_WEIGHTS: equal.classifiers["multimodal"]} if equal else {}
    fitted: dict[str, Classifier] = {}
    for name, one in others.items():
        # An aggregator that training did not improve gives the mean.
        twin = next((own for other, own in fitted.items() if _alike(others[other], one)), None)
        alone = replace(bank, classifiers={"multimodal": one}, input_weights=even)
        fitted[name] = twin or fit_heads(alone).classifiers["multimodal"]
    aligned = fit_heads(bank)
    return replace(aligned, classifiers=aligned.classifiers | fitted)


def alignment_metrics(bank: Bank) -> dict[str, float | None]:
    """For `metrics.json`: means over the classes of Eq. 6, and of the heaviest example's weight."""
    choices = [weights["examples"] for weights in bank.input_weights if len(weights["examples"]) > 1]
    by_class = {
        "cost": [cost for cost in bank.costs if cost is not None],
        "max_weight": [max(weight for _, weight in examples) for examples in choices],
    }
    return {"alpha": bank.alpha} | {
        key: round(fmean(own), 4) if own else None for key, own in by_class.items()
    }


def _alike(one: Classifier, other: Classifier) -> bool:
    return (
        one.examples is other.examples
        and torch.equal(one.text, other.text)
        and torch.allclose(one.vision, other.vision, atol=1e-6)
    )
