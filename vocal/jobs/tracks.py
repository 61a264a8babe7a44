"""Following objects from frame to frame with ByteTrack, and naming each by a vote."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from vocal.formats.detections import Detection
from vocal.formats.video import Frame
from vocal.support.extras import extra

_SAME_OBJECT = 0.9  # the overlap above which two boxes are two labels of one object
_PATIENCE_SECONDS, _PATIENCE_FRAMES = 1.0, 3  # an object may be missed for the longer of these
_REACH = 3.0  # boxes are matched as if grown by this many of their sizes for each second between frames


@dataclass(frozen=True)
class Tracked:
    frame: Frame
    detections: Sequence[Detection]
    ids: list[int | None]  # None for what belongs to no track


class Tracks:
    """`rate` is the frames a second that it gets. It matches by place alone, since labels flicker."""

    def __init__(self, rate: float, threshold: float) -> None:
        # Among many frames, chance lifts wrong boxes just over the threshold. They start no track.
        sure = threshold + threshold * (1 - threshold) / 2
        trackers, self._supervision = extra("trackers", "video"), extra("supervision", "video")
        self._patience = max(_PATIENCE_SECONDS, (_PATIENCE_FRAMES + 1) / rate)
        self._overlap = trackers.BIoU(min(1.0, _REACH / rate))
        self._tracker = trackers.ByteTrackTracker(
            lost_track_buffer=round(30 * self._patience),  # it counts in thirtieths of a second
            frame_rate=rate,
            track_activation_threshold=sure,
            high_conf_det_threshold=sure,
            iou=self._overlap,
        )
        self._votes: dict[int, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        self._clock = 0.0

    @property
    def names(self) -> dict[int, str]:
        """Each track's class so far: the one with the highest sum of scores."""
        return {track: self.name_of(track) for track in self._votes}

    def name_of(self, track: int) -> str:
        return max(self._votes[track], key=self._votes[track].__getitem__)

    def follow(self, frames: Iterable[tuple[Frame, Sequence[Detection]]]) -> Iterator[Tracked]:
        """It runs one frame behind, because the tracker gives an id only at an object's second sighting."""
        last = None
        for frame, found in frames:
            # Frames pause where nothing moves, as in a screen recording. That must not end the tracks.
            self._clock += min(frame.time - last.frame.time, self._patience / 2) if last else 0
            now = Tracked(frame, found, self._ids(found))
            if last:
                self._extend_back(last, now)
                yield self._finished(last)
            last = now
        if last:
            yield self._finished(last)

    def _ids(self, found: Sequence[Detection]) -> list[int | None]:
        rows = np.unique(self._leaders(found))
        scores = np.array([found[row].score for row in rows])
        given = self._supervision.Detections(_boxes(found)[rows], confidence=scores, data={"row": rows})
        tracked = self._tracker.update(given, timestamp=self._clock)
        ids = dict(zip(tracked.data.get("row", []), tracked.tracker_id.tolist(), strict=True))
        return [ids[row] + 1 if ids.get(row, -1) >= 0 else None for row in range(len(found))]

    def _leaders(self, found: Sequence[Detection]) -> np.ndarray:
        """(N,) the row of the best label of each detection's object. Detections come best first."""
        overlaps = self._supervision.box_iou_batch(_boxes(found), _boxes(found))
        leaders = np.arange(len(found))
        for row in range(len(found)):
            leaders[row] = min(leaders[:row][overlaps[row, :row] > _SAME_OBJECT], default=row)
        return leaders

    def _extend_back(self, last: Tracked, now: Tracked) -> None:
        known = {None, *last.ids}
        free = [row for row in np.unique(self._leaders(last.detections)) if last.ids[row] is None]
        for found, track in zip(now.detections, now.ids, strict=True):
            if free and track not in known and track not in self._votes:
                overlaps = self._overlap.compute(_boxes([found]), _boxes(last.detections)[free])
                last.ids[free.pop(int(overlaps.argmax()))] = track

    def _finished(self, tracked: Tracked) -> Tracked:
        ids = [tracked.ids[row] for row in self._leaders(tracked.detections)]
        for found, track in zip(tracked.detections, ids, strict=True):
            if track is not None:
                self._votes[track][found.name] += found.score
        return Tracked(tracked.frame, tracked.detections, ids)


def _boxes(found: Sequence[Detection]) -> np.ndarray:
    return np.array([one.box for one in found]).reshape(-1, 4)
