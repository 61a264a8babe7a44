"""A dataset's photos without a box: they show nothing, or they are not labelled yet."""

from collections.abc import Callable
from dataclasses import replace

from vocal.bank.support_set import EncodedExample
from vocal.detectors.predictor import Predictor
from vocal.formats.given import Given
from vocal.formats.lazy_photo import Photo
from vocal.support.errors import abridge

_CONFIDENT = 0.5  # a weaker box is the kind of mistake that a true background photo is there to correct


def fitted_with_checked_negatives(fit: Callable[[Given], Predictor], given: Given) -> Predictor:
    """Those in which a detector without them finds an object are left out, and named among the doubts."""
    presumed = [one for one in given.negatives if one.presumed and not isinstance(one, EncodedExample)]
    if not presumed:
        return fit(given)

    def without(negatives: list) -> Given:
        ids = set(map(id, negatives))
        return replace(given, negatives=[one for one in given.negatives if id(one) not in ids])

    first = fit(without(presumed))
    if not first.model.info.learns_from_negatives:
        return first
    searched = first((Photo.of(one.photo, one.labelled_size) for one in presumed), _CONFIDENT)
    unlabelled = [one for one, (_, found) in zip(presumed, searched, strict=True) if found]
    final = first if len(unlabelled) == len(presumed) else fit(without(unlabelled))
    if not unlabelled:
        return final
    doubt = (
        f"{len(unlabelled)} of the photos without a box seem to show a class, so they count as not labelled "
        f"yet, and not as negatives: {abridge([one.label for one in unlabelled])}"
    )
    return Predictor(final.model, replace(final.bank, other_doubts=[*final.bank.other_doubts, doubt]))
