"""Changes to a field that should not change its score. Each draws its color and size at random.

They are written apart from those that the models are trained on.
"""

import io
from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw

from hemalum.core.arrays import RGB, Array

HEMATOXYLIN, DAB = np.array([0.65, 0.70, 0.29]), np.array([0.27, 0.57, 0.78])
VIOLET, CYAN = (0.58, 0.76, 0.30), (0.90, 0.42, 0.10)
FAST_RED, AEC = (0.21, 0.85, 0.48), (0.27, 0.68, 0.68)
# The share of red, green and blue light that each lets through.
BLUE, RED, GREEN, BLACK = (
    (0.55, 0.65, 0.95),
    (0.95, 0.45, 0.5),
    (0.35, 0.75, 0.55),
    (0.3, 0.3, 0.32),
)
CARBON, FORMALIN = (0.12, 0.11, 0.10), (0.2, 0.15, 0.1)
LAMPS = ((1, 0.96, 0.78), (1, 0.89, 0.95), (0.9, 1, 0.88), (0.86, 0.93, 1))


def scale_bar(rgb: RGB, rng: Generator) -> RGB:
    """A bar and its caption on an almost white box, over a dim field."""
    image = Image.fromarray(_bytes(rgb * rng.uniform(0.78, 0.95)))
    width, height = int(rng.integers(90, 170)), int(rng.integers(30, 50))
    x, y = rng.choice([10, image.width - width - 10]), image.height - height - 10
    draw = ImageDraw.Draw(image)
    draw.rectangle((x, y, x + width, y + height), fill=(int(rng.integers(246, 256)),) * 3)
    draw.rectangle((x + 10, y + height - 12, x + width - 10, y + height - 6), fill="black")
    draw.text((x + width // 3, y + 4), "25 um", fill="black")
    return np.asarray(image)


def frame(rgb: RGB, rng: Generator) -> RGB:
    """A dim field cut from a page, with some of the page around it."""
    widths = *rng.integers(8, 120, (2, 2)), (0, 0)
    dim = _bytes(rgb * rng.uniform(0.78, 0.95))
    return np.pad(dim, widths, constant_values=rng.integers(246, 256))


def padding(rgb: RGB, rng: Generator) -> RGB:
    """Black or white where nothing was scanned."""
    widths = (0, rng.integers(20, 400)), (rng.integers(20, 400), 0), (0, 0)
    return np.pad(rgb, widths, constant_values=rng.choice([0, 255]))


def lamp(rgb: RGB, rng: Generator) -> RGB:
    """A yellow, pink, green or blue cast."""
    return _bytes(rgb * rng.choice(LAMPS) ** rng.uniform(0.6, 1.2))


def counterstain(rgb: RGB, rng: Generator) -> RGB:
    """From violet to cyan, and more often near cyan."""
    return _dyed(rgb, _between(VIOLET, CYAN, rng.random() ** 0.4), DAB)


def chromogen(rgb: RGB, rng: Generator) -> RGB:
    """From Fast Red to AEC."""
    return _dyed(rgb, HEMATOXYLIN, _between(FAST_RED, AEC, rng.random() ** 2))


def pen(rgb: RGB, rng: Generator) -> RGB:
    """A ring of marker pen on the glass around the field, which touches its corners."""
    width = int(rng.integers(70, 180))
    margin = width + 70 + max(rgb.shape) // 12
    field = np.full(np.add(rgb.shape, (2 * margin, 2 * margin, 0)), _white(rgb))
    field[margin:-margin, margin:-margin] = rgb
    ring = Image.new("L", field.shape[1::-1])
    ImageDraw.Draw(ring).ellipse((20, 20, ring.width - 20, ring.height - 20), None, 255, width)
    ink = rng.choice([BLUE, RED, GREEN, BLACK]) ** rng.uniform(0.6, 2)
    return _under(field, ring, ink, blur=rng.uniform(2, 8))


def pigment(rgb: RGB, rng: Generator) -> RGB:
    """Clumps of black or dark brown granules."""
    grains = Image.new("L", rgb.shape[1::-1])
    draw, radius, spread = ImageDraw.Draw(grains), rng.uniform(1.5, 2.8), rng.uniform(7, 13)
    for center in rng.uniform(0, grains.size, (rgb.size // 60_000, 2)):
        for x, y in center + rng.normal(0, spread, (25, 2)):
            draw.ellipse((x - radius, y - radius, x + radius, y + radius), fill=255)
    return _under(rgb, grains, _between(CARBON, FORMALIN, rng.random() ** 2), blur=1)


def hot_pixel(rgb: RGB, rng: Generator) -> Array:
    """A 12-bit camera's 16-bit pixels, with one stuck."""
    raw = rgb.astype(np.uint16) * 16
    raw[tuple(rng.integers(rgb.shape[:2]))] = 65535
    return raw


def jpeg(rgb: RGB, rng: Generator) -> RGB:
    file = io.BytesIO()
    Image.fromarray(rgb).save(file, "JPEG", quality=int(rng.integers(72, 90)))
    return np.asarray(Image.open(file))


CHANGES: dict[str, Callable[[RGB, Generator], Array]] = {
    change.__name__.replace("_", "-"): change
    for change in (
        *(scale_bar, frame, padding, lamp, counterstain),
        *(chromogen, pen, pigment, hot_pixel, jpeg),
    )
}


def _between(first: tuple[float, ...], second: tuple[float, ...], share: float) -> Array:
    return np.array(first) + share * np.subtract(second, first)


def _white(rgb: RGB) -> Array:
    return np.percentile(rgb[::2, ::2], 99, axis=(0, 1))


def _dyed(rgb: RGB, counterstain: Array, chromogen: Array) -> RGB:
    """The same amounts of stain, in other hues."""
    white, old = _white(rgb), np.array([HEMATOXYLIN, DAB])
    density = -np.log10(np.maximum(rgb, 1) / white)
    amounts = np.maximum(density @ np.linalg.pinv(old), 0)
    return _bytes(white * 10 ** -(density + amounts @ (np.array([counterstain, chromogen]) - old)))


def _under(light: Array, drawn: Image.Image, passed: Array, blur: float) -> RGB:
    cover = cv2.GaussianBlur(np.asarray(drawn), (0, 0), blur)[..., None] / 255
    return _bytes(light * (1 - cover + cover * passed))


def _bytes(light: Array) -> RGB:
    return light.clip(0, 255).round().astype(np.uint8)
