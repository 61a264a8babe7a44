"""A frame with its counted tracks, the lines and zones, and the counts so far; or with a grid."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from PIL import Image, ImageDraw

from vocal.formats.drawing import lettering, with_detections
from vocal.support.errors import abridge
from vocal.tracking.counting import Counting
from vocal.tracking.regions import Line, Zone
from vocal.tracking.tracks import Tracked, Tracks

_GRID_STEPS, _MOST_GRID_LINES, _GRID_SIDE = (10, 20, 50, 100, 200, 500, 1000, 2000), 14, 960


def drawing(
    tracked: Tracked, tracks: Tracks, counting: Counting, names: Sequence[str]
) -> Callable[[], Image.Image]:
    """It takes the counts as they are now, so that another thread can draw later."""
    objects, regions, rows = tracked.objects(), counting.regions, summary(tracks.counts, counting)
    classes = [tracks.names[track] for track in objects]  # so far, so that labels do not flicker

    def draw() -> Image.Image:
        pairs = zip(objects.values(), classes, strict=True)
        shown = [one if one.name == name else replace(one, name=name) for one, name in pairs]
        labels = [f"{name} #{track}" for track, name in zip(objects, classes, strict=True)]
        picture = with_detections(tracked.frame.picture, shown, names, labels=labels)
        pen, size = ImageDraw.Draw(picture), max(11, max(picture.size) // 55)
        _outline(pen, regions, size)
        wall = tracked.frame.wall
        for row, text in enumerate([*rows, f"{wall[:10]} {wall[11:19]} {wall[23:]}"] if wall else rows):
            _write(pen, text, (0, round(1.4 * size) * row), size)
        return picture

    return draw


def with_grid(frame: Image.Image, regions: Sequence[Line | Zone]) -> Image.Image:
    """Its labels are in the frame's pixels, though a small frame is enlarged to make room for them."""
    scale = max(1, -(-_GRID_SIDE // max(frame.size)))
    picture = frame.resize((width := scale * frame.width, height := scale * frame.height))
    pen, size = ImageDraw.Draw(picture, "RGBA"), max(picture.size) // 70
    step = next((one for one in _GRID_STEPS if max(frame.size) / one <= _MOST_GRID_LINES), _GRID_STEPS[-1])
    xs, ys = range(step, frame.width, step), range(step, frame.height, step)
    for ends in [
        *((scale * x, 0, scale * x, height) for x in xs),
        *((0, scale * y, width, scale * y) for y in ys),
    ]:
        pen.line(ends, (0, 0, 0, 110), size // 12 + 2)
        pen.line(ends, (255, 255, 0, 200), max(1, size // 12))
    _outline(pen, [region.in_pixels(frame.size) for region in regions], size, scale)
    for x in xs:
        _write(pen, f"x {x}", (scale * x + 2, 0), size)
    for y in ys:
        _write(pen, f"y {y}", (0, scale * y + 2), size)
    _write(pen, f"{frame.width} x {frame.height}", (0, height - round(1.4 * size)), size)
    return picture


def summary(objects: Counter[str], counting: Counting) -> list[str]:
    """The objects, then a row for each line and zone."""
    rows = [abridge([f"{count} {name}" for name, count in objects.most_common()], 10) or "no object"]
    for number, line in enumerate(counting.lines, start=1):
        listed = (
            f"{counting.totals[number, way]} {way.replace('_', ' ')}" for way in map(line.direction, (1, -1))
        )
        rows.append(f"line {number}: {', '.join(listed)}")
    for number in range(1, len(counting.zones) + 1):
        rows.append(
            f"zone {number}: {counting.totals[number, 'in']} in, {counting.totals[number, 'out']} out"
        )
    return rows


def _outline(pen: ImageDraw.ImageDraw, regions: Sequence[Line | Zone], size: int, scale: int = 1) -> None:
    for region in regions:
        points = [(scale * x, scale * y) for x, y in region.points]
        for colour, width in (("black", size // 4 + 2), ("white", size // 4)):
            pen.line([*points, *points[: isinstance(region, Zone)]], colour, width)


def _write(pen: ImageDraw.ImageDraw, text: str, corner: tuple[int, int], size: int) -> None:
    (left, top), letters = corner, lettering(text, size)
    pen.rectangle((left, top, left + letters.width + 4, top + 1.4 * size), "black")
    pen.bitmap((left + 2, top), letters, "white")
