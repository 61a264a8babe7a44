"""Crossings of lines and visits to zones, on the path of one point of each track's box.

A track changes sides only once it is well past the outline, so one that wavers there counts once. The path
of an object that comes or goes by the frame's edge is extended to that edge, which cuts its box.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from vocal.tracking.boxes import centres, sizes
from vocal.tracking.history import Box
from vocal.tracking.regions import Line, Point, Zone
from vocal.tracking.tracks import Tracked

_MARGIN = 0.25  # of the box's extent across the outline, or of a zone's depth if that is less
_LAST_MARGIN = 0.05  # where the track ends
_LOST_SECONDS, _LOST_FRAMES = 1.5, 3  # a track that is missed for both has ended, unless it comes back
_MOVING_SECONDS = 3.0  # an object has a heading if it went a margin's length within this time
_AT_EDGE = 0.01  # of the frame; a box that near to its edge touches it


@dataclass(frozen=True)
class Moment:
    frame: int
    time: float
    wall: str | None = None


@dataclass(frozen=True)
class Crossing:
    line: int  # from 1
    at: Moment
    track: int
    direction: str


@dataclass
class Visit:
    zone: int  # from 1
    track: int
    entered: Moment
    last_inside: Moment
    left: Moment | None = None  # None if the track ended inside


@dataclass(slots=True)
class _Side:
    """One track's, of one line or zone."""

    settled: int  # 1 or -1
    offset: float
    point: Point
    beyond: float = 0.0  # how far it is on the other side now, in its extent
    passed: Moment | None = None  # when it got there, unless that was around a line's end
    visit: Visit | None = None


@dataclass(slots=True)
class _Path:
    sides: list[_Side]  # for each region
    box: Box
    seen: Moment
    marks: list[tuple[Box, Moment]]  # the last one or two places that were a margin's length apart
    step: float = 0.0  # its last, in pixels
    missed: int = 0  # frames, or -1 once it is taken to have ended


@dataclass
class CountingState:
    """All that another process needs to go on."""

    totals: list[tuple[int, str, int]] = field(default_factory=list)
    paths: dict[int, _Path] = field(default_factory=dict)


