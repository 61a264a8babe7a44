"""Building the bank: each modality's classifiers, and their fusion by alignment."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from vocal.bank.aggregator import Aggregator, padded
from vocal.bank.bank import Bank, Classifier, InputWeights, Template
from vocal.bank.embeddings import Embeddings
from vocal.bank.text import Kind, TextInputs, text_inputs
from vocal.bank.transport import SOLVERS, Problems
from vocal.classes import Vocabulary
from vocal.params import AlignParams
from vocal.support.runtime import best_device

_TOKENS_PER_BATCH = 8192
_MATCH, _MATCH_SOFTNESS = 2.8, 1.4  # in chance cosines; chosen on coco-mini's training photos
_FARTHEST = 4  # the squared distance of opposite directions


@dataclass(frozen=True)
class _Seen:
    """One class's examples after the aggregator."""

    refined: Tensor  # (K * V, D)
    aggregated: Tensor  # (D,)


class BankBuilder:
    """Runs the aggregator once, then builds a bank for any wording of the vocabulary."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        embeddings: Embeddings,
        aggregator: Aggregator,
        templates: dict[int, Template] | None = None,
        wordless: Sequence[int] = (),
    ) -> None:
        """`wordless` are the classes whose names mean nothing, so that their examples alone count."""
        self._vocabulary, self._templates, self._wordless = vocabulary, templates or {}, wordless
        self._embeddings = embeddings
        self._image_centre = aggregator.centre.cpu()
        self._seen: dict[int, _Seen] = {}
        shown = [class_id for class_id, views in enumerate(embeddings.examples) if len(views)]
        longest = max(1, *(views.shape[:2].numel() for views in embeddings.examples))
        size = max(1, _TOKENS_PER_BATCH // longest)
        self._batches = [shown[start : start + size] for start in range(0, len(shown), size)]
        aggregator.to(best_device())
        for batch in self._batches:
            views, mask = padded([embeddings.examples[i].flatten(0, 1).to(best_device()) for i in batch])
            with torch.no_grad():
                outputs = zip(
                    batch, mask, aggregator.refine(views, mask), aggregator(views, mask), strict=True
                )
            self._seen |= {i: _Seen(refined[real].cpu(), token.cpu()) for i, real, refined, token in outputs}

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
        text = torch.stack([said.mean(params.name_weight) for said in texts])
        nothing = torch.zeros_like(text)
        counts = torch.tensor([len(views) for views in self._embeddings.examples])
        mean, aggregated = nothing.clone(), nothing.clone()
        trusted = counts.float()
        fused = Classifier(text.clone(), nothing.clone(), trusted)
        costs: list[float | None] = [None] * len(words)
        weights = [self._label(said, said.prior(params.name_weight), [], torch.empty(0)) for said in texts]
        for batch in self._batches:
            problems = self._problems(texts, batch, params)
            couplings = SOLVERS[params.solver](problems, alpha, params.marginal_penalty, params.entropy)
            for i, coupling, cost in zip(
                batch, couplings, problems.fused_cost(couplings, alpha), strict=True
            ):
                seen, examples = self._seen[i], self._embeddings.examples[i]
                coupling = coupling[: len(texts[i].vectors), : len(seen.refined)].cpu()
                # Eq. 7: summing over the coupling is weighting each side by its marginal.
                fused.text[i] = coupling.sum(1).float() @ texts[i].vectors
                fused.vision[i] = coupling.sum(0).float() @ seen.refined
                mean[i], aggregated[i], costs[i] = examples.mean((0, 1)), seen.aggregated, float(cost)
                by_example = coupling.sum(0).view(len(examples), -1).sum(1)
                trusted[i] = 1 / by_example.square().sum()  # as many equal weights would be as noisy
                sources = self._embeddings.example_sources[i]
                weights[i] = self._label(texts[i], coupling.sum(1), sources, by_example)
        for i in self._wordless:
            sources = self._embeddings.example_sources[i]
            fused.text[i], fused.vision[i], costs[i] = 0, mean[i], None
            weights[i] = {"text": [], "examples": [(source, 1 / len(sources)) for source in sources]}

        def from_text(vectors: list[Tensor]) -> Classifier:
            return Classifier(torch.stack(vectors), nothing)

        fallback = text * ~mean.any(1, keepdim=True)  # for classes without an example
        classifiers = {
            "multimodal": fused,
            "text": Classifier(text, nothing),
            "vision": Classifier(fallback, mean.lerp(aggregated, params.aggregator_share)),
            "name": from_text([said.word for said in texts]),
            "vision_mean": Classifier(fallback, mean),
            "vision_mean_text": Classifier(text, mean, counts),
            "text_descriptions": from_text([said.described for said in inputs("descriptions")]),
            "text_elements": from_text([said.described for said in inputs("elements")]),
        }
        return Bank(self._embeddings.encoder, words, classifiers, weights, alpha, costs, self._templates)

    @staticmethod
    def _label(said: TextInputs, text: Tensor, sources: list[str], examples: Tensor) -> InputWeights:
        return {
            "text": list(zip(said.labels, text.tolist(), strict=True)),
            "examples": list(zip(sources, examples.tolist(), strict=True)),
        }

    def _problems(self, texts: list[TextInputs], batch: list[int], params: AlignParams) -> Problems:
        def directions(sets: list[Tensor], centre: Tensor) -> tuple[Tensor, Tensor]:
            # Uncentred, the gap between the modalities would swamp every distance.
            vectors, mask = padded(sets)
            return normalize((vectors - centre).to(best_device(), torch.float64), dim=-1), mask

        said, _ = directions([texts[i].vectors for i in batch], self._embeddings.text_centre)
        seen, mask = directions([self._seen[i].refined for i in batch], self._image_centre)
        shared = said.flatten(0, 1).any(0)  # words do not reach the dimensions of a second picture network
        if params.cost == "distance":
            cost = torch.cdist(said, normalize(seen * shared, dim=-1)).square()
        else:
            # Unrefined, or a wrong example would borrow its fit from the prototype.
            views = [self._embeddings.examples[i].flatten(0, 1) for i in batch]
            cosines = said @ normalize(directions(views, self._image_centre)[0] * shared, dim=-1).mT
            chance = int(shared.sum()) ** -0.5  # the spread of the cosine between random directions
            cost = _FARTHEST * ((_MATCH - cosines / chance) / _MATCH_SOFTNESS).sigmoid()
        return Problems(
            cost=cost,
            source_distances=torch.cdist(said, said),
            target_distances=torch.cdist(seen, seen),
            source_weights=padded([texts[i].prior(params.name_weight) for i in batch])[0].to(said),
            target_weights=(mask.double() / mask.sum(1, keepdim=True)).to(seen),
        )
