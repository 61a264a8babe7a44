"""A frame's time: seconds since the first frame, whatever the stream's own clock does."""

import math
from collections import deque
from datetime import datetime
from statistics import median

_SLACK_SECONDS, _SLACK_FRAMES = 1.0, 3  # a live stream's clock may gain the longer of these at once
_READS, _READY_SECONDS = 9, 0.008  # reads that take less found their frames waiting


class Clock:
    """It follows the stamps, and goes on where they are missing, stand still, start again or jump."""

    def __init__(self, start: float = 0.0) -> None:
        self.time, self.jumps = start, 0
        self._origin: float | None = None  # the stamp of time 0
        self._stamp: float | None = None
        self._started = False

    def tick(self, stamp: float | None, usual: float, longest: float = math.inf) -> float:
        """`usual` is the step where the stamp tells none, and `longest` the longest that can be true."""
        stamp, self._stamp = None if stamp == self._stamp else stamp, stamp
        step = 0.0 if stamp is None or self._origin is None else stamp - self._origin - self.time
        self.jumps += step > longest
        self.time += step if 0 < step <= longest else usual * self._started
        self._origin, self._started = self._origin if stamp is None else stamp - self.time, True
        return round(self.time, 6)


class LiveClock:
    """It holds a stream's stamps to the frames' arrival, and goes by the arrival where there are none.

    If `may_be_recorded`, frames without stamps that are all there already come at the stated `rate`.
    """

    def __init__(self, start: float, rate: float, may_be_recorded: bool) -> None:
        self._clock, self._rate, self._may_be_recorded = Clock(start), rate, may_be_recorded
        self._reads: deque[float] = deque(maxlen=_READS)
        self._arrival: float | None = None
        self._behind = 0.0  # a pause shows in the arrivals some frames before it does in the stamps

    def tick(self, stamp: float | None, arrival: float, read: float) -> float:
        """`arrival` is by a steady clock, and `read` the seconds that the frame was waited for."""
        passed, self._arrival = 0.0 if self._arrival is None else arrival - self._arrival, arrival
        self._reads.append(read)
        is_recorded = self._may_be_recorded and median(self._reads) < _READY_SECONDS
        before, slack = self._clock.time, max(_SLACK_SECONDS, _SLACK_FRAMES / self._rate)
        usual = 1 / self._rate if is_recorded else max(passed, 1e-3)
        time = self._clock.tick(stamp, usual, self._behind + passed + slack)
        self._behind = max(0.0, self._behind + passed - (time - before))
        return time


def wall_time() -> str:
    """Now, in ISO 8601 with the zone's offset."""
    return datetime.now().astimezone().isoformat(timespec="milliseconds")
