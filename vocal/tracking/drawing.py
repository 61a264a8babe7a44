"""A frame with its counted tracks, the lines and zones, and the counts so far."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from PIL import Image, ImageDraw

from vocal.formats.drawing import with_detections
from vocal.formats.fonts import runs
from vocal.support.errors import abridge
from vocal.tracking.counting import Counting
from vocal.tracking.regions import Zone
from vocal.tracking.tracklets import Tracked
from vocal.tracking.tracks import Tracks


def drawn(tracked: Tracked, tracks: Tracks, counting: Counting, names: Sequence[str]) -> Image.Image:
    """A track has its class so far, so that its label and colour do not flicker."""
    shown = {track: replace(one, name=tracks.name_of(track)) for track, one in tracked.objects().items()}
    labels = [f"{one.name} #{track}" for track, one in shown.items()]
    picture = with_detections(tracked.frame.picture, shown.values(), names, labels=labels)
    pen, size = ImageDraw.Draw(picture), max(11, max(picture.size) // 55)
    for region in counting.regions:
        outline = [*region.points, *region.points[: isinstance(region, Zone)]]
        for colour, width in (("black", size // 4 + 2), ("white", size // 4)):
            pen.line(outline, colour, width)
    for row, text in enumerate(summary(tracks.counts, counting)):
        pieces, top, left = runs(text, size), round(1.4 * size) * row, 2.0
        pen.rectangle(
            (0, top, sum(pen.textlength(*piece) for piece in pieces) + 4, top + 1.4 * size), "black"
        )
        for piece, font in pieces:
            pen.text((left, top), piece, "white", font)
            left += pen.textlength(piece, font)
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
