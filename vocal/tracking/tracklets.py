"""Tracklets: following objects by place alone, with ByteTrack, or by their motion if they are fast."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from vocal.formats.detections import Detection
from vocal.formats.video import Frame
from vocal.support.extras import extra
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
_PATIENCE_SECONDS, _PATIENCE_FRAMES = 1.0, 3  # an object may be missed for the longer of these
_REACH = 3.0  # boxes are matched as if grown by this many of their sizes for each second between frames
_FAST = 0.5  # box sizes a frame; from here up, a turn takes an object out of ByteTrack's reach
_TURN_FRAMES = 3.5  # the longest time between a track's end and its continuation in another direction


@dataclass(frozen=True)
class Tracked:
    frame: Frame
    detections: Sequence[Detection]
    ids: list[int | None]  # None for what belongs to no track

    def objects(self) -> dict[int, Detection]:
        """Each id's best detection."""
        pairs = [
            (track, one) for track, one in zip(self.ids, self.detections, strict=True) if track is not None
        ]
        return dict(sorted(dict(reversed(pairs)).items()))


@dataclass
class _Step:
    """A frame whose ids may still change. An object is keyed by the row of its best label."""

    frame: Frame
    detections: Sequence[Detection]
    leaders: np.ndarray  # (N,) each detection's object
    observations: dict[int, Observation]
    ids: dict[int, int]

    def free(self) -> list[int]:
        return [row for row in self.observations if row not in self.ids]


@dataclass
class _Track:
    latest: Trajectory  # its last two observations
    by_motion: bool  # or else by ByteTrack


