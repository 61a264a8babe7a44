"""`vocal detect` on a live source. Counts are written as they change, and Ctrl-C leaves whole files."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain

from PIL import Image

from vocal.formats.exports import OBJECTS_FILE, video_files
from vocal.formats.live import LiveSource, LiveVideo
from vocal.formats.long_table import long_table
from vocal.formats.portable_names import portable_names
from vocal.jobs.search import Search
from vocal.jobs.video import (
    VideoOptions,
    VideoResult,
    count_files,
    track_and_draw,
    track_columns,
    write_tracks,
)
from vocal.support.cache import digest
from vocal.support.errors import VocalError
from vocal.support.extras import extra
from vocal.support.outputs import OutputFolder
from vocal.tracking.drawing import summary
from vocal.tracking.regions import require_in_view
from vocal.tracking.tables import files_for
from vocal.tracking.tracks import Tracks


def detect_live(
    load: Callable[[], Search], source: LiveSource, options: VideoOptions, form: str | None, out: OutputFolder
) -> None:
    if form not in (None, "parquet", "csv"):
        raise VocalError(f"--format {form} is for photos; a video's table is parquet or csv")
    for module in ("av", "trackers"):
        extra(module, "video")
    name, form, counting = portable_names([source.name])[source.name], form or "parquet", options.counting()
    out.claim([*video_files(name, form), OBJECTS_FILE, *files_for(counting)])
    search = load()
    seconds = _seconds_a_frame(search)
    with (
        _stopped_by_signal() as stop,
        LiveVideo(source, stop) as video,
        long_table(track_columns(search)) as table,
    ):
        frames = video.frames(options.every)
        if not (first := next(frames, None)):
            raise VocalError(f"{source.name}: stopped before its first frame")
        require_in_view(counting.regions, first.picture.size, source.name)
        rate = min(video.rate / options.every, 1 / seconds)
        result, shown = VideoResult(Tracks(rate, search.least_score), counting), None

        def report() -> None:
            nonlocal shown
            if shown != (now := summary(result.tracks.counts, counting)):
                for file, content in count_files({source.name: result}, search.detector.names).items():
                    out.write(file, content)
                print(f"{source.name}: {'; '.join(shown := now)}", flush=True)

        out.begin(digest(time.time_ns()))  # no live run repeats another
        report()
        moved = out.finish()
        searched = ((one, next(search([one.picture], cache=False))) for one in chain([first], frames))
        for rows in track_and_draw(searched, rate, result, search, name, out):
            table.extend(rows)
            report()
        write_tracks(table, result, search, name, form, out)
        shown = None
        report()
        out.finish()
    drawing, tracks = (out.root / file for file in video_files(name, form))
    print(
        f"{result.frames} frames, and {video.dropped} dropped: {tracks}, drawn in {drawing}\n{moved}".rstrip()
    )
    if video.fault:
        raise VocalError(f"{video.fault}, so the results are those of the frames that could be read")


def _seconds_a_frame(search: Search) -> float:
    """It also loads the networks, before any frame waits for them."""
    for _ in range(2):
        started = time.monotonic()
        next(search([Image.new("RGB", (640, 480))], cache=False))
    return max(time.monotonic() - started, 1e-3)


@contextmanager
def _stopped_by_signal() -> Iterator[threading.Event]:
    stop = threading.Event()
    before = {one: signal.signal(one, lambda *_: stop.set()) for one in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for one, handler in before.items():
            signal.signal(one, handler)
