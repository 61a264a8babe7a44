"""The size to which photos are brought, in training and ever after."""

from collections.abc import Sequence

import torch

from vocal.detectors.trained.windows import MOST_WHOLE
from vocal.training.labels import Labelled

_SMALL_PIXELS, _LEAST_PIXELS = 42, 21  # three of DINOv2's patches; fewer than the latter are worth windows
_LEAST_SIDE, _USUAL_SIDE = 224, 448
_FITS, _FITS_BARELY = 0.6, 1.1  # the largest class's size, as a share of a crop's


def side_for(photos: Sequence[Labelled], crop: int) -> int:
    """A photo's longer side: enough for the smallest class, as long as the largest fits in a crop."""
    objects = [photo.boxes.objects for photo in photos]
    sizes = torch.cat(
        [
            (one.corners[:, 2:] - one.corners[:, :2]).prod(1).sqrt() / max(p.size)
            for one, p in zip(objects, photos, strict=True)
        ]
    )
    classes = torch.cat([one.classes for one in objects])
    usual = [float(sizes[classes == i].median().clamp(min=1e-4)) for i in classes.unique()]
    least = min(_USUAL_SIDE, max(_LEAST_SIDE, _FITS * crop / max(usual)))
    own = sorted(max(photo.size) for photo in photos)[len(photos) // 2]
    most = min(
        max(MOST_WHOLE, min(own, _LEAST_PIXELS / min(usual))),
        max(_USUAL_SIDE, _FITS_BARELY * crop / max(usual)),
    )
    return round(min(max(_SMALL_PIXELS / min(usual), least), most))
