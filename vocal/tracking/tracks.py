"""Joining tracklets into tracks, by place and appearance, and naming each track by a vote."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from operator import itemgetter

import numpy as np

from vocal.formats.detections import Detection
from vocal.formats.video import Frame
from vocal.tracking.boxes import iou, overlapping, shared_area, sizes
from vocal.tracking.history import Arrival, Box, History, Lost
from vocal.tracking.tracklets import Step, Tracklets, sure_score

_LAG_SECONDS, _MOST_LAG = 0.6, 15  # frames are held back, so that a track has its id from its first one
_MOST_EVIDENCE = 2.0  # the sum of scores that makes a tracklet count
_MOVING_SECONDS, _STILL_SECONDS = 0.16, 0.8  # or that of so long at a score of 1, if that is less
_COVERED_WEIGHT = 0.25  # of the score of a box that may be a second one on the same object
_HIDING = 0.3  # the share of a lost box that another must cover to have hidden it
_MOST_DOUBT = 3.0  # of a negative surplus, so that a parked car is counted once it shows well


@dataclass(frozen=True)
class Tracked:
    frame: Frame
    detections: Sequence[Detection]
    ids: list[int | None]  # None for what belongs to no track
    ended: Sequence[int] = ()  # the tracks that will not come again

    def objects(self) -> dict[int, Detection]:
        """Each id's best detection."""
        return self._objects

    @cached_property
    def _objects(self) -> dict[int, Detection]:
        best = dict(zip(reversed(self.ids), reversed(self.detections), strict=True))
        return {track: best[track] for track in sorted(filter(None, best))}


@dataclass
class TracksState:
    """All that another process needs to go on."""

    counts: dict[str, int] = field(default_factory=dict)
    watched: float = 0.0
    histories: list[History] = field(default_factory=list)


