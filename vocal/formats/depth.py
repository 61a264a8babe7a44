"""Scaling 16-bit and floating-point pixels to 8 bits."""

import numpy as np

_WHITES = (1, 255, 1023, 4095, 16383, 65535)  # cameras store 10 to 14 bits in 16, which would look black
_OVERSHOOT = 0.1  # resampling and sharpening leave floats out of range by this share of white
_NARROW = 0.25  # of white; a picture that starts at black always spans more
_BLOCK = 3  # a median over 3 x 3 passes over hot pixels, up to four together, and over dead rows and columns
_SMALLEST_SIDE = 16  # in a smaller picture, one pixel is a detail and no defect


def eight_bits(
    colour: np.ndarray, alpha: np.ndarray | None = None, no_data: np.ndarray | bool = False
) -> np.ndarray:
    """(H, W, bands) and any (H, W) opacity as one uint8 array. Values without data are not scaled for."""
    if colour.dtype != np.uint8:
        missing = ~np.isfinite(colour) | no_data
        black, white = _levels(colour, missing if alpha is None else missing | (alpha == 0)[..., None])
        colour = _scaled(colour, black, white)
        colour[missing.all(axis=2)] = 0
    if alpha is None:
        return colour
    if alpha.dtype != np.uint8:
        peak = float(np.nan_to_num(alpha).max())
        alpha = _scaled(alpha, 0, _white_of(peak, alpha.dtype) or peak)
    return np.dstack([colour, alpha])


def band_ranges(colour: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """(N, 2) the lowest and highest value of each band that has data, without its defects."""
    ranges = []
    for band in range(colour.shape[2]):
        values = _block_medians(colour[..., band], missing[..., band])
        if not values.size:
            values = colour[..., band][~missing[..., band]]
        if values.size:
            ranges.append((values.min(), values.max()))
    return np.array(ranges or [(0, 0)], float)


def _levels(colour: np.ndarray, missing: np.ndarray) -> tuple[float, float]:
    """The values that become black and white. All bands share them, which keeps the hues."""
    ranges = band_ranges(colour, missing)
    low, high = float(ranges.min()), float(ranges.max())
    white = _white_of(high, colour.dtype)
    if np.ptp(ranges, axis=1).max() <= _NARROW * (high - low):  # one plain colour has no contrast to gain
        return 0, white or high
    if white is None or low < -_OVERSHOOT * white or high - low < _NARROW * white:
        return low, high
    return 0, white


def _white_of(peak: float, dtype: np.dtype) -> float | None:
    slack = 1 + _OVERSHOOT if dtype.kind == "f" else 1
    return next((white for white in _WHITES if peak <= white * slack), None)


def _block_medians(band: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """Of the blocks that lack no value."""
    if min(band.shape) < _SMALLEST_SIDE:
        return np.empty(0)
    whole = _blocks(band)[~_blocks(missing).any(axis=1)]
    whole.sort(axis=1)
    return whole[:, _BLOCK**2 // 2]


def _blocks(band: np.ndarray) -> np.ndarray:
    rows, columns = (side // _BLOCK for side in band.shape)
    grid = band[: rows * _BLOCK, : columns * _BLOCK].reshape(rows, _BLOCK, columns, _BLOCK)
    return grid.swapaxes(1, 2).reshape(-1, _BLOCK**2)


def _scaled(values: np.ndarray, black: float, white: float) -> np.ndarray:
    scaled = values.astype(np.result_type(values.dtype, np.float32))
    scaled.clip(black, white, out=scaled)
    scaled -= black
    scaled *= 255 / (white - black)
    return np.nan_to_num(scaled, copy=False).round(out=scaled).astype(np.uint8)
