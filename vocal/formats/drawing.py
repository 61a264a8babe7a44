"""Drawing labelled boxes."""

import zlib
from collections.abc import Iterable, Sequence
from functools import lru_cache

from PIL import Image, ImageColor, ImageDraw

from vocal.formats.detections import Detection
from vocal.formats.fonts import font_at, runs

Colour = tuple[int, ...]
Rectangle = tuple[float, float, float, float]

# fmt: off
_PALETTE = (
    "#e6232d", "#1f6fff", "#18b83c", "#ffd400", "#e52ee0", "#14d9e6", "#ff8514", "#6a2bb8", "#b4f53c",
    "#ffa3c7", "#007a78", "#8a4b16", "#b7b1ff", "#87003f", "#b5ffd6", "#12237d", "#808000", "#ffe2b3",
)
# fmt: on
_LABEL_LENGTH, _GOLDEN_ANGLE = 60, 137.5
_LABELS_SHARE = 0.12  # of the photo; more would hide the objects
_MASK_OPACITY = 110


def colour_at(index: int) -> Colour:
    if index < len(_PALETTE):
        return ImageColor.getrgb(_PALETTE[index])
    return ImageColor.getrgb(f"hsl({index * _GOLDEN_ANGLE % 360:.0f}, 75%, {30 + 18 * (index % 3)}%)")


def colours_of(shown: Iterable[str], names: Sequence[str]) -> dict[str, Colour]:
    """By place in `names`, so that a class keeps its colour. Among many, those `shown` get distinct ones."""
    places = {name: index for index, name in enumerate(names)} if len(names) <= len(_PALETTE) else {}
    for name in sorted(set(shown) - places.keys()):
        first = zlib.crc32(name.encode(errors="replace"))
        free = {*range(len(_PALETTE))} - {*places.values()}
        places[name] = min(free, key=lambda index: (index - first) % len(_PALETTE), default=len(places))
    return {name: colour_at(index) for name, index in places.items()}


def with_detections(
    photo: Image.Image,
    detections: Iterable[Detection],
    names: Sequence[str],
    scale: float = 1.0,
    labels: Sequence[str] | None = None,
) -> Image.Image:
    """A copy with their masks, boxes and labels. `scale` is from their pixels to the photo's."""
    found = list(detections)
    texts = labels or [f"{one.name} {one.score:.2f}" for one in found]
    colours, drawn = colours_of((one.name for one in found), names), photo.copy()
    worst_first = sorted(zip(found, texts, strict=True), key=lambda pair: pair[0].score)
    for one, _ in worst_first:
        if (mask := getattr(one, "mask", None)) is not None:  # a caller's own type may lack it
            cover = Image.fromarray(mask.view("uint8") * _MASK_OPACITY).resize(photo.size)
            drawn.paste(colours[one.name], mask=cover)
    return draw_boxes(
        drawn, [([c * scale for c in one.box], text, colours[one.name]) for one, text in worst_first]
    )


def draw_boxes(photo: Image.Image, boxes: list[tuple[Sequence[float], str, Colour]]) -> Image.Image:
    """Draw each (corners, label, colour) on `photo` itself, and return it. Later ones matter more."""
    size = max(11, min(max(photo.size), 2 * min(photo.size)) // 70)
    pen, line = ImageDraw.Draw(photo), max(2, size // 5)
    for corners, _, colour in boxes:
        pen.rectangle(tuple(corners), outline=colour, width=line)
    # Each colour's best box goes first, so that its label explains those that find no room.
    leaders = {colour: index for index, (_, _, colour) in enumerate(boxes)}
    taken: list[Rectangle] = []
    room = _LABELS_SHARE * photo.width * photo.height
    for index in sorted(range(len(boxes)), key=lambda i: (leaders[boxes[i][2]] == i, i), reverse=True):
        corners, label, colour = boxes[index]
        if not (room > 0 or leaders[colour] == index) or not label:
            continue
        text = lettering(_shortened(label), size)
        width, height = text.width + 2 * line, 1.3 * size
        if place := free_place(corners, (width, height), photo.size, taken, leaders[colour] == index):
            taken.append(place)
            room -= width * height
            pen.rectangle(place, fill=colour)
            pen.bitmap((round(place[0]) + line, round(place[1])), text, _ink_on(colour))
    return photo


@lru_cache(512)
def lettering(text: str, size: int) -> Image.Image:
    """Its letters as a mask. A video has the same ones in frame after frame, and they are slow to draw."""
    pieces, left, ascent = runs(text, size), 0.0, font_at(size).getmetrics()[0]
    mask = Image.new("L", (round(sum(font.getlength(part) for part, font in pieces)) + 1, 2 * size))
    for part, font in pieces:
        ImageDraw.Draw(mask).text((left, ascent - font.getmetrics()[0]), part, 255, font)
        left += font.getlength(part)
    return mask


def free_place(
    box: Sequence[float],
    label: tuple[float, float],
    photo: tuple[int, int],
    taken: list[Rectangle],
    far: bool,
) -> Rectangle | None:
    """Where a label touches its box and no other label. With `far`, it may stand a few rows off."""
    (x1, y1, x2, y2), (width, height) = box, label
    tops = [y1 - height, y2, y1, y2 - height]
    tops += [
        top for row in range(1, 6 * far) for top in (y1 - (row + 1) * (height + 1), y2 + row * (height + 1))
    ]
    for top in tops:
        for left in (x1, x2 - width):
            x, y = max(0, min(left, photo[0] - width)), max(0, min(top, photo[1] - height))
            if all(x > c or x + width < a or y > d or y + height < b for a, b, c, d in taken):
                return x, y, x + width, y + height
    return None


def _shortened(label: str) -> str:
    """Its end has the score."""
    return label if len(label) <= _LABEL_LENGTH else f"{label[: _LABEL_LENGTH - 15]}...{label[-12:]}"


def _ink_on(colour: Colour) -> str:
    return "black" if 0.3 * colour[0] + 0.59 * colour[1] + 0.11 * colour[2] > 140 else "white"
