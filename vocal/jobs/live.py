"""`vocal detect` on a live source. Results are stored as they come, and the same command goes on."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from itertools import chain

from PIL import Image

from vocal.formats.exports import DRAWN, OBJECTS_FILE, TRACKS, counts_csv, video_files
from vocal.formats.live import Gap, LiveVideo, Position
from vocal.formats.live_source import LiveSource
from vocal.formats.portable_names import portable_names
from vocal.jobs.grid import HINT
from vocal.jobs.live_log import STATE_FILE, LiveLog, LiveState, stored_state
from vocal.jobs.search import Search
from vocal.jobs.segments import Segments
from vocal.jobs.video import VideoOptions, VideoResult
from vocal.support.cache import digest
from vocal.support.errors import VocalError
from vocal.support.extras import extra
from vocal.support.files import write_bytes
from vocal.support.outputs import OutputFolder
from vocal.tracking.drawing import drawing, summary
from vocal.tracking.regions import require_in_view
from vocal.tracking.tables import (
    COLUMNS,
    CROSSINGS_FILE,
    WALL_COLUMNS,
    ZONES_FILE,
    Row,
    crossing_row,
    files_for,
    visit_row,
)
from vocal.tracking.tracks import Tracked, Tracks

GAPS_FILE = "gaps.csv"
_GAPS = "video", "start_time", "end_time", "seconds", "start_wall_time", "end_wall_time", "cause"
_SOONEST, _LATEST = 0.2, 1.0  # seconds between two stores: if the counts have changed, and if not


def detect_live(
    load: Callable[[], Search],
    source: LiveSource,
    options: VideoOptions,
    form: str | None,
    out: OutputFolder,
    detector: object = None,
    gigabytes: float | None = None,
) -> None:
    """`detector` is how the command names it, so that counts go on past an upgrade or a new training."""
    if form not in (None, "parquet", "csv"):
        raise VocalError(f"--format {form} is for photos; a video's table is parquet or csv")
    extra("av", "video")
    name, form, state = portable_names([source.name])[source.name], form or "parquet", stored_state(out.root)
    columns = {file: COLUMNS[file] + WALL_COLUMNS[file] for file in files_for(options.counting())}
    first_segment = [] if state else [*video_files(name, form), *video_files(name, "csv")]
    out.claim([*first_segment, OBJECTS_FILE, STATE_FILE, GAPS_FILE, *columns])
    search = load()
    seconds = _seconds_a_frame(search)
    command = digest(source.key, detector, search.thresholds, search.all_labels, search.masks, options, form)
    if not state or state.command != command:
        state = LiveState(command=command, run=digest(command, time.time_ns()))
    with _stopped_by_signal() as stop, LiveVideo(source, stop, state.last) as video:
        if not (first := next(video.frames(options.every), None)):
            raise VocalError(f"{source.name}: stopped before its first frame")
        require_in_view(options.counting().regions, first.picture.size, source.name)
        if video.is_recording:  # it would only be counted twice
            state.command = ""
        out.begin(state.run)
        moved = out.finish()
        segments, log = (
            Segments(out, name, form, search, gigabytes),
            LiveLog(out, columns | {GAPS_FILE: _GAPS}, state),
        )
        rate = min(video.rate / options.every, 1 / seconds)
        run = _Run(source.name, search, video, rate, options, state, log, segments, out)
        _say(moved, _opening(source.name, state, segments, out), "" if columns else HINT)
        try:
            run.store()
            waiting = [first]
            while waiting or not video.is_over:
                frames, waiting = chain(waiting, video.frames(options.every, until_pause=True)), []
                for tracked in run.result.follow((f, next(search([f.picture], cache=False))) for f in frames):
                    run.add(tracked)
                run.store()
            run.finish()
        finally:
            segments.abandon()
    places = f"{out.root / TRACKS}, drawn in {out.root / DRAWN}"
    _say(f"{run.result.frames} frames, and {video.dropped} dropped: {places}")
    if video.fault:
        raise VocalError(f"{video.fault}, so the results are those of the frames that could be read")


class _Run:
    def __init__(
        self,
        name: str,
        search: Search,
        video: LiveVideo,
        rate: float,
        options: VideoOptions,
        state: LiveState,
        log: LiveLog,
        segments: Segments,
        out: OutputFolder,
    ) -> None:
        self._name, self._search, self._video, self._rate = name, search, video, rate
        self._state, self._log, self._segments, self._out = state, log, segments, out
        self.result = VideoResult(
            Tracks(rate, search.thresholds, state.tracks), options.counting(state.counting)
        )
        self._ended: list[int] = []  # tracks whose last rows are not stored yet
        self._shown: list[str] = []
        self._objects, self._stored_at = b"", 0.0

    def add(self, tracked: Tracked) -> None:
        tracks, counting, frame = self.result.tracks, self.result.counting, tracked.frame
        self._state.last = Position(frame.number, frame.time, str(frame.wall))
        self._ended += tracked.ended
        picture = drawing(tracked, tracks, counting, self._search.detector.names)
        self._segments.add(tracked, tracks.names, picture, self._rate)
        age = time.monotonic() - self._stored_at
        if age > _LATEST or (age > _SOONEST and summary(tracks.counts, counting) != self._shown):
            self.store()

    def finish(self) -> None:
        self.result.counting.finish()
        self.store(is_last=True)
        self._segments.close()
        for file, is_growing in self._out.recorded().items():
            if is_growing:
                self._out.seal(file)

    def store(self, is_last: bool = False) -> None:
        """At the last, also the visits and the gap that have not ended."""
        tracks, counting, state, gaps = (
            self.result.tracks,
            self.result.counting,
            self._state,
            self._video.gaps,
        )
        rows: dict[str, list[Row]] = {GAPS_FILE: []}
        while gaps and state.last and (is_last or gaps[0].end.time <= state.last.time):
            rows[GAPS_FILE].append(self._gap_row(gaps.popleft()))
        rows[CROSSINGS_FILE] = [crossing_row(self._name, one, tracks.names) for one in counting.crossings]
        rows[ZONES_FILE] = [visit_row(self._name, one, tracks.names) for one in counting.ended_visits]
        unfinished: dict[str, list[Row]] = {}
        if is_last:
            unfinished[ZONES_FILE] = [
                visit_row(self._name, one, tracks.names) for one in counting.open_visits
            ]
            unfinished[GAPS_FILE] = [self._gap_row(gap) for gap in [self._video.open_gap()] if gap]
        counting.crossings, counting.ended_visits = [], []
        while self._ended:
            del tracks.names[self._ended.pop()]
        state.tracks, state.counting = tracks.state(), counting.state()
        self._log.append(state, rows, unfinished)
        self._segments.flush()
        if (objects := counts_csv([(self._name, tracks.counts)], self._search.names)) != self._objects:
            write_bytes(self._out.growing(OBJECTS_FILE), objects)
        if (shown := summary(tracks.counts, counting)) != self._shown:
            _say(f"{self._name}: {'; '.join(shown)}")
        self._objects, self._shown, self._stored_at = objects, shown, time.monotonic()

    def _gap_row(self, gap: Gap) -> Row:
        start, end = gap.start, gap.end
        return (
            self._name,
            start.time,
            end.time,
            round(end.time - start.time, 3),
            start.wall,
            end.wall,
            gap.cause,
        )


def _opening(name: str, state: LiveState, segments: Segments, out: OutputFolder) -> str:
    room = f"The newest {segments.room / 1e9:.3g} GB of drawings and tracks are kept; --keep sets that"
    if not state.last:
        return room
    return f"{name}: the counts in {out.root} go on from {state.last.wall}; another --out starts anew\n{room}"


def _say(*lines: str) -> None:
    with suppress(OSError):  # the terminal may be gone
        print("\n".join(filter(None, lines)), flush=True)


def _seconds_a_frame(search: Search) -> float:
    """It also loads the networks and the tracker's solver, before any frame waits for them."""
    import_module("scipy.optimize")
    for _ in range(2):
        started = time.monotonic()
        next(search([Image.new("RGB", (640, 480))], cache=False))
    return max(time.monotonic() - started, 1e-3)


@contextmanager
def _stopped_by_signal() -> Iterator[threading.Event]:
    stop, signals = threading.Event(), [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as `nohup` sets it
        signals.append(signal.SIGHUP)
    before = {one: signal.signal(one, lambda *_: stop.set()) for one in signals}
    try:
        yield stop
    finally:
        for one, handler in before.items():
            signal.signal(one, handler)
