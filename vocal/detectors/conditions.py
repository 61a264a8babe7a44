"""Applying a bank's `NameRules` to a photo's scores: colours first, then "with" and "without"."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import pad
from torchvision.ops import box_area

from vocal.detectors.model import Head, Instances
from vocal.detectors.selection import intersections, objects_of

_COLOUR_TIE, _COLOUR_SLOPE, _OTHER_COLOUR = 0.6, 2.0, 0.1  # the factor at a tie, its rise a logit, its least
_PRESENT_LOGIT, _PRESENT_SLOPE = -1.4, 6.0  # a score of 0.2: small things on a subject score low
_ON = 0.5  # of the smaller box's area


def with_rules_applied(instances: Instances, head: Head) -> Instances:
    """Without the auxiliary classes."""
    if not (rules := head.name_rules):
        return instances
    boxes, labels, margins = instances.boxes, instances.labels, instances.margins
    count = instances.scores.shape[1] - len(rules.auxiliary)
    columns = list(instances.scores.unbind(1))
    for i, wordings in rules.colours.items():
        columns[i] = columns[i] * _colour_fits(instances.scores[:, wordings])
    phrased = {}
    for i, (subject, conditions) in rules.conditions.items():
        # Subjects are chosen first, or a box on the legs would count as a person without a hat.
        rows, chances = objects_of(boxes, columns[subject], head)
        for thing, wanted in conditions:
            found, sure = objects_of(boxes, columns[thing], head)
            present = _present(boxes[rows], boxes[found], sure)
            chances = chances * (present if wanted else 1 - present)
        phrased[i] = torch.zeros_like(columns[i]).scatter(0, rows, chances)
    for i in [*phrased, *rules.unread]:
        columns[i] = phrased[i] if i in phrased and labels is None else torch.zeros_like(columns[i])
    scores = torch.stack(columns[:count], 1)
    if margins is not None:
        margins = margins[[rules.conditions[i][0] if i in phrased else i for i in range(count)]]
    if labels is None:
        return replace(instances, scores=scores)
    before, after = (one.gather(1, labels[:, None])[:, 0] for one in (instances.scores, scores))
    labels = labels.where(after >= before, scores.argmax(1))
    # A phrase has boxes of its own, since what it says of an object holds beside the object's label.
    return Instances(
        boxes.repeat(1 + len(phrased), 1),
        torch.cat([scores, *(pad(own[:, None], (i, count - i - 1)) for i, own in phrased.items())]),
        torch.cat([labels, *(torch.full_like(labels, i) for i in phrased)]),
        margins,
    )


def _colour_fits(scores: Tensor) -> Tensor:
    """Scores (N, 1 + R) in a colour and in its rivals -> (N,): 1 where that colour clearly leads."""
    logits = scores.logit(1e-7)
    return (_COLOUR_TIE + _COLOUR_SLOPE * (logits[:, 0] - logits[:, 1:].amax(1))).clamp(_OTHER_COLOUR, 1.0)


def _present(subjects: Tensor, things: Tensor, scores: Tensor) -> Tensor:
    """(N,), from 0 to 1: whether one of the things (M, 4) with these scores lies on each subject (N, 4)."""
    on = intersections(subjects, things) > _ON * box_area(subjects)[:, None].minimum(box_area(things))
    return (_PRESENT_SLOPE * (pad(on * scores, (0, 1)).amax(1).logit(1e-7) - _PRESENT_LOGIT)).sigmoid()
