"""A texture in any stain, under any lamp, through any camera."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from hemalum.core.arrays import RGB, Array
from training.network.crops import spread
from training.survey import textures as planes
from training.survey.chance import clouds, grain, hue
from training.survey.textures import BODY, CYTOPLASM, MEMBRANE, NUCLEI, OWN, PLANES, SECTION, STROMA

# Extreme hues, as red, green and blue density. A lab's stain lies between them.
COUNTERSTAIN = (
    np.array([[62, 72, 32], [66, 68, 24], [76, 58, 27], [92, 40, 6], [86, 44, 24], [64, 61, 45]])
    / 100
)
METHYL_GREEN = np.array([[90, 28, 36], [82, 40, 42]]) / 100
DAB = np.array([[27, 57, 78], [42, 57, 70], [16, 50, 85], [42, 50, 76], [33, 62, 70]]) / 100
RED = np.array([[21, 85, 48], [27, 68, 66], [6, 80, 58], [14, 90, 38]]) / 100
HEMATOXYLIN = np.array([[65, 70, 29], [55, 77, 32], [48, 78, 42], [45, 85, 22]]) / 100
EOSIN = (
    np.array([[21, 80, 56], [4, 95, 28], [28, 90, 30], [7, 85, 52], [20, 90, 40], [18, 78, 60]])
    / 100
)
COLLAGEN = np.array([[85, 50, 14], [76, 60, 22], [85, 30, 42], [88, 40, 25]]) / 100
SCARLET = np.array([[10, 80, 58], [25, 82, 50], [20, 75, 62]]) / 100
SCHIFF = np.array([[18, 96, 20], [30, 92, 22], [12, 95, 30]]) / 100
IRON = np.array([[55, 65, 50], [45, 72, 52]]) / 100
# These sets' pixel sizes are estimates, and too large by the size of their nuclei.
OVERSTATED = {"nuinsseg": 0.78, "brecahad": 0.9}
COARSEST_MPP = 6  # past this the training images are too small, and layout is drawn at random
_UNMIX_HE = np.linalg.pinv(np.array([[0.62, 0.72, 0.3], [0.15, 0.88, 0.45]]) / 0.8)
_UNMIX_IHC = np.linalg.pinv(np.array([[0.65, 0.7, 0.29], [0.27, 0.57, 0.78]]) / 0.75)


class Stainer:
    """Draws textures in proportion to their weights."""

    def __init__(self, textures: list[planes.Texture]) -> None:
        self._textures = textures
        weights = np.array([texture.weight for texture in textures])
        is_ihc = np.array([texture.is_ihc for texture in textures])
        # The lamp of nuinsseg is too uncertain for its colors to stand for H&E.
        true_he = np.array([texture.source != "nuinsseg" for texture in textures]) & ~is_ihc
        self._any, self._he = np.cumsum(weights * (1 + is_ihc)), np.cumsum(weights * true_he)

    def section(self, rng: Generator, kind: str, side: int, mpp: float) -> tuple[Array, Array]:
        """The density of a square of tissue in one of `KINDS`, and how it fills each pixel."""
        own_colors = kind.endswith("H&E") and rng.random() < 0.7
        odds = self._he if own_colors else self._any
        texture = self._textures[np.searchsorted(odds, rng.random() * odds[-1])]
        farther = max(1, mpp / COARSEST_MPP)
        mpp /= farther * OVERSTATED.get(texture.source, 1)
        level = int(np.clip(math.log2(mpp / planes.FINEST_MPP) + 0.25, 0, planes.LEVELS - 1))
        zoom = mpp / (planes.FINEST_MPP * 2**level)
        crop = _crop(rng, texture.levels[level], math.ceil(side * zoom * 1.15) + 2)
        if kind.endswith("H&E"):
            density = _own_he(rng, crop) if own_colors else _redrawn_he(rng, crop)
        elif kind in ("trichrome", "PAS"):
            density = (_trichrome if kind == "trichrome" else _pas)(rng, crop)
        else:
            density = _ihc(rng, crop, kind, texture.is_ihc)
        if rng.random() < 0.35:
            density += _relief(rng, crop)[..., None]
        gray = rng.uniform(-0.3, 0.25)  # cameras differ in saturation
        density = cv2.transform(density, np.eye(3) * (1 - gray) + gray / 3)
        both = np.dstack([np.maximum(density, 0), crop[..., SECTION]])
        both = _turned(rng, both, side, zoom)
        density, filled = np.ascontiguousarray(both[..., :3]), both[..., 3]
        if farther > 1:
            return _from_afar(rng, density, farther), np.ones_like(filled)
        return density, filled


def lamp(rng: Generator) -> Array:
    """The color of bare glass: a scanner's, which may be overexposed, or a microscope camera's."""
    if rng.random() < 0.55:
        level = rng.normal(242, 6) if rng.random() < 0.85 else rng.uniform(250, 268)
        return level * np.exp(rng.normal(0, 0.009, 3))
    warm, pink = rng.normal(0.03, 0.085), rng.normal(-0.01, 0.05)
    tint = np.exp(np.array([0.6 * warm, -pink, -1.4 * warm]))
    return (258 - 120 * rng.random() ** 1.7) * tint / tint.max()


def light_through(density: Array, glass: Array) -> Array:
    return cv2.transform(cv2.exp(density * np.float32(-math.log(10))), np.diag(glass))


def sensed(rng: Generator, light: Array, most_noise: float) -> Array:
    """With a lens's blur, a camera's sharpening, flare or contrast, and noise."""
    choice = rng.random()
    if choice < 0.3:
        light = cv2.GaussianBlur(light, (0, 0), spread(rng, 0.4, 1.1))
    elif choice < 0.7:
        light = light + (light - cv2.blur(light, (3, 3))) * spread(rng, 0.25, 1.6)
    if rng.random() < 0.55:
        white = light.max()
        flare = rng.triangular(-0.35, 0, 0.15)  # a camera that raises contrast cuts off the blacks
        black = (rng.uniform(0, 1, 3) * spread(rng, 3, 30)).astype(np.float32)
        light = np.maximum(light * (1 - flare) + white * flare, black)
    if rng.random() < 0.85:
        light = light + grain(rng, len(light)) * spread(rng, 0.15, most_noise)
    return light


def saved(rng: Generator, light: Array, jpeg: float) -> RGB:
    """As bytes, and with the chance `jpeg` as a JPEG file."""
    rgb = cv2.convertScaleAbs(np.maximum(light, 0))
    if rng.random() < jpeg:
        quality = cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(65, 98))
        rgb = cv2.imdecode(cv2.imencode(".jpg", rgb, quality)[1], cv2.IMREAD_COLOR)
    return rgb


def _crop(rng: Generator, level: Array, side: int) -> Array:
    side = min(side, *level.shape[:2])
    y, x = (rng.integers(length - side + 1) for length in level.shape[:2])
    return level[y : y + side, x : x + side] * np.float32(1 / planes.UNIT)


def _turned(rng: Generator, image: Array, side: int, zoom: float) -> Array:
    """Turned and scaled to `side` pixels; a texture that is too small is mirrored."""
    angle = rng.uniform(0, 2 * math.pi)
    cos, sin = zoom * math.cos(angle), zoom * math.sin(angle)
    turn = np.array([[cos, -sin], [sin, cos]])
    matrix = np.column_stack([turn, len(image) / 2 - turn @ (side / 2, side / 2)])
    y, x = np.ogrid[:side, :side]
    places = [(a * x + c).astype(np.float32) + (b * y).astype(np.float32) for a, b, c in matrix]
    if len(image) < 0.8 * side * zoom:  # bent, or the repeats would give tissue and scale away
        width = len(image) / zoom
        places = [place + clouds(rng, side, width) * (len(image) / 12) for place in places]
    return cv2.remap(image, *places, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT_101)


def _relief(rng: Generator, crop: Array) -> Array:
    """Fibers and cell borders bend light, and show as fine gray lines where the stain is pale."""
    gray = _amount(crop, (OWN, 1))
    fine = gray - cv2.blur(gray, (3, 3))
    return (fine / (fine.std() + 1e-3) + rng.random() * crop[..., SECTION]) * spread(
        rng, 0.003, 0.03
    )


def _from_afar(rng: Generator, density: Array, farther: float) -> Array:
    """Cells average out, and what is left is patches of the tissue's own colors."""
    side, mean = len(density), density.mean(axis=(0, 1))
    seen = mean + (density - mean) * np.float32(1 / farther)
    for _ in range(2):
        own = density[tuple(rng.integers(side, size=2))] - mean
        patches = clouds(rng, side, spread(rng, 2, 30)) * spread(rng, 0.15, 0.8)
        seen += patches[..., None] * own
    return np.maximum(seen, 0)


