"""Small videos of coloured squares, and a stand-in detector that finds them by their colours."""

from fractions import Fraction

import av
import numpy as np

from vocal.formats.detections import Detection

COLOURS = {"red": (255, 0, 0), "=green": (0, 255, 0)}
SIZE, SIDE = (160, 96), 16


def squares(*placed):
    """A frame with a square for each (name, x, y)."""
    pixels = np.zeros((*SIZE[::-1], 3), np.uint8)
    for name, x, y in placed:
        pixels[y : y + SIDE, x : x + SIDE] = COLOURS[name]
    return pixels


def crossing(count=30):
    """A red and a green square that pass each other."""
    return [squares(("red", 4 * (i % 30), 10), ("=green", 140 - 4 * (i % 30), 64)) for i in range(count)]


def write_clip(path, frames, times=None, turn=None, codec="libx264", **options):
    """`times` are in milliseconds. `turn` is the display's (degrees anticlockwise, mirror)."""
    with av.open(str(path), "w", options=options) as file:
        stream = file.add_stream(codec, 25)
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.time_base = Fraction(1, 1000 if times else 25)
        if turn:
            stream.set_display_rotation(turn[0], hflip=turn[1])
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts, frame.time_base = times[index] if times else index, stream.codec_context.time_base
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def read_clip(path):
    with av.open(str(path)) as file:
        return [(frame.time, frame.to_ndarray(format="rgb24")) for frame in file.decode(video=0)]


class ColourDetector:
    names, threshold, device, batch_size = list(COLOURS), 0.25, None, 4

    def __init__(self, *_, **__):
        pass

    def fingerprint(self, masks=False):
        return "colours"

    def same_object_iou(self, *_):
        return 0.8

    def detect_many(self, photos, *_, **__):
        return map(self.detect, photos)

    def detect(self, photo, *_, **__):
        found = []
        for name, colour in COLOURS.items():
            rows, columns = np.nonzero(np.abs(np.asarray(photo, int) - colour).sum(2) < 200)
            if len(rows):
                box = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
                found.append(Detection(name, 0.5, tuple(map(float, box))))
        return found
