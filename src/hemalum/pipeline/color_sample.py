"""A survey for normalization, which reads full-resolution pixels only.

A slide's pyramid and pixel size play no part, so a slide gives the same sample as an array of its
pixels.
"""

from collections.abc import Callable, Iterator

import cv2
import numpy as np

from hemalum.color.sample import AVERAGED, AVERAGED_MPP, ColorSample
from hemalum.core.arrays import RGB, Box
from hemalum.pipeline.survey import tissue_of

SIDE = 256
COLORFUL, PLAIN = 40, 8  # squares to keep: tissue most likely, and glass most likely
MAX_TRIES = 4096
LEAST_VARIATION = 2.5  # 8-bit levels; the hue of glass, however tinted or dusty, varies less


def sample_colors(read: Callable[[Box], RGB], bounds: Box) -> ColorSample:
    """Sample an image: all of a small one, and seeded squares of a large one, in a column."""
    if bounds.width * bounds.height <= (COLORFUL + PLAIN) * SIDE**2:
        rgb = read(bounds)
    else:
        rgb = np.concatenate(_squares(read, bounds))
    averaged = _averaged(rgb)
    tissue = tissue_of(averaged, AVERAGED, AVERAGED_MPP)
    return ColorSample(rgb, averaged, tissue.sampled, tissue.glass, tissue.stain)


def _squares(read: Callable[[Box], RGB], bounds: Box) -> list[RGB]:
    colorful: list[RGB] = []
    plain: list[RGB] = []
    for boxes in _rounds(bounds):
        # Reading in raster order suits files in strips; keeping in drawn order favors no corner.
        squares = {box: read(box) for box in sorted(boxes, key=lambda box: (box.y, box.x))}
        for box in boxes:
            (colorful if _is_colorful(squares[box]) else plain).append(squares[box])
        del plain[COLORFUL + PLAIN :]
        if len(colorful) >= COLORFUL:
            break
    return (colorful[:COLORFUL] + plain)[: COLORFUL + PLAIN]


def _rounds(bounds: Box) -> Iterator[list[Box]]:
    width, height = min(SIDE, bounds.width), min(SIDE, bounds.height)
    xs = np.arange(0, bounds.width, SIDE).clip(0, bounds.width - width).tolist()
    ys = np.arange(0, bounds.height, SIDE).clip(0, bounds.height - height).tolist()
    cells = len(xs) * len(ys)
    drawn = np.random.default_rng(0).choice(cells, min(cells, MAX_TRIES), replace=False).tolist()
    for start in range(0, len(drawn), COLORFUL + PLAIN):
        batch = drawn[start : start + COLORFUL + PLAIN]
        yield [Box(xs[n % len(xs)], ys[n // len(xs)], width, height) for n in batch]


def _is_colorful(rgb: RGB) -> bool:
    red, green, blue = _averaged(rgb).reshape(-1, 3).T.astype(np.float32)
    return bool(max((red - green).std(), (blue - red).std()) > LEAST_VARIATION)


def _averaged(rgb: RGB) -> RGB:
    bottom, right = (-side % AVERAGED for side in rgb.shape[:2])
    if bottom or right:
        rgb = cv2.copyMakeBorder(rgb, 0, bottom, 0, right, cv2.BORDER_REPLICATE)
    for _ in range(AVERAGED.bit_length() - 1):  # OpenCV halves much faster than it quarters
        rgb = cv2.resize(rgb, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return rgb
