"""Tracklets: following objects from frame to frame, with ByteTrack, or by their motion if they are fast."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from vocal.formats.detections import Detection
from vocal.formats.video import Frame
from vocal.tracking.boxes import centres, iou, looks, overlapping, shared_area, sizes
from vocal.tracking.bytetrack import ByteTrack, Timing
from vocal.tracking.trajectories import (
    OBSERVATIONS,
    Observation,
    Trajectory,
    continuations,
    is_turn,
    speed,
    steady_trajectories,
)

_SAME_OBJECT = 0.9  # the overlap above which two boxes are two labels of one object
_COVERED = 0.8  # with this share of one box within another, they may be a part and the whole of one object
_PATIENCE_SECONDS, _PATIENCE_FRAMES = 1.0, 3  # an object may be missed for the longer of these
_REACH = 3.0  # boxes are matched as if grown by this many of their sizes for each second between frames
_FAST = 0.5  # box sizes a frame; from here up, a turn takes an object out of ByteTrack's reach
_TURN_FRAMES = 3.5  # the longest time between a track's end and its continuation in another direction
_TIMED_STEPS = 15


@dataclass
class Step:
    """A frame whose ids may still change. An object is keyed by the row of its best label."""

    frame: Frame
    detections: Sequence[Detection]
    watched: float  # the frame's time, without the pauses before it
    thresholds: np.ndarray  # (N,)
    ids: dict[int, int]

    def __post_init__(self) -> None:
        self.boxes = np.array([one.box for one in self.detections], float).reshape(-1, 4)
        self.looks = looks(self.frame.picture, self.boxes)
        self.sure = np.array([one.score for one in self.detections]) >= sure_score(self.thresholds)
        self.observations: dict[int, Observation] = {}
        self.leaders = list(range(len(self.boxes)))  # each detection's object; detections come best first
        self.covered: set[int] = set()  # the objects in or around a better box of their class
        worse, better = overlapping(self.boxes, self.boxes)
        worse, better = worse[worse > better], better[worse > better]
        pairs = self.boxes[worse], self.boxes[better]
        overlaps, smaller = iou(*pairs), np.minimum(*(sizes(boxes).prod(1) for boxes in pairs))
        for pair in np.flatnonzero(shared_area(*pairs) > _COVERED * smaller).tolist():
            row, other = int(worse[pair]), int(better[pair])
            if overlaps[pair] > _SAME_OBJECT:
                self.leaders[row] = min(self.leaders[row], self.leaders[other])
            elif self.detections[row].name == self.detections[other].name:
                self.covered.add(row)

    def free(self) -> list[int]:
        return [row for row in self.observations if row not in self.ids]


@dataclass(slots=True)
class _Track:
    latest: Trajectory  # its last two observations
    by_motion: bool  # or else by ByteTrack
    own: int = 0  # ByteTrack's id


def sure_score(threshold: np.ndarray) -> np.ndarray:
    """Among many frames, chance lifts wrong boxes just over the threshold. They start no track."""
    return threshold + threshold * (1 - threshold) / 2


class Tracklets:
    """A track goes on under any label, since labels flicker. `rate` holds until frames' times tell better."""

    def __init__(self, rate: float, threshold: float | Mapping[str, float]) -> None:
        self.rate, self._threshold, self._tracker = rate, threshold, ByteTrack()
        self._intervals = deque([1 / rate] * 4, _TIMED_STEPS)
        self._time: float | None = None
        self._watched, self._frames, self._count = 0.0, 0.0, 0
        self._steps: deque[Step] = deque()
        self._tracks: dict[int, _Track] = {}  # those that have not ended
        self._id_of: dict[int, int] = {}  # by ByteTrack's own id

    @property
    def patience(self) -> float:
        return max(_PATIENCE_SECONDS, (_PATIENCE_FRAMES + 1) / self.rate)

    def follow(self, frames: Iterable[tuple[Frame, Sequence[Detection]]]) -> Iterator[Step]:
        """It runs a few frames behind, because an object gets its id only after several observations."""
        for frame, found in frames:
            self._add(frame, found)
            if len(self._steps) == OBSERVATIONS:
                yield self._steps.popleft()
        while self._steps:
            yield self._steps.popleft()

    def _add(self, frame: Frame, found: Sequence[Detection]) -> None:
        timing, given = self._timing(frame.time), self._threshold
        thresholds = np.array([given[one.name] if isinstance(given, Mapping) else given for one in found])
        now = Step(frame, found, self._watched, thresholds, {})
        for row, (centre, size) in enumerate(zip(centres(now.boxes), sizes(now.boxes), strict=True)):
            if now.leaders[row] == row:
                now.observations[row] = Observation(self._frames, found[row].name, centre, size)
        latest = set(self._steps[-1].ids.values()) if self._steps else set()
        self._steps.append(now)
        self._continue_by_motion(now, sorted(latest))
        new = self._continue_by_overlap(now, timing)
        # A fast object that was missed is less sure of its place, and takes only a box that is left over.
        self._continue_by_motion(now, [track for track in self._tracks if track not in latest])
        self._start_by_overlap(now, new)
        self._start_by_motion()
        oldest = self._frames - timing.patience
        for track in [track for track, one in self._tracks.items() if one.latest[-1].time < oldest]:
            self._end(track)

    def _timing(self, time: float) -> Timing:
        seconds, self._time = 0.0 if self._time is None else max(time - self._time, 1e-3), time
        if seconds:
            self._intervals.append(seconds)
            self.rate = 1 / median(self._intervals)
        # Frames pause where nothing moves, as in a screen recording. That must not end the tracks.
        seconds = min(seconds, self.patience / 2)
        self._watched, self._frames = self._watched + seconds, self._frames + seconds * self.rate
        return Timing(seconds * self.rate, self.patience * self.rate, min(1.0, _REACH / self.rate))

    def _continue_by_motion(self, now: Step, among: Iterable[int]) -> None:
        tracks = self._tracks
        fast = [one for one in among if tracks[one].by_motion and speed(tracks[one].latest) >= _FAST]
        free = now.free() if fast else []
        courses, observed = [tracks[track].latest for track in fast], [now.observations[row] for row in free]
        for course, observation in continuations(courses, observed):
            self._extend(fast[course], now, free[observation], by_motion=True)

    def _continue_by_overlap(self, now: Step, timing: Timing) -> list[tuple[int, int, int]]:
        """It returns ByteTrack's new tracks."""
        new = []
        for match in self._tracker.update(now.boxes, now.looks, now.sure, np.array(now.free(), int), timing):
            if track := self._id_of.get(match[0]):
                self._extend(track, now, match[1], by_motion=False)
            else:
                new.append(match)
        return new

    def _extend(self, track: int, now: Step, row: int, by_motion: bool) -> None:
        now.ids[row], one = track, self._tracks[track]
        one.latest, one.by_motion = (one.latest[-1], now.observations[row]), by_motion

    def _end(self, track: int) -> None:
        self._id_of.pop(self._tracks.pop(track).own, None)

    def _start_by_overlap(self, now: Step, new: list[tuple[int, int, int]]) -> None:
        last = self._steps[-2] if len(self._steps) > 1 else None
        for own, row, before in sorted(new):
            if row not in now.ids:
                rows = [before, row] if last and before >= 0 and before not in last.ids else [row]
                track = self._id_of[own] = self._start(rows, by_motion=False)
                self._tracks[track].own = own

    def _start_by_motion(self) -> None:
        row_of = [
            {step.observations[row]: row for row in step.free() if step.sure[row]} for step in self._steps
        ]
        for trajectory in steady_trajectories([list(rows) for rows in row_of]):
            pairs = zip(row_of[-len(trajectory) :], trajectory, strict=True)
            self._start([rows[observation] for rows, observation in pairs], by_motion=True)

    def _start(self, rows: Sequence[int], by_motion: bool) -> int:
        """Give an id to one row of each of the latest frames."""
        places = list(zip(list(self._steps)[-len(rows) :], rows, strict=True))
        trajectory = [step.observations[row] for step, row in places]
        if len(rows) < 2 or (track := self._turned_into(trajectory)) is None:
            track = self._count = self._count + 1
        else:  # ByteTrack would go on looking for it along its old course
            self._end(track)
        for step, row in places:
            step.ids[row] = track
        self._tracks[track] = _Track(trajectory[-2:], by_motion)
        return track

    def _turned_into(self, trajectory: Trajectory) -> int | None:
        """The track that has just been lost because it changed its course to this one."""
        for track, one in self._tracks.items():
            if 0 < trajectory[0].time - one.latest[-1].time < _TURN_FRAMES and len(one.latest) > 1:
                is_fast = one.by_motion or max(speed(one.latest), speed(trajectory)) >= _FAST
                if is_fast and is_turn(one.latest, trajectory):
                    return track
        return None
