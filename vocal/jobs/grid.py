"""`vocal detect --grid`: a video's first frame with its pixels labelled, to read lines and zones off."""

import io
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

from PIL import Image

from vocal.formats.exports import drawing_file
from vocal.formats.live import LiveVideo
from vocal.formats.live_source import LiveSource
from vocal.formats.portable_names import portable_names
from vocal.formats.video import Video
from vocal.jobs.photo_list import list_inputs
from vocal.support.errors import VocalError
from vocal.support.outputs import output_folder
from vocal.tracking.drawing import with_grid
from vocal.tracking.regions import Line, Zone, require_in_view

HINT = "To count at a --line or in a --zone, add --grid: it draws the first frame with its pixels labelled"


def draw_grids(source: LiveSource | list[Path], regions: Sequence[Line | Zone], root: Path) -> None:
    """It has a record of its own, so that it neither moves a run aside nor waits for a live one."""
    with output_folder(root, "detect-grid") as out:
        out.begin("grid")
        for name, frame in _first_frames(source, root):
            require_in_view(regions, frame.size, name)
            with_grid(frame, regions).save(jpeg := io.BytesIO(), "JPEG", quality=90)
            out.write(file := drawing_file(f"{portable_names([name])[name]}-grid"), jpeg.getvalue())
            print(f"{name}: {frame.width} x {frame.height} pixels, labelled in {root / file}")
        out.finish()


def _first_frames(source: LiveSource | list[Path], root: Path) -> Iterator[tuple[str, Image.Image]]:
    if isinstance(source, LiveSource):
        with LiveVideo(source, threading.Event()) as live:
            yield source.name, next(live.frames()).picture
        return
    if not (videos := list_inputs(source, root)[1]):
        raise VocalError("--grid is for videos")
    for name, path in videos.items():
        with Video(path) as video:
            yield name, next(video.frames()).picture
