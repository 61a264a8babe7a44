"""Heads for classes without examples, from matching their names to clusters of boxes in unlabelled photos.

A name's score is noisy on one box, and less so in the mean over boxes that look alike to DINOv2.
"""

import warnings
from collections.abc import Iterable

import torch
from scipy.cluster.vq import kmeans2
from torch import Tensor
from torch.nn.functional import normalize, one_hot
from torchvision.ops import nms

from vocal.bank.transport import Problems, solve_batched
from vocal.params import AlignParams
from vocal.support.errors import VocalError

_OBJECTS_A_PHOTO, _OBJECT_IOU = 5, 0.4
_CLUSTERS_A_CLASS, _FEWEST_CLUSTERS, _OBJECTS_A_CLUSTER, _CLUSTERINGS = 3, 10, 2, 8
_SHRINKAGE, _SPREAD = 8.0, 0.7  # of the covariance; of a head's logits over the objects
_FARTHEST = 4


def cluster_heads(photos: Iterable[tuple[Tensor, Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    """Each photo's boxes (N, 4), logits (N, C) and DINOv2's vectors (N, A) -> weights (C, A), biases (C,)"""
    chosen, every = [], []
    for boxes, logits, vectors in photos:
        best = nms(boxes, logits.amax(1), _OBJECT_IOU)[:_OBJECTS_A_PHOTO]
        chosen.append(torch.cat([logits[best], vectors[best]], 1))
        every.append(vectors)
    objects = torch.cat(chosen).unique(dim=0) if chosen else torch.empty(0)
    if len(objects) < _OBJECTS_A_CLUSTER * _FEWEST_CLUSTERS:
        fewest = _OBJECTS_A_CLUSTER * _FEWEST_CLUSTERS // _OBJECTS_A_PHOTO
        raise VocalError(f"the unlabelled photos are too few; give {fewest} different ones or more")
    logits, vectors = objects.tensor_split([-every[0].shape[1]], 1)
    centred, covariance = vectors - vectors.mean(0), torch.cat(every).T.cov()
    # k-means depends on its start, so several clusterings are averaged.
    shares = torch.stack([_matched(logits, normalize(centred), seed) for seed in range(_CLUSTERINGS)]).mean(0)
    shrunk = covariance + (_SHRINKAGE * covariance.diag().mean() + 1e-9) * torch.eye(len(covariance))
    weights = torch.linalg.solve(shrunk, (shares @ centred).T).T
    weights *= _SPREAD / (centred @ weights.T).std(0).clamp(min=1e-6)[:, None]
    return weights, -(weights * (vectors.mean(0) + shares @ centred / 2)).sum(1)


def _matched(logits: Tensor, directions: Tensor, seed: int) -> Tensor:
    """(C, N): each object's share of each class, by unbalanced transport from names to clusters.

    It has the feature term alone: distances among names do not resemble those among clusters.
    """
    classes = logits.shape[1]
    count = min(max(_FEWEST_CLUSTERS, _CLUSTERS_A_CLASS * classes), len(logits) // _OBJECTS_A_CLUSTER)
    with warnings.catch_warnings(action="ignore"):  # of an empty cluster, which is dropped here
        labels = torch.from_numpy(kmeans2(directions.numpy(), count, minit="++", seed=seed)[1])
    members = normalize(one_hot(labels.unique(return_inverse=True)[1]).T.double(), p=1)
    fits, count = (members @ (logits - logits.mean(0)).double()).T, len(members)
    problem = Problems(
        _FARTHEST * (-fits).sigmoid()[None],
        *(fits.new_zeros(1, size, size) for size in (classes, count)),
        *(fits.new_full((1, size), 1 / size) for size in (classes, count)),
    )
    coupling = solve_batched(problem, 1.0, AlignParams().marginal_penalty, AlignParams().entropy)[0]
    return (normalize(coupling, p=1, eps=1e-300) @ members).float()
