"""How good a class is at each place of the threshold slider, and what would help it most."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from vocal.teach.tally import STEPS

_FEWEST_BOXES = 5
_CHANCE = 25  # the F1 that choosing a threshold gains by chance, times the root of the objects' number
_LEAST_GAIN, _WIDEST_RANGE, _MOST_FOUND = 5, 50, 80  # in points
_NEIGHBOURS, _LOWEST_STEP = 3, 5  # of the slider


@dataclass(frozen=True)
class NextStep:
    text: str
    action: str | None = None  # "review", "train" or "threshold"
    threshold: float | None = None


class Rating:
    """From a class's `Detector.estimates`, one for each step, and the number of photos that show it."""

    def __init__(self, estimates: Sequence[dict[str, Any]], photos: int) -> None:
        self._estimates, self._photos, self._f1s = estimates, photos, list(map(_f1, estimates))
        self.figures = [{key: one[key] for key in ("objects", "recall", "precision")} for one in estimates]
        intervals = (one.get("precision_interval") for one in estimates)
        self.ranges = [one and (round(one["low"]), round(one["high"])) for one in intervals]

    def next_step(self, threshold: float, boxes: int) -> NextStep:
        from vocal.evaluation.advice import Step, advise  # it needs torch, for which the page does not wait

        step = min(round(threshold * STEPS), STEPS - 1)
        estimate, known = self._estimates[step], self.ranges[step]
        if estimate["recall"] is None:
            return NextStep("confirm it in more photos", "review")
        if better := self._better_threshold(step):
            return better
        # Misses show in any photo, but most mistakes only in complete ones.
        if estimate["recall"] >= _MOST_FOUND and (not known or known[1] - known[0] > _WIDEST_RANGE):
            return NextStep("mark more photos complete, to show its mistakes")
        found = round(estimate["recall"] * estimate["objects"] / 100)
        if not (advice := advise(estimate["errors"], found, boxes)):
            return NextStep("nothing, it does well")
        action = {Step.NOES: "review", Step.TRAIN: "train"}.get(advice.step)
        is_plain = advice.step == Step.EXAMPLES and advice.cause == "missed"
        return NextStep(advice.how if is_plain else f"{advice.how}, since {advice.why}", action)

    def _better_threshold(self, step: int) -> NextStep | None:
        """The best for F1 over its neighbours too, since a lone peak is chance."""
        from vocal.evaluation.best_threshold import FEWEST_OBJECTS, FEWEST_PHOTOS

        now, objects, merits = self._f1s[step], self._estimates[step]["objects"], {}
        if now is None or objects < FEWEST_OBJECTS or self._photos < FEWEST_PHOTOS:
            return None
        for other in range(_LOWEST_STEP, STEPS - _NEIGHBOURS):
            near = [
                one for one in self._f1s[other - _NEIGHBOURS : other + _NEIGHBOURS + 1] if one is not None
            ]
            if len(near) > 2 * _NEIGHBOURS:
                merits[other] = min(near[_NEIGHBOURS], fmean(near))
        best = max(merits, key=lambda other: (round(merits[other], 6), -abs(other - step)), default=step)
        if merits.get(best, 0) < now + max(_LEAST_GAIN, _CHANCE / objects**0.5):
            return None
        text = f"threshold {best / STEPS:.2f}, F1 +{(self._f1s[best] or 0) - now:.0f}"
        return NextStep(text, "threshold", best / STEPS)


def next_step(rating: Rating | None, threshold: float, boxes: int, from_bank: bool) -> NextStep | None:
    """`boxes` are the class's confirmed ones. None while its rating is being worked out."""
    if not boxes and not from_bank:
        return NextStep("drag a box around one")
    if boxes < _FEWEST_BOXES:
        return NextStep(f"confirm {_FEWEST_BOXES - boxes} more to rate it", "review")
    return rating.next_step(threshold, boxes) if rating else None


def _f1(estimate: dict[str, Any]) -> float | None:
    recall, right = estimate["recall"], estimate.get("precision_interval")
    if not recall:
        return recall
    return 2 * recall * right["likeliest"] / (recall + right["likeliest"]) if right else None
