"""Joining tracklets into tracks, by place and appearance, and naming each track by a vote."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from PIL import Image

from vocal.formats.detections import Detection
from vocal.formats.video import Frame
from vocal.tracking.tracklets import Tracked, Tracklets

_LAG_SECONDS, _MOST_LAG = 0.6, 15  # frames are held back, so that a track has its id from its first one
_EVIDENCE_SECONDS, _MOST_EVIDENCE = 0.16, 2.0  # the sum of scores that makes a tracklet count
_HIDDEN_SECONDS = 3.0  # an object may be hidden so long
_COURSE_SECONDS = 1.0  # its velocity is that of this last stretch
_REACH, _REACH_A_SECOND = 0.6, 0.5  # from its expected place, in box sizes
_HEIGHT_RATIO, _LEAST_LIKENESS = 1.4, 0.75
_COLOUR_STEPS, _LOOK_MEMORY = 4, 0.9


@dataclass
class _History:
    """Of a tracklet or a track."""

    course: deque[tuple[float, np.ndarray]] = field(default_factory=deque)  # the latest times and boxes (4,)
    look: np.ndarray | None = None
    evidence: float = 0.0
    frames: int = 0

    def add(self, frame: Frame, found: Detection) -> None:
        self.course.append((frame.time, np.array(found.box)))
        while len(self.course) > 2 and self.course[0][0] < frame.time - _COURSE_SECONDS:
            self.course.popleft()
        look, memory = _look_of(frame.picture, found.box), min(_LOOK_MEMORY, 1 - 1 / (self.frames + 1))
        self.look = look if self.look is None else memory * self.look + (1 - memory) * look
        self.evidence, self.frames = self.evidence + found.score, self.frames + 1

    @property
    def last_seen(self) -> float:
        return self.course[-1][0]

    def box_at(self, time: float) -> np.ndarray:
        """(4,), if it keeps its velocity and its size."""
        times, boxes = (np.array(part) for part in zip(*self.course, strict=True))
        spread = times - times.mean()
        velocity = spread @ (boxes[:, :2] + boxes[:, 2:]) / 2 / max(spread @ spread, 1e-9)
        return boxes.mean(0) + np.tile(velocity, 2) * (time - times.mean())


class Tracks:
    """`rate` is the frames a second that it gets. Only what it gives an id is counted."""

    def __init__(self, rate: float, threshold: float) -> None:
        self._tracklets, self._lag = Tracklets(rate, threshold), min(_MOST_LAG, round(_LAG_SECONDS * rate))
        self._enough = min(_MOST_EVIDENCE, _EVIDENCE_SECONDS * rate)
        self._votes: dict[int, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        self._histories: defaultdict[int, _History] = defaultdict(_History)  # by tracklet
        self._track_of: dict[int, int] = {}  # by tracklet
        self._frames = 0
        self._counts: Counter[str] = Counter()  # kept up, since a live run asks in each frame

    @property
    def names(self) -> dict[int, str]:
        """Each track's class so far: the one with the highest sum of scores."""
        return {track: self.name_of(track) for track in self._votes}

    @property
    def counts(self) -> Counter[str]:
        return +self._counts

    def name_of(self, track: int) -> str:
        return max(self._votes[track], key=self._votes[track].__getitem__)

    def follow(self, frames: Iterable[tuple[Frame, Sequence[Detection]]]) -> Iterator[Tracked]:
        """It runs up to a second behind."""
        waiting: deque[Tracked] = deque()
        for step in self._tracklets.follow(frames):
            for tracklet, found in step.objects().items():
                self._histories[tracklet].add(step.frame, found)
            waiting.append(step)
            self._frames += 1
            if len(waiting) > self._lag:
                yield self._settled(waiting.popleft(), ended=False)
        while waiting:
            yield self._settled(waiting.popleft(), ended=True)

    def _settled(self, step: Tracked, ended: bool) -> Tracked:
        for tracklet, found in step.objects().items():
            history = self._histories[tracklet]
            lasting = history.evidence >= self._enough or (ended and 2 * history.frames >= self._frames)
            if tracklet not in self._track_of and lasting:
                self._track_of[tracklet] = self._hidden(history, step.frame, found) or len(self._votes) + 1
                self._vote(self._track_of[tracklet], found.name, 0)
        ids = [None if tracklet is None else self._track_of.get(tracklet) for tracklet in step.ids]
        for found, track in zip(step.detections, ids, strict=True):
            if track is not None:
                self._vote(track, found.name, found.score)
        oldest = step.frame.time - max(_HIDDEN_SECONDS, self._tracklets.patience)
        for tracklet in [one for one, history in self._histories.items() if history.last_seen < oldest]:
            del self._histories[tracklet]
        return replace(step, ids=ids)

    def _vote(self, track: int, name: str, score: float) -> None:
        if track in self._votes:
            self._counts[self.name_of(track)] -= 1
        self._votes[track][name] += score
        self._counts[self.name_of(track)] += 1

    def _hidden(self, new: _History, frame: Frame, found: Detection) -> int | None:
        """The track that was lost on its way to this box, and looks like it. It leaves its old tracklet."""
        box, best = np.array(found.box), (np.inf, 0)
        for tracklet, old in self._histories.items():
            if (
                tracklet not in self._track_of
                or not 0 < (gap := frame.time - old.last_seen) <= _HIDDEN_SECONDS
            ):
                continue
            expected = old.box_at(frame.time)
            centre, size = expected.reshape(2, 2).mean(0), np.maximum(expected[2:] - expected[:2], 1)
            away = np.linalg.norm((box.reshape(2, 2).mean(0) - centre) / size) / (
                _REACH + _REACH_A_SECOND * gap
            )
            assert old.look is not None and new.look is not None
            likeness = np.sqrt(old.look * new.look).sum()
            in_view = ((centre > 0) & (centre < frame.picture.size)).all()
            as_tall = abs(np.log(max(box[3] - box[1], 1) / size[1])) < np.log(_HEIGHT_RATIO)
            if in_view and as_tall and away < 1 and likeness > _LEAST_LIKENESS:
                best = min(best, (away - 4 * likeness, tracklet))
        return self._track_of.pop(best[1], None)


def _look_of(picture: Image.Image, box: Sequence[float]) -> np.ndarray:
    """A histogram of the colours in the middle of the box, for its upper and its lower half. It sums to 1."""
    left, top, right, bottom = np.clip(box, 0, picture.size * 2)
    middle = left + (right - left) / 5, top, right - (right - left) / 5, bottom
    steps = np.asarray(picture.resize((8, 16), Image.Resampling.NEAREST, middle), int) * _COLOUR_STEPS // 256
    bins = steps @ _COLOUR_STEPS ** np.arange(3) + (np.arange(16) // 8 * _COLOUR_STEPS**3)[:, None]
    return np.bincount(bins.flatten(), minlength=2 * _COLOUR_STEPS**3) / bins.size
