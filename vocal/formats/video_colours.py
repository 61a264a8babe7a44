"""Turning a decoded video frame into RGB, by the colours that its stream declares."""

from typing import Any

import numpy as np
from PIL import Image

from vocal.support.extras import extra

# Matrices and primaries by their numbers in ITU-T H.273.
_BT709, _BT601, _YCGCO, _BT2020 = 1, 6, 8, 9
_CONVERTED = (_BT709, 4, 5, _BT601, 7, _BT2020)  # FFmpeg refuses the others
_NEAREST = {10: _BT2020, 14: _BT2020}  # constant luminance and ICtCp
_FROM_PRIMARIES = (12, 13)
_MATRIX_OF_PRIMARIES = {1: _BT709, 5: _BT601, 6: _BT601, 7: 7, 9: _BT2020}
_FULL_RANGE = 2


def rgb_picture(frame: Any, size: tuple[int, int], converter: Any) -> Image.Image:
    """`converter` is a `VideoReformatter`, which is slow to set up for each frame."""
    frame = _progressive(frame) if frame.interlaced_frame else frame
    if not frame.format.is_rgb and not frame.format.has_palette:
        declared, frame.colorspace = frame.colorspace, _matrix(frame)
        if declared == _YCGCO:
            return _from_ycgco(frame).resize(size)
    plane = converter.reformat(frame, *size, "rgb24", threads=1).planes[0]
    stride = plane.line_size  # negative if the last row comes first
    return Image.frombytes("RGB", size, memoryview(plane), "raw", "RGB", abs(stride), 1 if stride > 0 else -1)


def _matrix(frame: Any) -> int:
    if frame.colorspace in _CONVERTED:
        return frame.colorspace
    if frame.colorspace in _FROM_PRIMARIES:
        return _MATRIX_OF_PRIMARIES.get(frame.color_primaries, _BT709)
    # Where none is declared, players go by the size.
    short, long = sorted([frame.width, frame.height])
    return _NEAREST.get(frame.colorspace, _BT709 if long >= 1280 or short > 576 else _BT601)


def _progressive(frame: Any) -> Any:
    """The same pixels. FFmpeg would convert each field apart, and fail if their height is odd."""
    graph = extra("av.filter", "video").Graph()
    source = graph.add_buffer(
        width=frame.width, height=frame.height, format=frame.format, time_base=frame.time_base or 1
    )
    graph.link_nodes(source, graph.add("setfield", "prog"), graph.add("buffersink")).configure()
    graph.push(frame)
    return graph.pull()


def _from_ycgco(frame: Any) -> Image.Image:
    luma, green, orange = frame.to_ndarray(format="yuv444p").astype(np.float32)
    green, orange = green - 128, orange - 128
    rgb = np.dstack([luma - green + orange, luma + green, luma - green - orange])
    if frame.color_range != _FULL_RANGE:
        rgb = (rgb - 16) * (255 / 219)
    return Image.fromarray(rgb.round().clip(0, 255).astype(np.uint8))
