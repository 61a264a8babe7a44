"""Gromov-Wasserstein between spaces with no common axes, to give classes without examples a head.

The distances among class names, in SigLIP's text space, are matched to those among clusters of unlabelled
boxes, in DINOv2's, with the text scores as the feature term. Each class then gets its clusters' mean.
"""

from pathlib import Path
from statistics import fmean

import polars as pl
import torch
import typer
from scipy.cluster.vq import kmeans2
from torch import Tensor
from torch.nn.functional import normalize
from torchvision.ops import nms

from vocal.bank.transport import Problems, solve_batched
from vocal.detector import Detector
from vocal.detectors.protocol import Hints
from vocal.detectors.selection import select
from vocal.evaluation.average_precision import Scorer
from vocal.formats.datasets.own.find import read_for_scoring
from vocal.formats.datasets.tables import DETECTIONS, Dataset, photo_of
from vocal.report.markdown import markdown_table

_ALPHAS = (1.0, 0.5, 0.2, 0.0)
_OBJECTS_A_PHOTO, _CLUSTERS_A_CLASS, _WEIGHT = 12, 3, 2.0
_PENALTY, _ENTROPY = 0.5, 0.05  # alignment's defaults
_DINO = slice(768, 1152)


def looks(detector: Detector, images: pl.DataFrame) -> list[tuple[Tensor, Tensor, Tensor]]:
    """Each photo's boxes, their logits by names, and their DINOv2 vectors."""
    engine, found = detector._engine, []
    for row in images.rows(named=True):
        regions = engine.regions(seen := engine.look(photo_of(row), Hints()))
        found.append(
            (
                seen.boxes,
                regions.scores(detector._finder.classifier).logit(1e-7),
                seen.embeddings[:, _DINO].float(),
            )
        )
    return found


def relative_distances(vectors: Tensor) -> Tensor:
    """(1, N, N), with mean 1: the two spaces have no common scale either."""
    distances = torch.cdist(vectors, vectors).double()
    return (distances / distances.mean())[None]


def accuracies(dataset: Dataset) -> list[float]:
    """AP50 by names alone, then with the heads of each alpha."""
    detector, count = Detector([entry.name for entry in dataset.vocabulary]), len(dataset.vocabulary)
    parts = []
    for boxes, logits, vectors in looks(detector, dataset.images.filter("train")):
        best = nms(boxes, logits.amax(1), 0.4)[:_OBJECTS_A_PHOTO]
        parts.append((logits[best], vectors[best]))
    logits, vectors = map(torch.cat, zip(*parts, strict=True))
    centre = vectors.mean(0)
    _, labels = kmeans2(normalize(vectors - centre).numpy(), _CLUSTERS_A_CLASS * count, minit="++", seed=0)
    members = normalize(torch.eye(_CLUSTERS_A_CLASS * count)[torch.tensor(labels).long()], p=1, dim=0).T
    clusters, fit = normalize(members @ (vectors - centre)), (members @ (logits - logits.mean(0))).T
    problems = Problems(
        (4 * (-fit).sigmoid()).double()[None],
        relative_distances(detector._bank.classifiers["multimodal"].weights),
        relative_distances(clusters),
        torch.full((1, count), 1 / count).double(),
        torch.full((1, len(clusters)), 1 / len(clusters)).double(),
    )
    couplings = [solve_batched(problems, alpha, _PENALTY, _ENTROPY)[0].float() for alpha in _ALPHAS]
    images, results = dataset.images.filter("scored"), []
    scorer, scored = Scorer(images, dataset.boxes, list(range(count)), "box", 300), looks(detector, images)
    for heads in [
        torch.zeros(count, len(centre)),
        *(normalize(coupling @ clusters) for coupling in couplings),
    ]:
        rows = []
        for image_id, (boxes, logits, vectors) in zip(images["image_id"], scored, strict=True):
            scores = (logits + _WEIGHT * normalize(vectors - centre) @ heads.T).sigmoid()
            kept, classes = select(
                detector._engine, detector._finder.classifier, boxes, scores, 0, 1000, False
            )
            found = zip(classes.tolist(), scores[kept, classes].tolist(), boxes[kept].tolist(), strict=True)
            rows += [(image_id, class_id, score, *box, None) for class_id, score, box in found]
        results.append(fmean(scorer.score(pl.LazyFrame(rows, DETECTIONS, orient="row"))["AP50"]))
    return results


def main(folder: Path = Path("../shared/data/wild")) -> None:
    datasets = {p.name: read_for_scoring(p, None, None, True) for p in sorted(folder.iterdir()) if p.is_dir()}
    columns = {name: accuracies(one) for name, one in datasets.items() if len(one.vocabulary) > 1}
    titles = ["names alone", *(f"alpha {alpha}" for alpha in _ALPHAS)]
    rows = [
        [title, *row, fmean(row)]
        for title, row in zip(titles, zip(*columns.values(), strict=True), strict=True)
    ]
    print(markdown_table(["AP50", *columns, "mean"], rows))


if __name__ == "__main__":
    typer.run(main)
