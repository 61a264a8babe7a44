"""What is known of one object, and whether a new one is that object again after it was hidden."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from vocal.formats.detections import Detection
from vocal.tracking.boxes import centres, iou, likeness, shared_area, sizes
from vocal.tracking.bytetrack import LOOK_MEMORY

Box = tuple[float, float, float, float]

_COURSE_SECONDS, _COURSE_BOXES = 1.0, 32  # its velocity is that of this last stretch
_STILL, _REST_SECONDS = 0.2, 1.0  # an object is at rest if it stays this near, in box sizes, for so long
_JITTER = 4.0  # pixels that a small box moves by chance
_HIDDEN_SECONDS, _SLOW_SECONDS, _HIDDEN_SIZES = 3.0, 10.0, 3.0  # a slow one is hidden while it goes so far
_PARKED_TIMES, _PARKED_SECONDS = 30, 3600.0  # one at rest may be hidden so many times as long as it stood
_BEHIND_SECONDS = 20.0  # one may go along behind another for so long
_REACH, _REACH_A_SECOND = 0.6, 0.5  # from its expected place, in box sizes
_HEIGHT_RATIO, _WITHIN = 1.4, 0.7
_LEAST_LIKENESS, _FAR_LIKENESS = 0.7, 0.85  # at its expected place, and at the end of its reach


@dataclass
class Rest:
    box: np.ndarray
    look: np.ndarray
    seconds: float


@dataclass
class History:
    """Its times are those watched, without pauses, apart from `time`."""

    look: np.ndarray
    place: tuple[float, Box]  # where it has stayed, and since when
    course: list[tuple[float, Box]] = field(default_factory=list)  # the latest times and boxes
    time: float = 0.0  # of the last frame that has it
    frames: int = 0
    evidence: float = 0.0  # the sum of scores
    surplus: float = 0.0  # the sum over all frames since its first, of how far the score was above a sure one
    moved: bool = False
    rest: Rest | None = None
    behind: int | None = None  # the track that hid it
    track: int | None = None
    votes: dict[str, float] = field(default_factory=dict)  # the sum of scores for each class

    @property
    def seen(self) -> float:
        return self.course[-1][0]

    @property
    def box(self) -> np.ndarray:
        return np.array(self.course[-1][1])

    def add(self, watched: float, found: Detection, look: np.ndarray) -> None:
        course, box = self.course, found.box
        course.append((watched, box))
        while len(course) > _COURSE_BOXES or (len(course) > 2 and course[0][0] < watched - _COURSE_SECONDS):
            del course[0]
        self.frames += 1
        self.look = self.look + max(1 - LOOK_MEMORY, 1 / self.frames) * (look - self.look)
        since, (left, top, right, bottom) = self.place
        # Both sides of a box move with its object. One alone moves when something covers it.
        across, down = _shift(box[0] - left, box[2] - right), _shift(box[1] - top, box[3] - bottom)
        if across > max(_STILL * (right - left), _JITTER) or down > max(_STILL * (bottom - top), _JITTER):
            self.place, self.moved, self.rest = (watched, box), True, None
        elif (width := box[2] - box[0]) * (height := box[3] - box[1]) > 1.5 * (right - left) * (bottom - top):
            self.place, self.rest = (watched, box), None
        elif watched - since >= _REST_SECONDS and width * height > 0.8 * (right - left) * (bottom - top):
            if not self.rest:
                self.rest = Rest(np.array(box, float), self.look, 0.0)
            self.rest.box += (1 - LOOK_MEMORY) * (np.array(box) - self.rest.box)  # it may be half hidden
            self.rest.look, self.rest.seconds = self.look, watched - since

    def motion(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Its last centre, its velocity, and its size when it was least covered, each (2,)."""
        times, boxes = (np.array(part) for part in zip(*self.course, strict=True))
        spread = times - times.mean()
        velocity = spread @ centres(boxes) / max(spread @ spread, 1e-9)
        return centres(boxes).mean(0) + velocity * spread[-1], velocity, np.quantile(sizes(boxes), 0.75, 0)