class Tracklets:
    """`rate` is the frames a second that it gets. A track goes on by place alone, since labels flicker."""

    def __init__(self, rate: float, threshold: float) -> None:
        # Among many frames, chance lifts wrong boxes just over the threshold. They start no track.
        self._sure = threshold + threshold * (1 - threshold) / 2
        trackers, self._supervision = extra("trackers", "video"), extra("supervision", "video")
        self.patience = max(_PATIENCE_SECONDS, (_PATIENCE_FRAMES + 1) / rate)
        self._overlap = trackers.BIoU(min(1.0, _REACH / rate))
        self._tracker = trackers.ByteTrackTracker(
            lost_track_buffer=round(30 * self.patience),  # it counts in thirtieths of a second
            frame_rate=rate,
            track_activation_threshold=self._sure,
            high_conf_det_threshold=self._sure,
            iou=self._overlap,
        )
        self._rate, self._clock, self._count = rate, 0.0, 0
        self._steps: deque[_Step] = deque()
        self._tracks: dict[int, _Track] = {}  # those that have not ended
        self._id_of: dict[int, int] = {}  # by ByteTrack's own id

    def follow(self, frames: Iterable[tuple[Frame, Sequence[Detection]]]) -> Iterator[Tracked]:
        """It runs a few frames behind, because an object gets its id only after several observations."""
        for frame, found in frames:
            if self._steps:
                # Frames pause where nothing moves, as in a screen recording. That must not end the tracks.
                self._clock += min(max(frame.time - self._steps[-1].frame.time, 1e-6), self.patience / 2)
            self._add(frame, found)
            if len(self._steps) == OBSERVATIONS:
                yield self._finished(self._steps.popleft())
        while self._steps:
            yield self._finished(self._steps.popleft())

    def _add(self, frame: Frame, found: Sequence[Detection]) -> None:
        leaders, time = self._leaders(found), self._clock * self._rate
        observations = {row: Observation.of(found[row], time) for row in np.unique(leaders).tolist()}
        latest = list(self._steps[-1].ids.values()) if self._steps else []
        self._steps.append(now := _Step(frame, found, leaders, observations, {}))
        self._continue_by_motion(now, latest)
        new = self._continue_by_overlap(now)
        # A fast object that was missed is less sure of its place, and takes only a box that is left over.
        self._continue_by_motion(now, [track for track in self._tracks if track not in latest])
        self._start_by_overlap(now, new)
        self._start_by_motion()
        oldest = time - self.patience * self._rate
        self._tracks = {track: one for track, one in self._tracks.items() if one.latest[-1].time >= oldest}

    def _continue_by_motion(self, now: _Step, among: Iterable[int]) -> None:
        tracks = {track: self._tracks[track] for track in among}
        fast = [track for track, one in tracks.items() if one.by_motion and speed(one.latest) >= _FAST]
        free = now.free()
        courses, observed = [tracks[track].latest for track in fast], [now.observations[row] for row in free]
        for course, observation in continuations(courses, observed):
            self._extend(fast[course], now, free[observation], by_motion=True)

    def _continue_by_overlap(self, now: _Step) -> dict[int, int]:
        """It returns the rows of ByteTrack's new tracks, by its own ids."""
        rows = np.array(now.free(), int)
        scores = np.array([now.detections[row].score for row in rows])
        boxes = _boxes(now.detections)[rows]
        given = self._supervision.Detections(boxes, confidence=scores, data={"row": rows})
        tracked, new = self._tracker.update(given, timestamp=self._clock), {}
        for row, own in zip(tracked.data.get("row", []), tracked.tracker_id.tolist(), strict=True):
            if own in self._id_of:
                self._extend(self._id_of[own], now, int(row), by_motion=False)
            elif own >= 0:
                new[own] = int(row)
        return new

    def _extend(self, track: int, now: _Step, row: int, by_motion: bool) -> None:
        now.ids[row] = track
        before = self._tracks[track].latest[-1:] if track in self._tracks else []
        self._tracks[track] = _Track([*before, now.observations[row]], by_motion)

    def _start_by_overlap(self, now: _Step, new: dict[int, int]) -> None:
        """ByteTrack gives an id at the second observation, and does not say which box was the first."""
        for own, row in sorted(new.items()):
            last = self._steps[-2]
            if row not in now.ids and (free := last.free()):
                overlaps = self._overlap.compute(_boxes(now.detections)[[row]], _boxes(last.detections)[free])
                if overlaps.max() > 0:
                    self._id_of[own] = self._start([free[int(overlaps.argmax())], row], by_motion=False)

    def _start_by_motion(self) -> None:
        row_of = [
            {step.observations[row]: row for row in step.free() if step.detections[row].score >= self._sure}
            for step in self._steps
        ]
        for trajectory in steady_trajectories([list(rows) for rows in row_of]):
            pairs = zip(row_of[-len(trajectory) :], trajectory, strict=True)
            self._start([rows[observation] for rows, observation in pairs], by_motion=True)

    def _start(self, rows: Sequence[int], by_motion: bool) -> int:
        """Give an id to one row of each of the latest frames."""
        places = list(zip(list(self._steps)[-len(rows) :], rows, strict=True))
        trajectory = [step.observations[row] for step, row in places]
        if (track := self._turned_into(trajectory)) is None:
            track = self._count = self._count + 1
        else:  # ByteTrack would go on looking for it along its old course
            self._id_of = {own: other for own, other in self._id_of.items() if other != track}
        for step, row in places:
            step.ids[row] = track
        self._tracks[track] = _Track(trajectory[-2:], by_motion)
        return track

    def _turned_into(self, trajectory: Trajectory) -> int | None:
        """The track that has just been lost because it changed its course to this one."""
        for track, one in self._tracks.items():
            if len(one.latest) > 1 and 0 < trajectory[0].time - one.latest[-1].time < _TURN_FRAMES:
                is_fast = one.by_motion or max(speed(one.latest), speed(trajectory)) >= _FAST
                if is_fast and is_turn(one.latest, trajectory):
                    return track
        return None

    def _leaders(self, found: Sequence[Detection]) -> np.ndarray:
        """(N,) the row of the best label of each detection's object. Detections come best first."""
        overlaps = self._supervision.box_iou_batch(_boxes(found), _boxes(found))
        leaders = np.arange(len(found))
        for row in range(len(found)):
            leaders[row] = min(leaders[:row][overlaps[row, :row] > _SAME_OBJECT], default=row)
        return leaders

    def _finished(self, step: _Step) -> Tracked:
        return Tracked(step.frame, step.detections, [step.ids.get(row) for row in step.leaders.tolist()])


def _boxes(found: Sequence[Detection]) -> np.ndarray:
    return np.array([one.box for one in found]).reshape(-1, 4)
