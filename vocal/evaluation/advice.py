"""From a class's errors to their main cause and the next step."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from vocal.evaluation.matching import Error

FEW_EXAMPLES, MANY_EXAMPLES = 10, 40  # a bank gains much from more of the first, and little past the second
_GOOD_F1, _WORTHWHILE_GAIN, _LARGE_GAIN = 95.0, 3.0, 10.0

_CAUSES = {
    Error.MISSED: "objects are missed",
    Error.LOOSE: "boxes fit their object badly",
    Error.DUPLICATE: "objects get a second box",
    Error.CONFUSED: "it is confused with another class",
    Error.BACKGROUND: "other things are taken for it",
}


class Step(StrEnum):
    EXAMPLES = "examples"
    UNUSED = "unused"  # examples that are labelled already
    NOES = "noes"
    THRESHOLD = "threshold"
    TRAIN = "train"


@dataclass(frozen=True)
class Advice:
    cause: Error  # never `BOTH`, which counts as `BACKGROUND`
    step: Step

    @property
    def why(self) -> str:
        """A clause, such as "objects are missed"."""
        return _CAUSES[self.cause]

    @property
    def how(self) -> str:
        """A clause, such as "box more objects like the missed ones"."""
        if self.step == Step.EXAMPLES:
            return {
                Error.MISSED: "box more objects like the missed ones",
                Error.CONFUSED: "box more objects of both classes",
            }.get(self.cause, "box more of its objects")
        return {
            Step.UNUSED: "learn from all of the training boxes",
            Step.NOES: "say no to the look-alikes",
            Step.THRESHOLD: "give it another threshold",
            Step.TRAIN: "train a detector",
        }[self.step]


def advise(
    errors: Mapping[str, int],
    found: int,
    examples: int,
    threshold_gain: float = 0,
    *,
    gains: Mapping[str, float] | None = None,
    unused: int = 0,
) -> Advice | None:
    """None for a class that has next to no error.

    `errors` are its counts by `Error` at the threshold, and `found` the objects that it finds there. It
    learnt from `examples` boxes, and `unused` more are labelled. `threshold_gain` is the F1 that another
    threshold adds on held-out photos, in percent.

    The cause is the commonest kind, or the one that `gains` most AP50 where that is known: an object that is
    missed at the threshold often has a loose or a confused box under it. A threshold changes no AP50.
    """
    counts, worth = _by_cause(errors), _by_cause(gains or {})
    if 200 * found >= _GOOD_F1 * (2 * found + sum(counts.values())):
        return None
    commonest = max(counts, key=counts.__getitem__)
    cause = max(worth, key=worth.__getitem__) if max(worth.values()) >= _WORTHWHILE_GAIN else commonest
    # No threshold undoes a confusion, where more examples do.
    if (
        max(1, examples) <= unused
        and examples < MANY_EXAMPLES
        and (threshold_gain < _LARGE_GAIN or cause == Error.CONFUSED)
    ):
        return Advice(cause, Step.UNUSED)
    if threshold_gain >= _WORTHWHILE_GAIN:
        return Advice(commonest, Step.THRESHOLD)
    if cause in (Error.BACKGROUND, Error.DUPLICATE) and examples >= FEW_EXAMPLES:
        return Advice(cause, Step.NOES)
    enough = FEW_EXAMPLES if cause == Error.LOOSE else MANY_EXAMPLES  # a bank's boxes are its proposals'
    return Advice(cause, Step.TRAIN if examples >= enough else Step.EXAMPLES)


def _by_cause(values: Mapping[str, float]) -> dict[Error, float]:
    result = {kind: values.get(kind, 0) for kind in _CAUSES}
    result[Error.BACKGROUND] += values.get(Error.BOTH, 0)
    return result
