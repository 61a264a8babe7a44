"""Matching boxes by their motion, for objects too fast to overlap their box of the frame before.

Distances are in box sizes: a step of 1 is one width across, or one height down.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

OBSERVATIONS = 4  # in successive frames that start a track; any two boxes lie on a line, and three often do
_LONGEST_STEP = 10.0
_SIZE_RATIO = 1.6  # between the sides of one object's boxes
_SLACK, _SLACK_PER_STEP = 0.3, 0.2  # how far a box may lie from where it is expected
_EXACT = 0.15  # three observations are enough if the third is this near


@dataclass(eq=False, slots=True)
class Observation:
    time: float  # in frames
    name: str
    centre: np.ndarray  # (2,)
    size: np.ndarray  # (2,)


Trajectory = Sequence[Observation]  # in order of time


def speed(trajectory: Trajectory) -> float:
    """The latest, in box sizes a frame."""
    return float(np.linalg.norm(_velocity(trajectory) / trajectory[-1].size))


def continuations(
    trajectories: Sequence[Trajectory], observed: Sequence[Observation]
) -> list[tuple[int, int]]:
    """The places in both lists of each trajectory and the observation that lies on its course, one to one."""
    pairs: dict[int, int] = {}
    taken: set[int] = set()
    for _, course, observation in sorted(_on_course(trajectories, observed)):
        if course not in pairs and observation not in taken:
            pairs[course] = observation
            taken.add(observation)
    return list(pairs.items())


def steady_trajectories(frames: Sequence[Sequence[Observation]]) -> list[Trajectory]:
    """Those that move steadily through the last three or four frames. No two share an observation."""
    if len(frames) < OBSERVATIONS - 1 or not all(frames[-3:]):
        return []
    # They are traced backwards, so that the fourth frame may be lacking.
    triples = _traced(_within_reach(frames[-1], frames[-2]), frames[-3])
    candidates = [trace for _, trace in _traced([trace for _, trace in triples], frames[0])]
    candidates += [trace for error, trace in triples if error < _EXACT]
    chosen: list[Trajectory] = []
    used: set[Observation] = set()
    # In a row of like objects, a step from one to the next is steady too. The slowest is the likeliest.
    for trace in sorted(candidates, key=lambda trace: (-len(trace), speed(trace))):
        if used.isdisjoint(trace):
            used.update(trace)
            chosen.append(trace[::-1])
    return chosen


def is_turn(earlier: Trajectory, later: Trajectory) -> bool:
    """Whether the two meet between one's end and the other's start, as in a bounce, a kick or a stop."""
    end, start = earlier[-1], later[0]
    if end.name != start.name or not _alike(end, start.size[None])[0]:
        return False
    times = np.linspace(end.time, start.time, 25)[:, None]
    apart = np.linalg.norm((_place(earlier, times) - _place(later[1::-1], times)) / end.size, axis=1)
    return bool(apart.min() < _slack(max(speed(earlier), speed(later))))


def _traced(traces: Sequence[Trajectory], observed: Sequence[Observation]) -> list[tuple[float, Trajectory]]:
    """Each trace with each observation of its class, from an earlier frame, that lies on its course."""
    return [
        (error, (*traces[trace], observed[observation]))
        for error, trace, observation in _on_course(traces, observed)
        if observed[observation].name == traces[trace][0].name
        and observed[observation].time < traces[trace][-1].time
    ]


def _on_course(
    trajectories: Sequence[Trajectory], observed: Sequence[Observation]
) -> list[tuple[float, int, int]]:
    """(distance from the expected place, trajectory, observation) for observations of one frame."""
    if not observed or not trajectories:
        return []
    centres, sizes = np.array([one.centre for one in observed]), np.array([one.size for one in observed])
    found = []
    for index, trajectory in enumerate(trajectories):
        last = trajectory[-1]
        errors = np.linalg.norm((centres - _place(trajectory, observed[0].time)) / last.size, axis=1)
        steps = speed(trajectory) * min(
            abs(observed[0].time - last.time), 3
        )  # a long gap must not admit any box
        rows = np.flatnonzero((errors < _slack(steps)) & _alike(last, sizes))
        found += [(float(errors[row]), index, int(row)) for row in rows]
    return found


def _within_reach(later: Sequence[Observation], earlier: Sequence[Observation]) -> list[Trajectory]:
    centres, sizes = np.array([one.centre for one in earlier]), np.array([one.size for one in earlier])
    pairs: list[Trajectory] = []
    for last in later:
        steps = np.linalg.norm((centres - last.centre) / last.size, axis=1)
        rows = np.flatnonzero((steps <= _LONGEST_STEP) & _alike(last, sizes)).tolist()
        pairs += [(last, earlier[row]) for row in rows if earlier[row].name == last.name]
    return pairs


def _alike(observation: Observation, sizes: np.ndarray) -> np.ndarray:
    return np.abs(np.log(sizes / observation.size)).max(axis=1) < np.log(_SIZE_RATIO)


def _slack(steps: float) -> float:
    return _SLACK + _SLACK_PER_STEP * steps


def _velocity(trajectory: Trajectory) -> np.ndarray:
    before, last = trajectory[-2:]
    return (last.centre - before.centre) / (last.time - before.time)


def _place(trajectory: Trajectory, time: float | np.ndarray) -> np.ndarray:
    return trajectory[-1].centre + _velocity(trajectory) * (time - trajectory[-1].time)
