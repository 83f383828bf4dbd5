"""The scale bar in the corner of every picture."""

import math
from dataclasses import replace
from functools import lru_cache

import cv2
import numpy as np

from hemalum.core.arrays import RGB
from hemalum.pipeline.job import Picture

LONGEST = 0.2  # of the picture's width
_FONT, _PAD, _THICK = cv2.FONT_HERSHEY_SIMPLEX, 4, 3


def with_scale_bar(picture: Picture, mpp: float | None, *, estimated: bool = False) -> Picture:
    """A copy with a bar of a round length: in µm, or without the slide's `mpp` in its pixels."""
    height, width = picture.rgb.shape[:2]
    pixel = picture.downsample * (mpp or 1)
    length = round_length(LONGEST * width * pixel)
    number, unit = (length / 1000, "mm") if mpp and length >= 1000 else (length, "µm")
    text = f"{'about ' * estimated}{number:g} {unit if mpp else 'px'}"
    bar = _bar(round(length / pixel), text, max(0.4, round(width / 1500, 1)))
    if 2 * bar.shape[0] > height or bar.shape[1] > width:  # it would hide the whole picture
        return picture
    rgb = picture.rgb.copy()
    rgb[-bar.shape[0] :, : bar.shape[1]] = bar
    return replace(picture, rgb=rgb)


def round_length(most: float) -> float:
    """The longest of 1, 2, 5, 10, 20 and so on that is at most `most`."""
    power = 10 ** math.floor(math.log10(most))
    return max(factor * power for factor in (1, 2, 5) if factor * power <= most)


@lru_cache(64)
def _bar(length: int, text: str, size: float) -> RGB:
    """A white label with the text above the bar."""
    plain = text.replace("µ", "u")  # OpenCV's font has no µ, so a u gets its tail below
    (width, height), _ = cv2.getTextSize(plain, _FONT, size, 1)
    label = np.full((height + 3 * _PAD + _THICK, max(length, width) + 2 * _PAD, 3), 255, np.uint8)
    base = _PAD + height - 1
    cv2.putText(label, plain, (_PAD, base), _FONT, size, (0, 0, 0), 1, cv2.LINE_AA)
    if "µ" in text:
        x = _PAD + cv2.getTextSize(text.partition("µ")[0], _FONT, size, 1)[0][0]
        label[base - 3 : base + _PAD - 1, x] = 0
    label[-_PAD - _THICK + 1 : -_PAD + 1, _PAD : _PAD + length] = 0
    return label