class Counting:
    """With `feet`, the point is the middle of the box's lower side, and otherwise its centre."""

    def __init__(
        self,
        lines: Sequence[Line] = (),
        zones: Sequence[Zone] = (),
        feet: bool = False,
        state: CountingState | None = None,
    ) -> None:
        self.lines, self.zones, self._feet, state = lines, zones, feet, state or CountingState()
        self.crossings: list[Crossing] = []  # a caller may empty these two
        self.ended_visits: list[Visit] = []
        # By number, and direction or `in` or `out`.
        self.totals = Counter({(number, way): count for number, way, count in state.totals})
        self._paths, self._size, self._first = state.paths, (0, 0), -1

    @property
    def regions(self) -> list[Line | Zone]:
        return [*self.lines, *self.zones]

    @property
    def open_visits(self) -> list[Visit]:
        return [side.visit for path in self._paths.values() for side in path.sides if side.visit]

    @property
    def visits(self) -> list[Visit]:
        return sorted(self.ended_visits + self.open_visits, key=lambda v: (v.entered.frame, v.zone, v.track))

    def state(self) -> CountingState:
        return CountingState([(*key, count) for key, count in self.totals.items()], self._paths)

    def add(self, tracked: Tracked) -> None:
        if not self.regions:
            return
        frame, objects = tracked.frame, tracked.objects()
        if self._first < 0:
            self._size, self._first = frame.picture.size, frame.number
            self.lines = [line.in_pixels(self._size) for line in self.lines]
            self.zones = [zone.in_pixels(self._size) for zone in self.zones]
        now = Moment(frame.number, frame.time, frame.wall)
        if objects:
            self._advance({track: one.box for track, one in objects.items()}, now)
        for track, path in self._paths.items():
            if path.missed >= 0 and track not in objects:
                path.missed += 1
                if path.missed >= _LOST_FRAMES and now.time - path.seen.time > _LOST_SECONDS:
                    self._end(track, path)
        for track in filter(self._paths.__contains__, tracked.ended):
            self._end(track, path := self._paths.pop(track))
            self.ended_visits += [side.visit for side in path.sides if side.visit]

    def finish(self) -> None:
        for track, path in self._paths.items():
            self._end(track, path)
        self.crossings.sort(key=lambda one: (one.at.frame, one.line, one.track))

    def _points(self, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The points (N, 2) that count, and the extents (N, 2) that margins are shares of."""
        points, extents = centres(boxes), sizes(boxes)
        if self._feet:  # just within the box, so that feet at the frame's edge are in a zone that ends there
            points[:, 1], extents[:, 1] = boxes[:, 3] - 0.5, extents.min(1)
        return points, extents

    def _advance(self, boxes: dict[int, Box], now: Moment) -> None:
        points, extents = self._points(np.array(list(boxes.values()), float))
        offsets = [region.offsets(points)[0].tolist() for region in self.regions]
        for row, ((track, box), point) in enumerate(zip(boxes.items(), points.tolist(), strict=True)):
            point = tuple(point)
            if not (path := self._paths.get(track)):
                sides = [self._new_side(i, track, one[row], point, now) for i, one in enumerate(offsets)]
                self._paths[track] = _Path(sides, box, now, [(box, now)])
                continue
            path.step = math.dist(path.sides[0].point, point)
            if _has_moved(path.marks[-1][0], box):
                if len(path.marks) == 1:
                    self._come_in(track, path, box)
                path.marks = [path.marks[-1], (box, now)]
            for place, side in enumerate(path.sides):
                offset = offsets[place][row]
                if offset * side.settled > 0 and (side.offset + offset) * side.settled > path.step + 1e-6:
                    side.offset, side.point, side.beyond = (
                        offset,
                        point,
                        0.0,
                    )  # it cannot have met the outline
                    if side.visit:
                        side.visit.last_inside = now
                else:
                    self._move(place, track, side, points[row], extents[row], path.seen, now)
            path.box, path.seen, path.missed = box, now, 0

    def _new_side(self, place: int, track: int, offset: float, point: Point, now: Moment) -> _Side:
        side = _Side(1 if offset > 0 else -1, offset, point)
        if place >= len(self.lines) and offset > 0:
            self._enter(place, track, side, now)
        return side

    def _come_in(self, track: int, path: _Path, box: Box) -> None:
        """Now that its heading is known, add what it crossed between the frame's edge and its first box."""
        first, when = path.marks[0]
        outside = self._outside(first, box, path.step)
        if outside is None or (when.frame == self._first and not _has_doubled(first, box)):
            return
        (start,), (extent,) = self._points(np.array([first], float))
        for place, (region, side) in enumerate(zip(self.regions, path.sides, strict=True)):
            offset = float(region.offsets(outside[None])[0][0])
            is_fresh = isinstance(region, Line) or (offset < 0 and not side.visit)
            if is_fresh and len(region.cuts(outside, start)):
                path.sides[place] = fresh = _Side(1 if offset > 0 else -1, offset, tuple(outside.tolist()))
                self._move(place, track, fresh, start, extent, when, when)
                self._move(place, track, fresh, np.array(side.point), extent, when, path.seen)

    def _end(self, track: int, path: _Path) -> None:
        """An object that was missed may have gone out of the frame."""
        is_moving = len(path.marks) > 1 and path.seen.time - path.marks[-1][1].time < _MOVING_SECONDS
        outside = (
            self._outside(path.box, path.marks[0][0], path.step) if is_moving and path.missed > 0 else None
        )
        (extent,) = self._points(np.array([path.box], float))[1]
        for place, side in enumerate(path.sides):
            if outside is not None:
                self._move(place, track, side, outside, extent, path.seen, path.seen)
            if side.beyond > _LAST_MARGIN:
                self._settle(place, track, side)
        path.missed = -1

    def _outside(self, outer: Box, inner: Box, step: float) -> np.ndarray | None:
        """Where the way from `inner` through `outer` has left the frame, if `outer` is at its edge."""
        boxes, size = np.array([outer, inner], float), np.array(self._size)
        way, extent = -np.diff(centres(boxes), axis=0)[0], sizes(boxes)[0]
        point, pace = self._points(boxes)[0][0], np.abs(way) / extent
        room = np.where(way > 0, size - boxes[0, 2:], boxes[0, :2])
        reach = _AT_EDGE * size + 1.5 * step * np.abs(way) / max(math.hypot(*way), 1e-9)
        if not (leaves := (room <= reach) & (pace > pace.max() / 2)).any():
            return None
        distances = np.maximum(np.where(way > 0, size - point, point), 0) + 1.2 * _MARGIN * extent
        return point + way * (distances[leaves] / np.abs(way[leaves])).min()

    def _move(
        self,
        place: int,
        track: int,
        side: _Side,
        end: np.ndarray,
        extent: np.ndarray,
        was: Moment,
        now: Moment,
    ) -> None:
        """Along a straight way, which may go through a zone and out again."""
        region, start = self.regions[place], np.array(side.point)
        stops = [(end, now)]
        if isinstance(region, Zone):  # also the middle of each stretch, where it is farthest from the outline
            cuts, moments = region.cuts(start, end).tolist(), [now]
            if len(cuts) > 1:  # no frame shows this visit, so its times lie between two
                moments = [
                    replace(now, time=round(was.time + cut * (now.time - was.time), 6)) for cut in cuts
                ]
            middles = [start + (end - start) * (one + other) / 2 for one, other in pairwise([0, *cuts, 1])]
            stops = [*zip(middles, [was, *moments] if cuts else moments, strict=True), *stops]
        for point, when in stops:
            (offset,), (normal,) = region.offsets(point[None])
            if offset * side.settled < 0 <= side.offset * side.settled:
                through = start + (point - start) * side.offset / (side.offset - offset)
                side.passed = when if isinstance(region, Zone) or region.spans(through) else None
            across = max(float(np.abs(normal) @ extent), 1)
            # The outline's far side may be nearer than the margin, in a zone that is thinner than the box.
            if isinstance(region, Zone) and offset > 0 > side.settled:
                depth = region.cuts(point, point - across * normal)[:1] * across + offset
                across = min([across, *depth.tolist()])
            side.point, side.offset = tuple(point.tolist()), float(offset)
            side.beyond = -side.offset * side.settled / across
            if side.beyond > _MARGIN:
                self._settle(place, track, side)
            if side.visit and offset > 0:
                side.visit.last_inside = when

    def _settle(self, place: int, track: int, side: _Side) -> None:
        region, side.settled, side.beyond = self.regions[place], -side.settled, 0.0
        if not side.passed:
            return
        if isinstance(region, Line):
            self.crossings.append(Crossing(place + 1, side.passed, track, region.direction(side.settled)))
            self.totals[place + 1, self.crossings[-1].direction] += 1
        elif side.visit:
            self.totals[side.visit.zone, "out"] += 1
            self.ended_visits.append(side.visit)
            side.visit.left, side.visit = side.passed, None
        else:
            self._enter(place, track, side, side.passed)

    def _enter(self, place: int, track: int, side: _Side, when: Moment) -> None:
        side.visit = Visit(place - len(self.lines) + 1, track, when, when)
        self.totals[side.visit.zone, "in"] += 1


def _has_moved(old: Box, new: Box) -> bool:
    across, down = abs(new[0] + new[2] - old[0] - old[2]) / 2, abs(new[1] + new[3] - old[1] - old[3]) / 2
    return across > _MARGIN * (new[2] - new[0]) or down > _MARGIN * (new[3] - new[1])


def _has_doubled(old: Box, new: Box) -> bool:
    """Then less than half of the object showed at first, and its centre was outside the frame."""
    return bool((sizes(np.array(new)) > 2 * sizes(np.array(old))).any())
