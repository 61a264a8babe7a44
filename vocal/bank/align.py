"""Building the bank: each modality's classifiers, and their fusion by alignment."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from vocal.bank.aggregator import Aggregator, padded
from vocal.bank.bank import Bank, Classifier, InputWeights
from vocal.bank.embeddings import Embeddings
from vocal.bank.text import Kind, TextInputs, text_inputs
from vocal.bank.transport import SOLVERS, Problems
from vocal.classes import Vocabulary
from vocal.language.narrower import MOST_NARROWER, narrower_words
from vocal.params import AlignParams

_TOKENS_PER_BATCH = 8192
_EXAMPLES_PER_GROUP = 100  # the work grows with the square of a group's size
_MATCH, _MATCH_SOFTNESS = 2.8, 1.4  # in chance cosines; chosen on coco-mini's training photos
_FARTHEST = 4  # the squared distance of opposite directions

_Queries = tuple[Tensor | None, Tensor | None]  # a classifier's `query` and `narrower`


@dataclass(frozen=True)
class _Examples:
    """A class's examples, or a group of them if it has many, after the aggregator."""

    class_id: int
    rows: slice  # among the class's examples
    views: Tensor  # (K, V, D)
    refined: Tensor  # (K * V, D)
    aggregated: Tensor  # (D,)