def _amount(crop: Array, *parts: tuple[int | slice, float | Array]) -> Array:
    weights = np.zeros(PLANES, np.float32)
    for plane, weight in parts:
        weights[plane] += weight
    return np.maximum(crop.reshape(-1, PLANES) @ weights, 0).reshape(crop.shape[:2])


def _mixed(*stains: tuple[Array, Array]) -> Array:
    amounts, hues = zip(*stains, strict=True)
    return cv2.transform(cv2.merge(amounts), np.column_stack(hues))


def _patchy(rng: Generator, crop: Array) -> Array:
    field = clouds(rng, len(crop), spread(rng, 10, 60)) * spread(rng, 0.3, 2.5)
    return np.clip(field + rng.uniform(-0.5, 1.3), 0, 1.2)


def _own_he(rng: Generator, crop: Array) -> Array:
    """The texture's own colors, a little changed, or its two stains in new hues and amounts."""
    own, strength = np.ascontiguousarray(crop[..., OWN]), spread(rng, 0.35, 1.7)
    if rng.random() < 0.6:
        return cv2.transform(own, strength * (np.eye(3) + rng.normal(0, 0.045, (3, 3))))
    blue, pink = (_amount(crop, (OWN, column)) for column in _UNMIX_HE.T)
    pink = pink * spread(rng, 0.7, 1.8) + _amount(crop, (BODY, rng.uniform(0.05, 0.5)))
    return _mixed((blue, hue(rng, HEMATOXYLIN) * strength), (pink, hue(rng, EOSIN) * strength))


