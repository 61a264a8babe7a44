"""Finding examples that show another class than the one they were given for.

Alignment compares an example with its own class's words, and so misses a white bishop among white pawns.
Here it is compared with the core of each class: the majority of its examples that are most alike.
"""

import torch
from torch import Tensor
from torch.nn.functional import normalize

_WORDS_WEIGHT, _SHAPE_WEIGHT, _SHAPE_SCALE = 0.18, 0.08, 0.1
_CROP_WEIGHT = 0.8  # crops tell look-alikes apart
_SUSPECT, _LEAST_MARGIN, _MOST_MARGIN = 0.3, 0.15, 0.7
_WORTH_TELLING = 0.25
_MANY_SUSPECTS = 0.2  # of the examples
_FEWEST_EXAMPLES, _LARGEST_CORE, _ROWS_PER_BATCH = 3, 20, 1024


def joined(regions: Tensor, crops: list[Tensor]) -> Tensor:
    """The examples' features (M, F) and the views (M, ...) of their crops, which are zero for a cut-out."""

    def centred(rows: Tensor) -> Tensor:
        rows, known = normalize(rows), rows.any(1, keepdim=True)
        return normalize(rows - rows.sum(0) / known.sum().clamp(min=1)) * known

    return torch.cat(
        [centred(regions), *(centred(view) * _CROP_WEIGHT / len(crops) ** 0.5 for view in crops)], 1
    )


def likelier_classes(
    features: Tensor, shapes: Tensor, logits: Tensor, classes: Tensor
) -> tuple[Tensor, bool, Tensor]:
    """Each example's class (M,), or the one that it clearly fits better; whether many are wrong; and the
    same classes (M,) by a laxer test, which is enough to tell the user.

    `features` are (M, F), `shapes` (M, 2) with NaN for a cut-out, and `logits` (M, C) those of the words.
    Where few examples are suspect, a suspect is more often just unusual, so it takes more to doubt one.
    """
    features, words = normalize(features), _WORDS_WEIGHT * (logits - logits.mean(0))
    features = normalize(features - features.mean(0))

    def likeness(these: Tensor, those: Tensor) -> Tensor:
        apart = torch.cdist(shapes[these], shapes[those]).square().nan_to_num()
        return features[these] @ features[those].T - _SHAPE_WEIGHT * torch.log1p(apart / _SHAPE_SCALE)

    judged, cores = torch.zeros_like(classes, dtype=torch.bool), []
    for class_id in classes.unique():
        rows = torch.nonzero(classes == class_id)[:, 0]
        if len(rows) >= _FEWEST_EXAMPLES:
            alike, fit, half = likeness(rows, rows), words[rows, class_id], len(rows) // 2
            middle = (alike.topk(half + 1).values[:, -1] + fit).argmax()
            judged[rows] = True
            rows = rows[(alike[middle] + fit).topk(half + 1).indices]
            judged[rows] = False
        cores.append(rows[:: 1 + len(rows) // _LARGEST_CORE])
    core, counts = torch.cat(cores), torch.zeros(logits.shape[1])
    counts.index_add_(0, classes[core], torch.ones(len(core)))
    margins, rivals = torch.zeros(len(classes)), classes.clone()
    for rows in torch.nonzero(judged)[:, 0].split(_ROWS_PER_BATCH):
        sums = torch.zeros(len(rows), len(counts)).index_add_(1, classes[core], likeness(rows, core))
        fits = (sums / counts + words[rows]).masked_fill(counts == 0, -torch.inf)
        best, rivals[rows] = fits.max(1)
        margins[rows] = best - fits.gather(1, classes[rows, None])[:, 0]
    prevalence = min(1.0, float((margins > _SUSPECT).float().mean()) / _MANY_SUSPECTS)
    wrong = margins > _MOST_MARGIN + prevalence * (_LEAST_MARGIN - _MOST_MARGIN)
    return (
        rivals.where(wrong, classes),
        prevalence > 0.5,
        rivals.where(wrong | (margins > _WORTH_TELLING), classes),
    )
