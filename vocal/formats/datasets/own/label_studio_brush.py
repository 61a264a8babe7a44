"""The box around a mask of Label Studio's brush: RGBA pixels, run-length coded in a stream of bits."""

import io
from collections.abc import Iterator, Sequence

from vocal.formats.datasets.own.shapes import Point


def brush_corners(rle: Sequence[int], width: int, height: int) -> list[Point]:
    """As shares of the mask's sides. None are given for a mask that is empty, cut off or of another size."""
    xs, ys = [], []
    try:
        for start, stop in _filled_runs(rle, 4 * width * height):
            if (first := start // 4) < (end := stop // 4):  # the pixels whose opacity lies in the run
                (top, left), (bottom, right) = divmod(first, width), divmod(end - 1, width)
                xs += [left, right + 1] if top == bottom else [0, width]
                ys += [top, bottom + 1]
    except ValueError:
        return []
    return [(min(xs) / width, min(ys) / height), (max(xs) / width, max(ys) / height)] if xs else []


def _filled_runs(rle: Sequence[int], values: int) -> Iterator[tuple[int, int]]:
    """The start and end of each run of values above 0."""
    bits = io.StringIO("".join(f"{byte:08b}" for byte in bytes(rle)))

    def take(count: int) -> int:
        return int(bits.read(count), 2)

    if take(32) != values:
        raise ValueError
    value_bits, length_bits, place = take(5) + 1, [take(4) + 1 for _ in range(4)], 0
    while place < values:
        repeats, length = take(1), take(length_bits[take(2)]) + 1
        for step in [length] if repeats else [1] * length:
            if take(value_bits):
                yield place, place + step
            place += step