def _redrawn_he(rng: Generator, crop: Array) -> Array:
    blue = _amount(crop, (NUCLEI, 1), (CYTOPLASM, rng.uniform(0, 0.9)), (STROMA, 0.08))
    cells = _amount(crop, (NUCLEI, rng.uniform(0.1, 0.6)), (CYTOPLASM, 1))
    fibers = _amount(crop, (STROMA, spread(rng, 0.7, 1.8)), (SECTION, rng.uniform(0, 0.2)))
    eosin, strength = hue(rng, EOSIN), spread(rng, 0.15, 1.3)
    return _mixed(
        (blue, hue(rng, HEMATOXYLIN) * spread(rng, 0.25, 1.3)),
        (cells, eosin * strength),
        (fibers, (eosin + hue(rng, EOSIN)) * strength / 2),
    )


def _ihc(rng: Generator, crop: Array, kind: str, is_ihc: bool) -> Array:
    counterstain = hue(rng, METHYL_GREEN if rng.random() < 0.03 else COUNTERSTAIN)
    chromogen = hue(rng, RED if kind == "red chromogen" else DAB)
    if is_ihc and kind != "hematoxylin" and rng.random() < 0.6:
        change = np.array([counterstain * spread(rng, 0.6, 1.6), chromogen])
        change -= np.linalg.pinv(_UNMIX_IHC)
        change *= kind == "red chromogen" or rng.random() < 0.6
        own = np.ascontiguousarray(crop[..., OWN])
        amounts = np.maximum(own @ _UNMIX_IHC.astype(np.float32), 0)
        return (own + amounts @ change.astype(np.float32)) * spread(rng, 0.4, 1.5)
    strength, body = spread(rng, 0.05, 0.9), spread(rng, 0.06, 1.1)
    blue = _amount(
        crop,
        (NUCLEI, 1),
        (CYTOPLASM, body),
        (STROMA, body * spread(rng, 0.4, 1.1)),
        (SECTION, body * rng.uniform(-0.25, 0.2)),
    )
    if kind == "hematoxylin":
        return _mixed((blue, counterstain * strength), (blue, np.zeros(3)))
    lots = [(0.5, 0, 0), (1, 0, 0), (0, 1, 0), (0.4, 1, 0), (1, 0.2, 0), (0, 0, 1), (1, 1, 0.8)]
    positive = np.array(lots[rng.integers(len(lots))]) * spread(rng, 0.3, 4.5)
    haze = strength * spread(rng, 0.02, 0.5) * (rng.random() < 0.6)
    if kind == "red chromogen":  # with a pink ground it would be H&E to anyone
        haze = min(haze, 0.7 * strength * body)
    place = rng.random()
    if place < (0.85 if kind == "red chromogen" else 0.62):
        brown = _amount(crop, (NUCLEI, positive), (BODY, min(haze, 0.12)))
        if kind != "red chromogen" and rng.random() < 0.4:  # strong DAB seeps out of the nuclei
            brown += cv2.GaussianBlur(brown, (0, 0), spread(rng, 0.7, 2.5)) * rng.uniform(0.1, 0.6)
            brown += _amount(crop, (BODY, spread(rng, 0.02, 0.2)))
    else:
        outside = (CYTOPLASM, MEMBRANE, MEMBRANE if kind == "red chromogen" else slice(6, 9))
        brown = _amount(crop, (outside[rng.integers(3)], spread(rng, 0.12, 2)))
        brown *= _patchy(rng, crop)
    # DAB scatters light, so it turns from brown to black as it thickens.
    soot = np.maximum(brown - 0.5, 0) * rng.uniform(0, 0.7)
    return _mixed(
        (blue, counterstain * strength), (brown, chromogen), (soot, hue(rng, COUNTERSTAIN))
    )


