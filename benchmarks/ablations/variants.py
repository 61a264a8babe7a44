"""Each ablation as a change to the inputs of the bank."""

import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from torch import Tensor

from vocal.bank.embeddings import Embeddings
from vocal.params import AlignParams, Params

MOST_EXAMPLES, USUAL_EXAMPLES, WRONG_EXAMPLES = 10, 5, 2
DEFAULT = "default"
_BOTH = ("multimodal", "vision")


@dataclass(frozen=True)
class Variant:
    topic: str
    setting: str
    classifiers: tuple[str, ...]
    embeddings: Embeddings
    alpha: float
    align: AlignParams
    prototypes: bool = True


def variants(shown: Embeddings, rewritten: Mapping[str, Embeddings], params: Params) -> Iterator[Variant]:
    """`shown` has `MOST_EXAMPLES` a class; `rewritten` has other descriptions, by their title."""
    usual = _with_views(shown, [views[:USUAL_EXAMPLES] for views in shown.examples])
    every = tuple(dict.fromkeys(params.detect.classifiers))
    base = Variant("Classifiers", DEFAULT, every, usual, params.alpha, params.align)
    yield base

    for count in range(1, MOST_EXAMPLES + 1):
        fewer = _with_views(shown, [views[:count] for views in shown.examples])
        yield replace(
            base, topic="K", setting=str(count), classifiers=(*_BOTH, "vision_mean"), embeddings=fewer
        )
    for alpha in (0.0, 0.25, 0.5, 0.75, 1.0):
        yield replace(base, topic="alpha", setting=str(alpha), classifiers=("multimodal",), alpha=alpha)

    part = replace(base, topic="Parts", classifiers=_BOTH)
    fusion = replace(part, classifiers=("multimodal",))
    plain = _with_views(usual, [views[:, :1] for views in usual.examples])
    yield replace(part, setting="no augmentation", embeddings=plain)
    yield replace(part, setting="no prototype discovery", prototypes=False)
    yield replace(fusion, setting="elements", align=params.align.model_copy(update={"text": "elements"}))
    yield replace(
        fusion, setting="plain sum", align=params.align.model_copy(update={"marginal_penalty": 1e3})
    )
    distance = params.align.model_copy(update={"cost": "distance", "marginal_penalty": 0.05})
    yield replace(fusion, setting="distance cost", align=distance)

    harmed = replace(base, topic="Other inputs", classifiers=("multimodal", "vision_mean_text"))
    yield replace(harmed, setting="two wrong examples", embeddings=_with_wrong_examples(usual))
    for title, said in rewritten.items():
        described = replace(said, examples=usual.examples, example_sources=usual.example_sources)
        yield replace(
            harmed,
            setting=title,
            classifiers=("multimodal", "text", "text_descriptions"),
            embeddings=described,
        )


def _with_views(embeddings: Embeddings, examples: list[Tensor]) -> Embeddings:
    pairs = zip(embeddings.example_sources, examples, strict=True)
    return replace(embeddings, examples=examples, example_sources=[s[: len(views)] for s, views in pairs])


def _with_wrong_examples(clean: Embeddings) -> Embeddings:
    """In each class that has five examples, the first two come from other classes, and are named "wrong"."""
    full = [class_id for class_id, views in enumerate(clean.examples) if len(views) == USUAL_EXAMPLES]
    rng, examples = random.Random(str(clean.example_sources)), [views.clone() for views in clean.examples]
    sources = [list(listed) for listed in clean.example_sources]
    for class_id in full:
        for slot, other in enumerate(rng.sample([i for i in full if i != class_id], WRONG_EXAMPLES)):
            examples[class_id][slot], sources[class_id][slot] = rng.choice(clean.examples[other]), "wrong"
    return replace(clean, examples=examples, example_sources=sources)
