"""Stored samples of any depth to 8-bit RGB, and the test that they show a brightfield image."""

from collections.abc import Callable

import cv2
import numpy as np

from hemalum.core.arrays import RGB, Array
from hemalum.core.errors import HemalumError

NEEDS_COLOR = "brightfield color (RGB) is needed"
_STUCK = 0.003  # the share of a sensor that may be stuck on: a column of a small one
_DEPTH_CHUNKS = 48


def full_scale(samples: Array) -> float:
    """The value that stands for white, judged from the brightest of `samples` but for stuck pixels.

    Cameras put 10, 12 or 14 bits in 16-bit files and seldom say so. A brightfield image always has
    parts brighter than a quarter of its range, so the smallest depth that holds it is the true one.
    """
    if samples.dtype == np.uint8:
        return 255
    if samples.dtype.kind not in "uif":
        raise HemalumError(f"the pixels are of type {samples.dtype}; {NEEDS_COLOR}")
    lit = _some_lit(samples, 1_000_000)
    darkest = samples.min()
    brightest = np.quantile(lit, 1 - _STUCK, method="higher") if lit.size else 0
    if samples.dtype.kind == "f" and darkest > -0.1 and brightest < 1.5:
        return 1
    if not (darkest >= 0 and brightest <= 65535):
        raise HemalumError(f"pixel values from {darkest} to {brightest} are not RGB intensities")
    return next(top for top in (255, 1023, 4095, 16383, 65535) if brightest < top + 1)


def sampled_scale(chunk: Callable[[int, int], Array | None], across: int, down: int) -> float:
    """`full_scale` of an image whose grid of chunks is read by (column, row)."""
    found: list[Array] = []
    for index in np.random.default_rng(0).permutation(across * down):
        samples = chunk(int(index % across), int(index // across))
        if samples is not None and (lit := _some_lit(samples[..., :3], 20_000)).size:
            found.append(lit)
        if len(found) == _DEPTH_CHUNKS:
            break
    return full_scale(np.concatenate(found)) if found else 255


def _some_lit(samples: Array, count: int) -> Array:
    """Up to `count` samples from all over, without black padding."""
    if samples.size > count:
        samples = samples.flat[np.random.default_rng(0).integers(samples.size, size=count)]
    return samples[samples != 0]


def to_bytes(samples: Array, white: float) -> Array:
    """Samples whose full scale is `white`, as 8 bits."""
    if samples.dtype == np.uint8:
        return samples
    if samples.dtype.kind == "f":
        scaled = np.rint(np.nan_to_num(samples.astype(np.float32) * (255 / white), nan=255))
    else:
        scaled = samples >> (int(white).bit_length() - 8)
    return np.clip(scaled, 0, 255).astype(np.uint8)


def over_white(rgba: Array, *, premultiplied: bool = False) -> RGB:
    """8-bit RGBA laid over white, so that what is transparent becomes glass."""
    rgba = np.ascontiguousarray(rgba)
    rgb, alpha = cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB), cv2.extractChannel(rgba, 3)
    if alpha.min() == 255:
        return rgb
    alpha = cv2.cvtColor(alpha, cv2.COLOR_GRAY2RGB)
    if not premultiplied:
        rgb = cv2.multiply(rgb, alpha, scale=1 / 255)
    return cv2.add(rgb, 255 - alpha)


def not_brightfield(rgb: RGB, *, separate_channels: bool = False) -> str | None:
    """Why a view of the whole image is not brightfield color, or None. Blank glass passes."""
    red, green, blue = cv2.split(rgb)
    high, low = cv2.max(cv2.max(red, green), blue), cv2.min(cv2.min(red, green), blue)
    if (high - low).max() <= 2:
        # Detail at the scale of cells, which neither noise, shading nor black padding has.
        gray = high.astype(np.float32)
        detail = np.abs(cv2.blur(gray, (3, 3)) - cv2.blur(gray, (11, 11))) > 10
        padding = cv2.dilate((high < 8).astype(np.uint8), np.ones((11, 11), np.uint8)) > 0
        if (detail & ~padding).mean() > 0.03:
            return f"the image is gray, though saved with three channels; {NEEDS_COLOR}"
    # Stains only take light away, so most of a brightfield image that is not black padding passes
    # some light in every channel. Dyes that glow light one or two channels on a dark ground.
    lit = high >= 40
    glows = 0.002 < lit.mean() < 0.7 and (low[lit] < np.minimum(60, 0.4 * high[lit])).mean() > 0.75
    # Separate channels are most often dyes, so they are brightfield only if they are bright.
    if glows or (separate_channels and high.any() and np.median(low[high > 0]) < 60):
        return f"the image is bright on a dark ground, like fluorescence; {NEEDS_COLOR}"
    return None
