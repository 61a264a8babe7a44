"""Adding to a bank what its classes without examples learn from unlabelled photos."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from torch import Tensor

from vocal.bank.bank import Bank
from vocal.bank.heads import ClusterHeads
from vocal.classes import PhotoSource
from vocal.detectors.cosine.scorer import CosineScorer
from vocal.detectors.fewshot.fitting.clusters import cluster_heads
from vocal.detectors.fewshot.scoring import ClassWeights, Regions, fitted_logits, shapes_of
from vocal.detectors.fewshot.settings import Settings
from vocal.detectors.model import Extract, SearchPlan
from vocal.formats.lazy_photo import Photo
from vocal.support.draws import evenly
from vocal.support.errors import VocalError, warn_once
from vocal.support.progress import progress

_MOST_PHOTOS = 64


def with_cluster_heads(
    bank: Bank, base: Bank | None, photos: Sequence[PhotoSource], scorer: CosineScorer, extract: Extract
) -> Bank:
    """Without `photos`, the classes of the `base` keep theirs. A class with examples has none."""
    fused = bank.classifiers["multimodal"]
    wanted, stored = ~fused.vision.any(1), base.classifiers["multimodal"] if base else None
    plain, heads = replace(fused, clusters=None), None
    if photos and not wanted.any():
        warn_once("every class has examples, so the unlabelled photos are not used")
    elif photos:
        settings = Settings(**bank.settings)
        classes = ClassWeights.of(scorer, plain, settings.score)
        plan = SearchPlan(True, bank.tiles, settings.views)
        heads = ClusterHeads(*cluster_heads(_scored(photos, plan, classes, scorer, extract)))
    elif stored and wanted.any():
        heads = stored.padded(len(wanted) - len(stored.text)).clusters
    if heads:
        heads = ClusterHeads(heads.cluster_weights * wanted[:, None], heads.cluster_bias * wanted)
    return replace(bank, classifiers=bank.classifiers | {"multimodal": replace(plain, clusters=heads)})


def _scored(
    photos: Sequence[PhotoSource],
    plan: SearchPlan,
    classes: ClassWeights,
    scorer: CosineScorer,
    extract: Extract,
) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    for source in progress(evenly(photos, _MOST_PHOTOS), "Encoding the unlabelled photos"):
        try:
            (photo := Photo.of(source)).key  # noqa: B018, which reads it
        except VocalError as error:
            warn_once(f"skipped {error}")
            continue
        (found,) = extract([photo], plan)
        if not (width := found.maps.shape[2] // 2):
            raise VocalError("unlabelled photos need DINOv2, and this detector has no `encoder.appearance`")
        regions = Regions.of(scorer, found.embeddings, found.objectness)
        logits = fitted_logits(regions, shapes_of(found.boxes, found.side), classes)
        yield found.boxes, logits, regions.embeddings[:, len(scorer.centre) - width : len(scorer.centre)]