class BankBuilder:
    """Runs the aggregator once, then builds a bank for any wording of the vocabulary."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        embeddings: Embeddings,
        aggregator: Aggregator,
        wordless: Sequence[int] = (),
        device: torch.device | str = "cpu",
    ) -> None:
        """`wordless` are the classes whose names mean nothing, so that their examples alone count."""
        self._vocabulary, self._wordless = vocabulary, wordless
        self._embeddings, self._device = embeddings, device
        self._image_centre = aggregator.centre.cpu()
        counts = [math.ceil(len(views) / _EXAMPLES_PER_GROUP) for views in embeddings.examples]
        groups = [(i, slice(first, None, count)) for i, count in enumerate(counts) for first in range(count)]
        parts = [embeddings.examples[class_id][rows] for class_id, rows in groups]
        size = max(1, _TOKENS_PER_BATCH // max((views.shape[:2].numel() for views in parts), default=1))
        self._batches: list[list[_Examples]] = []
        aggregator.to(device)
        for start in range(0, len(groups), size):
            batch = slice(start, start + size)
            views, mask = padded([part.flatten(0, 1).to(device) for part in parts[batch]])
            with torch.no_grad():
                outputs = zip(mask, aggregator.refine(views, mask), aggregator(views, mask), strict=True)
            self._batches.append(
                [
                    _Examples(*group, part, refined[real].cpu(), token.cpu())
                    for group, part, (real, refined, token) in zip(
                        groups[batch], parts[batch], outputs, strict=True
                    )
                ]
            )

    def build(
        self, alpha: float, params: AlignParams, words: Sequence[str] | None = None, enriched: bool = False
    ) -> Bank:
        """A class whose entry in `words` is not its name is known by that word and its examples alone.

        In an `enriched` bank, each name is averaged with the synonyms that are not held out.
        """
        words = list(words or (entry.name for entry in self._vocabulary))

        def inputs(kind: Kind) -> list[TextInputs]:
            return [
                text_inputs(
                    self._embeddings,
                    class_id,
                    entry.enriching_words if enriched else [word],
                    kind if word == entry.name else None,
                )
                for class_id, (word, entry) in enumerate(zip(words, self._vocabulary, strict=True))
            ]

        texts = inputs(params.text)
        unaligned, text = (
            torch.stack([worded.mean(params.name_weight) for worded in listed])
            for listed in (texts, inputs(params.text_classifier or params.text))
        )
        nothing = torch.zeros_like(text)
        counts = torch.tensor([len(views) for views in self._embeddings.examples])
        mean, aggregated = nothing.clone(), nothing.clone()
        fused = Classifier(unaligned * (counts == 0)[:, None], nothing.clone())
        costs: list[float | None] = [None] * len(words)
        by_text = [
            worded.prior(params.name_weight) * bool(n == 0) for worded, n in zip(texts, counts, strict=True)
        ]
        by_example = [torch.zeros(count, dtype=torch.float64) for count in counts.tolist()]
        for batch in self._batches:
            problems = self._problems(texts, batch, params)
            couplings = SOLVERS[params.solver](problems, alpha, params.marginal_penalty, params.entropy)
            for shown, coupling, cost in zip(
                batch, couplings, problems.fused_cost(couplings, alpha), strict=True
            ):
                i, share = shown.class_id, len(shown.views) / int(counts[shown.class_id])
                coupling = share * coupling[: len(texts[i].vectors), : len(shown.refined)].cpu()
                # Eq. 7: summing over the coupling is weighting each side by its marginal.
                fused.text[i] += coupling.sum(1).float() @ texts[i].vectors
                fused.vision[i] += coupling.sum(0).float() @ shown.refined
                mean[i] += share * shown.views.mean((0, 1))
                aggregated[i] += share * shown.aggregated
                costs[i] = (costs[i] or 0) + share * float(cost)
                by_text[i] += coupling.sum(1)
                by_example[i][shown.rows] = coupling.sum(0).view(len(shown.views), -1).sum(1)
        # As many equal weights would be as noisy.
        trusted = torch.tensor([1 / float(w.square().sum()) if len(w) else 0.0 for w in by_example])
        weights = list(map(self._label, texts, by_text, self._embeddings.example_sources, by_example))
        for i in self._wordless:
            sources = self._embeddings.example_sources[i]
            fused.text[i], fused.vision[i], costs[i] = 0, mean[i], None
            weights[i] = {"text": [], "examples": [(source, 1 / len(sources)) for source in sources]}

        named = self._queries(
            [e.enriching_words if enriched else [w] for w, e in zip(words, self._vocabulary, strict=True)]
        )
        elements = self._queries(
            [worded.labels[1:] or [w] for w, worded in zip(words, inputs("elements"), strict=True)]
        )

        def from_text(vectors: list[Tensor], queries: _Queries) -> Classifier:
            return Classifier(torch.stack(vectors), nothing, None, *queries)

        fallback = text * ~mean.any(1, keepdim=True)  # for classes without an example
        classifiers = {
            "multimodal": Classifier(fused.text, fused.vision, trusted, *named),
            "text": Classifier(text, nothing, None, *named),
            "vision": Classifier(fallback, mean.lerp(aggregated, params.aggregator_share), None, *named),
            "name": from_text([worded.word for worded in texts], named),
            "vision_mean": Classifier(fallback, mean, None, *named),
            "vision_mean_text": Classifier(text, mean, counts, *named),
            "text_descriptions": from_text([worded.described for worded in inputs("descriptions")], elements),
            "text_elements": from_text([worded.described for worded in inputs("elements")], elements),
        }
        return Bank(self._embeddings.encoder, words, classifiers, weights, alpha, costs)

    def _queries(self, phrases: list[list[str]]) -> _Queries:
        """A class's query is the mean of its phrases. There are narrower ones if some class is broad."""
        if not (known := self._embeddings.queries):
            return None, None
        means = [torch.stack([known[phrase] for phrase in listed]).mean(0) for listed in phrases]
        narrower = None
        for class_id, listed in enumerate(phrases):
            for place, word in enumerate(word for word in narrower_words(listed) if word in known):
                if narrower is None:
                    narrower = torch.zeros(len(means), MOST_NARROWER, len(means[0]))
                narrower[class_id, place] = known[word]
        return normalize(torch.stack(means)), narrower

    @staticmethod
    def _label(worded: TextInputs, text: Tensor, sources: list[str], examples: Tensor) -> InputWeights:
        return {
            "text": list(zip(worded.labels, text.tolist(), strict=True)),
            "examples": list(zip(sources, examples.tolist(), strict=True)),
        }

    def _problems(self, texts: list[TextInputs], batch: list[_Examples], params: AlignParams) -> Problems:
        def directions(sets: list[Tensor], centre: Tensor) -> tuple[Tensor, Tensor]:
            # Uncentred, the gap between the modalities would swamp every distance.
            vectors, mask = padded(sets)
            return normalize((vectors - centre).to(self._device, torch.float64), dim=-1), mask

        worded, _ = directions(
            [texts[group.class_id].vectors for group in batch], self._embeddings.text_centre
        )
        shown, mask = directions([group.refined for group in batch], self._image_centre)
        shared = worded.flatten(0, 1).any(0)  # words do not reach the dimensions of a second picture network
        if params.cost == "distance":
            cost = torch.cdist(worded, normalize(shown * shared, dim=-1)).square()
        else:
            # Unrefined, or a wrong example would borrow its fit from the prototype.
            views = [group.views.flatten(0, 1) for group in batch]
            cosines = worded @ normalize(directions(views, self._image_centre)[0] * shared, dim=-1).mT
            chance = int(shared.sum()) ** -0.5  # the spread of the cosine between random directions
            cost = _FARTHEST * ((_MATCH - cosines / chance) / _MATCH_SOFTNESS).sigmoid()
        return Problems(
            cost=cost,
            source_distances=torch.cdist(worded, worded),
            target_distances=torch.cdist(shown, shown),
            source_weights=padded([texts[g.class_id].prior(params.name_weight) for g in batch])[0].to(worded),
            target_weights=(mask.double() / mask.sum(1, keepdim=True)).to(shown),
        )