def _trichrome(rng: Generator, crop: Array) -> Array:
    share = np.clip(_patchy(rng, crop), 0.1, 1)
    collagen = _amount(crop, (STROMA, 1), (CYTOPLASM, rng.uniform(0.1, 0.8))) * share
    muscle = _amount(crop, (NUCLEI, rng.uniform(0.2, 0.8)), (BODY, 1)) - collagen * rng.uniform(
        0.8, 1
    )
    return _mixed(
        (_amount(crop, (NUCLEI, 1)), hue(rng, IRON) * spread(rng, 0.15, 0.7)),
        (muscle, hue(rng, SCARLET) * spread(rng, 0.35, 1.3)),
        (collagen, hue(rng, COLLAGEN) * spread(rng, 0.6, 1.8)),
    )


def _pas(rng: Generator, crop: Array) -> Array:
    """Magenta membranes and droplets, on a ground that is nearly unstained."""
    body = _amount(crop, (BODY, 1))
    droplets = np.maximum(body - np.percentile(body, rng.uniform(55, 92)), 0) * 4
    magenta = droplets * _patchy(rng, crop) + _amount(crop, (MEMBRANE, rng.uniform(0, 0.8)))
    blue = _amount(crop, (NUCLEI, 1), (BODY, rng.uniform(0.1, 0.35)))
    return _mixed(
        (blue, hue(rng, COUNTERSTAIN[:3]) * spread(rng, 0.25, 0.8)),
        (magenta + body * rng.uniform(0.1, 0.4), hue(rng, SCHIFF) * spread(rng, 0.4, 1.1)),
    )