class Tracks:
    """Only what it gives an id is counted. `rate` is about the frames a second that it gets."""

    def __init__(
        self, rate: float, threshold: float | Mapping[str, float], state: TracksState | None = None
    ) -> None:
        state = state or TracksState()
        self._tracklets, self._counts = Tracklets(rate, threshold), Counter(state.counts)
        self._start = self._watched = state.watched + 1e-3
        self._histories = {-one.track: one for one in state.histories if one.track}  # by tracklet
        self._lost: dict[int, Lost] = {}  # of those
        self._shown: dict[int, Box] = {}  # by track
        self._frames = 0
        # Each track's class so far: the one with the highest sum of scores. A caller may drop ended ones.
        self.names = {one.track: _best(one.votes) for one in state.histories if one.track}

    @property
    def counts(self) -> Counter[str]:
        return +self._counts

    def state(self) -> TracksState:
        counted = [one for one in self._histories.values() if one.track]
        return TracksState(dict(self._counts), max([self._watched, *(one.seen for one in counted)]), counted)

    def follow(self, frames: Iterable[tuple[Frame, Sequence[Detection]]]) -> Iterator[Tracked]:
        """It runs up to a second behind. Another call goes on with the same tracks."""
        waiting: deque[Step] = deque()
        for step in self._tracklets.follow(frames):
            self._observe(step)
            waiting.append(step)
            while len(waiting) > min(_MOST_LAG, round(_LAG_SECONDS * self._tracklets.rate)):
                yield self._settled(waiting.popleft(), ended=False)
        while waiting:
            yield self._settled(waiting.popleft(), ended=True)

    def _observe(self, step: Step) -> None:
        watched, rate = self._start + step.watched, self._tracklets.rate
        sure, self._frames = sure_score(step.thresholds).tolist(), self._frames + 1
        for row, tracklet in step.ids.items():
            found = step.detections[row]
            if not (history := self._histories.get(tracklet)):
                history = self._histories[tracklet] = History(step.looks[row], (watched, found.box))
                history.surplus = self._doubt_at(step.boxes[row])
            elif not history.track:  # where it was missed, it scored the threshold at most
                missed = max(0, round((watched - history.seen) * rate) - 1)
                history.surplus -= missed * (sure[row] - float(step.thresholds[row]))
            if not history.track:
                history.surplus = max(history.surplus + found.score - sure[row], -_MOST_DOUBT)
                history.evidence += found.score * (_COVERED_WEIGHT if row in step.covered else 1)
            history.add(watched, found, step.looks[row])
            history.time, history.behind = step.frame.time, None
            self._lost.pop(tracklet, None)

    def _doubt_at(self, box: np.ndarray) -> float:
        """A faint box that stands still comes and goes. It gets no new chance each time."""
        for old in (lost.history for lost in self._lost.values()):
            if not (old.track or old.moved) and old.surplus < 0 and iou(old.box, box) > 0.5:
                old.surplus, doubt = 0.0, old.surplus
                return doubt
        return 0.0

    def _settled(self, step: Step, ended: bool) -> Tracked:
        self._watched, histories = self._start + step.watched, self._histories
        present = {row: histories[one] for row, one in sorted(step.ids.items())}
        self._shown = {one.track: step.detections[row].box for row, one in present.items() if one.track}
        self._note_lost()
        self._count([row for row, one in present.items() if not one.track and self._lasts(one, ended)], step)
        ids: list[int | None] = []
        for found, row in zip(step.detections, step.leaders, strict=True):
            ids.append(track := present[row].track if row in present else None)
            if track:
                self._vote(track, present[row].votes, found)
        gone = [one for one, lost in self._lost.items() if not lost.is_expected(self._watched, self._shown)]
        tracks = [self._remove(tracklet).track for tracklet in gone]
        return Tracked(step.frame, step.detections, ids, list(filter(None, tracks)))

    def _note_lost(self) -> None:
        boxes = None
        for tracklet, history in self._histories.items():
            if history.seen < self._watched and tracklet not in self._lost:
                self._lost[tracklet] = Lost(history)
                if self._shown and history.track and tracklet > 0:
                    boxes = np.array(list(self._shown.values())) if boxes is None else boxes
                    covers = shared_area(boxes, history.box) / sizes(history.box).prod()
                    history.behind = list(self._shown)[covers.argmax()] if covers.max() > _HIDING else None

    def _lasts(self, history: History, ended: bool) -> bool:
        """One that stands still is the same picture in each frame, so many faint boxes prove nothing."""
        seconds = _MOVING_SECONDS if history.moved else _STILL_SECONDS
        if history.evidence >= min(_MOST_EVIDENCE, seconds * self._tracklets.rate):
            return history.moved or history.surplus >= 0
        return ended and 2 * history.frames >= self._frames and history.surplus >= 0

    def _count(self, rows: list[int], step: Step) -> None:
        """Each of these tracklets continues the lost track that suits it best, or is a new object."""
        for cost, row, tracklet in sorted(self._candidates(rows, step)):
            if cost < np.inf and tracklet in self._lost and not (new := self._histories[step.ids[row]]).track:
                old = self._remove(tracklet)
                new.track, new.votes = old.track, old.votes
                if old.rest and not new.moved:
                    new.place = self._watched - old.rest.seconds, tuple(old.rest.box.tolist())
                    new.rest = old.rest
        for row in rows:
            if not (new := self._histories[step.ids[row]]).track:
                new.track, name = self._counts.total() + 1, step.detections[row].name
                self.names[new.track], new.votes = name, {name: 0.0}
                self._counts[name] += 1

    def _candidates(self, rows: list[int], step: Step) -> Iterator[tuple[float, int, int]]:
        """(cost, row, lost tracklet) for those that are near each other."""
        lost = [(tracklet, one) for tracklet, one in self._lost.items() if one.history.track] if rows else []
        areas = [(tracklet, one.area) for tracklet, one in lost]
        areas += [(i, np.array(box)) for i, one in lost if (box := self._shown.get(one.history.behind or 0))]
        if not areas:
            return
        near = overlapping(step.boxes[rows], np.array([area for _, area in areas]))
        for place, pairs in groupby(zip(*near, strict=True), key=itemgetter(0)):
            new = self._histories[step.ids[row := rows[place]]]
            _, velocity, size = new.motion()
            when = self._watched, step.frame.time, step.frame.picture.size
            arrival = Arrival(
                step.detections[row].name, step.boxes[row], size, velocity, new.look, new.moved, *when
            )
            for tracklet in {areas[area][0] for _, area in pairs}:
                yield self._lost[tracklet].cost(arrival, self._shown), row, tracklet

    def _vote(self, track: int, votes: dict[str, float], found: Detection) -> None:
        votes[found.name] = votes.get(found.name, 0.0) + found.score
        if votes[found.name] > votes[name := self.names[track]]:
            self._counts[name] -= 1
            self._counts[found.name] += 1
            self.names[track] = found.name

    def _remove(self, tracklet: int) -> History:
        del self._lost[tracklet]
        return self._histories.pop(tracklet)


def _best(votes: Mapping[str, float]) -> str:
    return max(votes, key=votes.__getitem__)
