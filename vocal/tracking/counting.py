"""Crossings of lines and visits to zones, by the centre of each track's box.

A track changes sides only once it is well past the outline, so one that wavers there counts once.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from vocal.tracking.regions import Line, Zone
from vocal.tracking.tracklets import Tracked

_MARGIN = 0.25  # of the box's extent across the outline
_LAST_MARGIN = 0.05  # where the track ends


@dataclass(frozen=True)
class Moment:
    frame: int
    time: float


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


@dataclass
class _Side:
    """One track's, of one line or zone."""

    settled: int  # 1 or -1
    point: np.ndarray
    offset: float
    beyond: float = 0.0  # how far it is on the other side now, in its extent
    passed: Moment | None = None  # when it got there, unless that was around a line's end
    visit: Visit | None = None


@dataclass
class Counting:
    lines: Sequence[Line] = ()
    zones: Sequence[Zone] = ()
    crossings: list[Crossing] = field(default_factory=list)
    visits: list[Visit] = field(default_factory=list)
    totals: Counter[tuple[int, str]] = field(
        default_factory=Counter
    )  # by number, and direction or `in` or `out`
    _sides: dict[tuple[int, int], _Side] = field(default_factory=dict)  # by place in `regions`, and track

    @property
    def regions(self) -> list[Line | Zone]:
        return [*self.lines, *self.zones]

    def add(self, tracked: Tracked) -> None:
        now = Moment(tracked.frame.number, tracked.frame.time)
        for track, found in tracked.objects().items():
            corners = np.reshape(found.box, (2, 2))
            for place in range(len(self.regions)):
                self._move(place, track, corners.mean(0), corners[1] - corners[0], now)

    def finish(self) -> None:
        for (place, track), side in self._sides.items():
            if side.beyond > _LAST_MARGIN:
                self._settle(place, track, side)
        self.crossings.sort(key=lambda one: (one.at.frame, one.line, one.track))

    def _move(self, place: int, track: int, point: np.ndarray, size: np.ndarray, now: Moment) -> None:
        region = self.regions[place]
        offset, normal = region.offset(point)
        if not (side := self._sides.get((place, track))):
            side = self._sides[place, track] = _Side(1 if offset > 0 else -1, point, offset)
            if isinstance(region, Zone) and offset > 0:
                self._enter(place, track, side, now)
        if offset * side.settled < 0 <= side.offset * side.settled:
            through = side.point + (point - side.point) * side.offset / (side.offset - offset)
            side.passed = now if isinstance(region, Zone) or region.spans(through) else None
        side.point, side.offset = point, offset
        side.beyond = -offset * side.settled / max(np.abs(normal) @ size, 1)
        if side.beyond > _MARGIN:
            self._settle(place, track, side)
        if side.visit and offset > 0:
            side.visit.last_inside = now

    def _settle(self, place: int, track: int, side: _Side) -> None:
        region, side.settled, side.beyond = self.regions[place], -side.settled, 0.0
        if not side.passed:
            return
        if isinstance(region, Line):
            self.crossings.append(Crossing(place + 1, side.passed, track, region.direction(side.settled)))
            self.totals[place + 1, self.crossings[-1].direction] += 1
        elif side.visit:
            self.totals[side.visit.zone, "out"] += 1
            side.visit.left, side.visit = side.passed, None
        else:
            self._enter(place, track, side, side.passed)

    def _enter(self, place: int, track: int, side: _Side, when: Moment) -> None:
        side.visit = Visit(place - len(self.lines) + 1, track, when, when)
        self.visits.append(side.visit)
        self.totals[side.visit.zone, "in"] += 1