class Lost:
    """An object that is not seen now."""

    def __init__(self, history: History) -> None:
        self.history = history
        self._centre, self._velocity, self._size = history.motion()
        speed = max(float(np.linalg.norm(self._velocity / self._size)), 1e-9)
        self._seconds = float(np.clip(_HIDDEN_SIZES / speed, _HIDDEN_SECONDS, _SLOW_SECONDS))
        if history.seen - history.course[0][0] < _COURSE_SECONDS / 2:  # too short to tell its speed
            self._seconds = _HIDDEN_SECONDS
        parked = min(_PARKED_TIMES * history.rest.seconds, _PARKED_SECONDS) if history.rest else 0
        self.until = history.seen + max(self._seconds, parked)
        ends = self._centre + np.outer([0, self._seconds], self._velocity)
        reach = (_REACH + _REACH_A_SECOND * _HIDDEN_SECONDS) * self._size
        self.area = np.concatenate([ends.min(0) - reach, ends.max(0) + reach])  # where it may come out

    def is_expected(self, watched: float, shown: Mapping[int, Box]) -> bool:
        is_behind = self.history.behind in shown and watched - self.history.seen < _BEHIND_SECONDS
        return watched <= self.until or is_behind

    def cost(self, new: "Arrival", shown: Mapping[int, Box]) -> float:
        """Lower if `new` is more likely this object, and infinite if it is not."""
        old, gap = self.history, new.watched - self.history.seen
        if old.rest and new.watched <= self.until:
            box = old.rest.box
            is_part = new.name in old.votes and shared_area(box, new.box) > _WITHIN * sizes(new.box).prod()
            alike = likeness(old.rest.look, new.look)
            # The light may have changed meanwhile, so the very same box needs no like colours.
            if (is_part and alike > _LEAST_LIKENESS) or (iou(box, new.box) > 0.8 and not new.moved):
                return float(-iou(box, new.box) - 4 * alike)
        if abs(np.log(new.size[1] / self._size[1])) > np.log(_HEIGHT_RATIO):
            return np.inf
        if (alike := likeness(old.look, new.look)) < _LEAST_LIKENESS:
            return np.inf
        away = self._away(new, gap) if gap <= self._seconds else np.inf
        if old.behind and old.behind in shown and shared_area(np.array(shown[old.behind]), new.box) > 0:
            away = min(away, 0.9)
        fits = away < 1 and alike > _LEAST_LIKENESS + away * (_FAR_LIKENESS - _LEAST_LIKENESS)
        return float(away - 4 * alike) if fits else np.inf

    def _away(self, new: "Arrival", gap: float) -> float:
        """From the way that it would have gone, in reaches. It may slow down, but not leave and return."""
        way = self._velocity * min(new.time - self.history.time, self._seconds)
        offset = (centres(new.box) - self._centre) / self._size
        if not ((self._centre + way > 0) & (self._centre + way < new.frame_size)).all() and (
            new.velocity @ self._velocity <= 0 or offset @ way <= 0
        ):
            return np.inf
        way = way / self._size
        share = np.clip(offset @ way / max(way @ way, 1e-9), 0, 1)
        away = np.linalg.norm(offset - share * way) + (1 - share) * np.linalg.norm(way) / 4
        return float(away / (_REACH + _REACH_A_SECOND * min(gap, _HIDDEN_SECONDS)))


@dataclass(frozen=True)
class Arrival:
    """A tracklet that is about to be counted."""

    name: str
    box: np.ndarray
    size: np.ndarray
    velocity: np.ndarray
    look: np.ndarray
    moved: bool
    watched: float
    time: float
    frame_size: tuple[int, int]


def _shift(one: float, other: float) -> float:
    return min(abs(one), abs(other)) if one * other > 0 else 0.0
