"""ByteTrack (Zhang et al., 2022) on arrays, with heights and colours to tell neighbours apart.

Each track has a Kalman filter of its centre at constant velocity. Time is in frames.
"""

from typing import NamedTuple

import numpy as np

from vocal.tracking.boxes import BINS, assigned, centres, iou, likeness, overlapping, sizes

_LEAST_IOU, _SURE_IOU = 0.1, 0.7
_BOX_NOISE, _MOTION_NOISE = 0.1, 0.01  # variances; only their ratio counts
_SIZE_MEMORY, LOOK_MEMORY = 0.6, 0.9
_HEIGHT_POWER, _LOOK_POWER, _DOUBT_POWER = 2, 4, 8
_LEAST_FIT = 0.45  # of height and colours together, for a track that was missed and is not surely there


class Timing(NamedTuple):
    step: float  # frames since the last one
    patience: float  # frames for which an object may be missed
    buffer: float  # boxes are matched as if grown on each side by this share of their size


class ByteTrack:
    def __init__(self) -> None:
        fields = [
            ("id", int),  # 0 until its second box
            ("centre", float, 2),
            ("velocity", float, 2),
            ("size", float, 2),
            ("covariance", float, 3),  # of the place, of both, and of the velocity
            ("look", np.float32, BINS),
            ("missed", float),  # frames since its last box
            ("row", int),  # of its box in the last frame, or -1
        ]
        self._tracks, self._count = np.zeros(0, fields), 0

    def update(
        self, boxes: np.ndarray, look: np.ndarray, sure: np.ndarray, rows: np.ndarray, timing: Timing
    ) -> list[tuple[int, int, int]]:
        """(id, row, row in the frame before or -1) for each of the `rows` that continues a track."""
        step, patience, buffer = timing
        self._predict(step)
        tracks = self._tracks = self._tracks[self._tracks["missed"] <= patience]
        before, taken = tracks["row"].copy(), np.full(len(tracks), -1)
        for stage in (rows[sure[rows]], rows[~sure[rows]]):
            if len(stage) and len(free := np.flatnonzero(taken < 0)):
                i, j = self._matches(free, boxes[stage], look[stage], buffer)
                taken[free[i]] = stage[j]
        found = np.flatnonzero(taken >= 0)
        self._correct(found, boxes[taken[found]], look[taken[found]])
        tracks["row"] = taken
        confirmed = found[tracks["id"][found] == 0]
        tracks["id"][confirmed] = self._count + 1 + np.arange(len(confirmed))
        self._count += len(confirmed)
        left = sure.copy()
        left[taken[found]] = False
        new = np.zeros(len(starts := rows[left[rows]]), tracks.dtype)
        new["centre"], new["size"], new["look"] = centres(boxes[starts]), sizes(boxes[starts]), look[starts]
        new["covariance"], new["row"] = (_BOX_NOISE, 0, 1), starts
        self._tracks = np.concatenate([tracks[tracks["id"] > 0], new])
        return list(zip(*(part[found].tolist() for part in (tracks["id"], taken, before)), strict=True))

    def _predict(self, step: float) -> None:
        tracks = self._tracks
        tracks["centre"] += step * tracks["velocity"]
        tracks["missed"] += step
        place, both, velocity = tracks["covariance"].T
        place += step * (2 * both + step * velocity + _MOTION_NOISE)
        both += step * velocity
        velocity += step * _MOTION_NOISE

    def _matches(
        self, among: np.ndarray, boxes: np.ndarray, look: np.ndarray, buffer: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Places in `among` and in `boxes`."""
        tracks, size = self._tracks, sizes(boxes)
        expected = _grown(tracks["centre"][among], tracks["size"][among], buffer)
        grown = _grown(centres(boxes), size, buffer)
        i, j = overlapping(expected, grown)
        overlaps = iou(expected[i], grown[j])
        i, j, overlaps = (part[overlaps >= _LEAST_IOU] for part in (i, j, overlaps))
        ratio = tracks["size"][among[i], 1] / size[j, 1]
        fit = np.minimum(ratio, 1 / ratio) ** _HEIGHT_POWER
        fit *= likeness(tracks["look"][among[i]], look[j]) ** _LOOK_POWER
        allowed = (fit >= _LEAST_FIT) | (overlaps >= _SURE_IOU) | (tracks["row"][among[i]] >= 0)
        i, j, gains = (part[allowed] for part in (i, j, overlaps * (fit + 0.01)))
        chosen = assigned(i, j, gains)
        return i[chosen], j[chosen]

    def _correct(self, found: np.ndarray, boxes: np.ndarray, look: np.ndarray) -> None:
        tracks = self._tracks
        place, both, velocity = tracks["covariance"][found].T
        # A box that looks unlike its track is partly of something else, and says less of the place.
        noise = _BOX_NOISE / np.maximum(likeness(tracks["look"][found], look), 0.5) ** _DOUBT_POWER
        gain, pull = place / (place + noise), both / (place + noise)
        error = centres(boxes) - tracks["centre"][found]
        tracks["centre"][found] += gain[:, None] * error
        tracks["velocity"][found] += pull[:, None] * error
        tracks["covariance"][found] = np.stack(
            [place * (1 - gain), both * (1 - gain), velocity - pull * both], 1
        )
        tracks["size"][found] = _SIZE_MEMORY * tracks["size"][found] + (1 - _SIZE_MEMORY) * sizes(boxes)
        tracks["look"][found] = LOOK_MEMORY * tracks["look"][found] + (1 - LOOK_MEMORY) * look
        tracks["missed"][found] = 0


def _grown(centre: np.ndarray, size: np.ndarray, buffer: float) -> np.ndarray:
    return np.hstack([centre - (0.5 + buffer) * size, centre + (0.5 + buffer) * size])
