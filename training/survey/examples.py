"""One random example for each of the three networks, with its truth."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from hemalum.core.arrays import RGB, Array
from hemalum.models.survey.inputs import SQUARE, palette, scale_input
from hemalum.stains.staining import KINDS
from hemalum.tissue.cover import GLASS, INK, OVERLAY, TISSUE
from training.network.crops import spread
from training.survey import artifacts
from training.survey.chance import across_arc, clouds, grain, hue
from training.survey.staining import Stainer, lamp, light_through, saved, sensed

SIDE = 128
FAINTEST = 0.06  # density; calling anything paler tissue would teach that noise is
# How often each of KINDS is drawn: the rare ones should be named only on good evidence.
ODDS = np.array([0.37, 0.3, 0.095, 0.07, 0.045, 0.03, 0.04, 0.05])
# Densities: of crowded nuclei, keratin and melanin; of soot, melanin, blood, green and blue ink.
DENSE = np.array([[0.7, 1, 0.55], [0.6, 1, 0.7], [0.8, 1, 0.45], [0.35, 1, 0.5], [0.65, 0.9, 1]])
STRAYS = np.array([[1, 1, 1], [0.55, 0.8, 1], [0.1, 0.9, 1], [1, 0.3, 0.45], [1, 0.6, 0.1]])


def overview(rng: Generator, stainer: Stainer) -> tuple[RGB, Array]:
    """A square of an overview, and for each pixel a bit for each answer that would be right."""
    mpp = spread(rng, 1.3, 5.6) if rng.random() < 0.72 else spread(rng, 0.6, 50)
    kind, glass, section = _kind(rng), lamp(rng), _outline(rng)
    density, filled = stainer.section(rng, kind, SIDE, mpp)
    if mpp < 4.5 and rng.random() < 0.04:  # loose cells, as in a smear
        gray = _sum(density)
        kept = (gray > np.percentile(gray, 85)) & (clouds(rng, SIDE, 8) > rng.uniform(0, 1.8))
        section, filled = cv2.blur(kept.astype(np.float32), (2, 2)), np.ones_like(filled)
        density *= max(1, 0.4 / (gray.max() + 1e-3))
    else:
        density = _varied(rng, density, section, mpp)
    cover = np.full((SIDE, SIDE), bits(GLASS, TISSUE), np.uint8)
    cover[section * filled > 0.6], cover[section < 0.4] = bits(TISSUE), bits(GLASS)
    cover[(filled < 0.2) & (_sum(density) < 0.08)] = bits(GLASS)
    is_set = rng.random() < 0.08
    if is_set:  # a field set on a ground of its own white, which pen may cross
        beyond = artifacts.surround(rng, SIDE, glass)[0]
        cover[beyond > 0.5] = bits(OVERLAY) if section.min() > 0.5 else bits(GLASS, OVERLAY)
        section = section * (1 - beyond)
    faintest_pen = float(np.clip(0.8 * density.mean() * section.max(), 0.16, 1))
    density *= section[..., None]

    foreign = []
    for _ in range(rng.poisson(0.6 if is_set else 0.25)):
        foreign.append(artifacts.pen(rng, SIDE, mpp, faintest_pen))
    if rng.random() < 0.1 and kind == "H&E":
        foreign.append(artifacts.dye(rng, SIDE, section))
    if rng.random() < 0.28:
        # On IHC a small black speck may be a nucleus, so there they lie only beside the tissue.
        amount, dirt = artifacts.dirt(rng, SIDE, 1.5)
        if kind != "H&E" or rng.random() < 0.5:
            amount, dirt = amount * (1 - section), dirt * (1 - section)[..., None]
        foreign.append((amount, dirt))
    if rng.random() < 0.03 and mpp > 1.5:
        foreign.append(artifacts.dirt(rng, SIDE, max(8, 70 / mpp)))
    for amount, added in foreign:
        # What hardly shows against the tissue under it may pass for either.
        shows = _sum(added) > 0.4 * _sum(density)
        cover[amount > 0.1] |= bits(INK)
        cover[(amount > 0.35) & shows] = bits(INK)
        density += added
    light = sensed(rng, light_through(density + _shade(rng), glass), 2.5)
    is_black = cv2.blur(_sum(light), (11, 11)) < 75  # nothing can be made out there
    cover[is_black] |= bits(INK, OVERLAY)
    if rng.random() < 0.26:
        amount, color = artifacts.surround(rng, SIDE, glass)
        color = color.astype(np.float32) + grain(rng, SIDE) * rng.choice([0, 0, 0, 0.4])
        light += amount[..., None] * (color - light)
        # Padding in the very color of the glass beside it cannot be seen, and does no harm.
        unseen = abs(color[0, 0] - glass.clip(0, 255)).max() < 5
        cover[amount > 0.5] = bits(GLASS, OVERLAY) if unseen else bits(OVERLAY)
        if color.min() > 100:  # nor can a pale one be told from glass far from its edge
            cover[cv2.erode(amount, np.ones((49, 49))) > 0.5] |= bits(GLASS)
    if rng.random() < 0.25:
        spoiled, amount, color = artifacts.legend(rng, SIDE)
        light += amount[..., None] * (color - light)
        cover[spoiled > 0.45] = bits(OVERLAY)
    return _swapped(saved(rng, light, jpeg=0.15), kind), cover


def bits(*answers: int) -> int:
    return sum(1 << answer for answer in answers)


def colors(rng: Generator, stainer: Stainer) -> tuple[Array, int, Array]:
    """A section's `palette`, its kind, and the logarithm of its glass over the palette's white."""
    side, kind, glass, mpp = 40, _kind(rng), lamp(rng), spread(rng, 1.3, 8)
    density, filled = stainer.section(rng, kind, side, mpp)
    if rng.random() < 0.3:  # a field's uneven light
        density += clouds(rng, side, 50)[..., None] * spread(rng, 0.003, 0.02)
    for _ in range(rng.poisson(0.45)):  # blood, pigment, or ink that was missed
        color = hue(rng, STRAYS[[rng.integers(len(STRAYS))]]) * spread(rng, 0.15, 1)
        where = np.clip(2 * (clouds(rng, side, 3) - rng.uniform(1.3, 2.2)), 0, 1)
        density += where[..., None] * color.astype(np.float32)
    light = light_through(density, glass)
    if rng.random() < 0.15:
        light, filled = (
            cv2.resize(a, None, None, 0.5, 0.5, cv2.INTER_AREA) for a in (light, filled)
        )
    rgb = _swapped(saved(rng, sensed(rng, light, 2), jpeg=0.15), kind)
    glass = _swapped(glass.clip(1, 255), kind)
    seen = glass * np.exp(rng.normal(0, 0.006, 3) - 0.04 * rng.random() ** 4)
    features, white = palette(
        rgb[filled >= min(0.5, filled.max())], seen if rng.random() < 0.4 else None
    )
    return features, list(KINDS).index(kind), np.log(glass / white.clip(1)).astype(np.float32)


def square(rng: Generator, stainer: Stainer) -> tuple[Array, float]:
    """What the scale network sees of a square of tissue, and the logarithm of its pixel size."""
    mpp = spread(rng, 0.35, 2) if rng.random() < 0.72 else spread(rng, 0.1, 16)
    kind, glass = _kind(rng), lamp(rng)
    density, _ = stainer.section(rng, kind, SQUARE, mpp)
    if rng.random() < 0.03:  # no tissue's texture, and so no telling
        mpp = spread(rng, 0.05, 15)
        density = (
            density.mean(axis=(0, 1))
            * np.exp(0.1 * clouds(rng, SQUARE, spread(rng, 1, 60)))[..., None]
        )
    if rng.random() < 0.2:
        density *= np.clip(4 * clouds(rng, SQUARE, 40) + 4, 0, 1)[..., None]
    light = light_through(density, glass)
    if rng.random() < 0.15:  # out of focus, which must not pass for a finer pixel
        light = cv2.GaussianBlur(light, (0, 0), min(3, spread(rng, 0.4, 1.3) / mpp))
    rgb = saved(rng, sensed(rng, light, 3), jpeg=0.2)
    return scale_input(rgb[None], tuple(glass.clip(1, 255)))[0], math.log(mpp)


def _kind(rng: Generator) -> str:
    return list(KINDS)[rng.choice(len(KINDS), p=ODDS)]


def _swapped(colors: Array, kind: str) -> Array:
    return np.ascontiguousarray(colors[..., ::-1]) if kind.startswith("swapped") else colors


def _sum(density: Array) -> Array:
    return cv2.transform(density, np.ones((1, 3)))


def _outline(rng: Generator) -> Array:
    """How much of each pixel the section covers: all, none, a core, a strip, or ragged pieces."""
    choice = rng.random()
    if choice < 0.4:
        return np.full((SIDE, SIDE), choice < 0.3, np.float32)
    width = spread(rng, 14, 120)
    depth = (clouds(rng, SIDE, width) + rng.uniform(-1.2, 0.9)) * width / 2
    if choice < 0.52:
        y, x = (axis - rng.uniform(0, SIDE) for axis in np.ogrid[:SIDE, :SIDE])
        depth = (spread(rng, 5, 80) - np.hypot(x * spread(rng, 1, 2), y)).astype(np.float32)
    elif choice < 0.68:
        width = spread(rng, 4, 60)
        depth = width / 2 - abs(across_arc(rng, SIDE, width)) + clouds(rng, SIDE, 25) * width / 8
    depth += clouds(rng, SIDE, spread(rng, 2, 9)) * spread(rng, 0.3, 2.5)
    return np.clip(depth / spread(rng, 0.8, 2) + 0.5, 0, 1)


def _varied(rng: Generator, density: Array, section: Array, mpp: float) -> Array:
    """With what the small training images lack: the layout of a whole section."""
    if rng.random() < 0.5:
        density *= np.exp(rng.uniform(0, 0.4) * clouds(rng, SIDE, spread(rng, 8, 50)))[..., None]
    if rng.random() < 0.1:
        density *= spread(rng, 0.25, 0.7)  # faded
    density *= max(1, FAINTEST / (np.percentile(density[::3, ::3], 97) + 1e-3))
    if rng.random() < 0.45:
        density = _denser_in_places(rng, density, section)
    if rng.random() < 0.1:
        density = _smoothed_in_places(rng, density)
    if rng.random() < 0.1 and 1.2 < mpp < 12:
        density *= _fat(rng, mpp)[..., None]
    return density


def _denser_in_places(rng: Generator, density: Array, section: Array) -> Array:
    """Epidermis, a follicle, a clot or a sheet of positive cells: no pale gaps, and yet no pen."""
    width, shape = spread(rng, 10, 90), rng.random()
    field = clouds(rng, SIDE, width)
    if shape < 0.3 and section.min() < 0.5:
        inward = cv2.distanceTransform((section > 0.5).view(np.uint8), cv2.DIST_L2, 3)
        depth = spread(rng, 4, 30) * (1 + 0.4 * field) - inward.clip(0, SIDE)
    elif shape < 0.7:
        depth = (field - rng.uniform(-0.8, 1)) * width / 2
    else:
        depth = (rng.uniform(0.2, 0.6) - abs(field)) * width / 2
    ragged = clouds(rng, SIDE, spread(rng, 2, 8)) * spread(rng, 0.5, 3)
    where = np.clip((depth + ragged) / spread(rng, 1, 8), 0, 1)[..., None]
    drawn = density[tuple(rng.integers(SIDE, size=(2, rng.choice([2, 8, 40]))))]
    own = drawn[drawn.sum(axis=1).argmax()]
    if rng.random() < 0.4:  # the deep purples and browns that no pen has
        own = hue(rng, DENSE).astype(np.float32) * spread(rng, 0.2, 0.6)
    floor = own * min(spread(rng, 0.5, 3), 0.85 / (own.max() + 1e-3))
    return density + where * (floor + density * rng.uniform(-0.6, 0.4))


def _smoothed_in_places(rng: Generator, density: Array) -> Array:
    """Colloid, hyaline, a fold or a patch out of focus: even in color, and tissue all the same."""
    where = np.clip(4 * (clouds(rng, SIDE, spread(rng, 12, 50)) - rng.uniform(0, 1)), 0, 1)
    even = cv2.blur(density, (int(spread(rng, 3, 25)),) * 2) * rng.uniform(0.5, 1.2)
    return density + where[..., None] * (even - density)


def _fat(rng: Generator, mpp: float) -> Array:
    """What is left of the stain where fat has taken the tissue's place: thin walls."""
    fine = 2 * SIDE
    cell = max(5, 2 * rng.uniform(45, 110) / mpp)
    seeds = np.ones((fine, fine), np.uint8)
    steps = np.arange(0, fine + cell, cell)
    points = np.stack(np.meshgrid(steps, steps)) + rng.normal(
        0, cell / 4, (2, len(steps), len(steps))
    )
    seeds[tuple(points.astype(int).clip(0, fine - 1))] = 0
    nearest = cv2.distanceTransformWithLabels(seeds, cv2.DIST_L2, 5)[1].astype(np.float32)
    walls = cv2.morphologyEx(nearest, cv2.MORPH_GRADIENT, np.ones((2, 2))) > 0
    thin = cv2.resize(walls.astype(np.float32), (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    solid = np.clip(4 * (clouds(rng, SIDE, 50) - rng.uniform(0, 1.5)), 0, 1)
    return np.maximum(solid, thin * min(1.2, spread(rng, 2, 6) / mpp))


def _shade(rng: Generator) -> Array:
    """Uneven light, the shadows of dust on the optics, and a scanner's stripes: all bare glass."""
    shade = np.zeros((SIDE, SIDE), np.float32)
    if rng.random() < 0.5:
        shade += clouds(rng, SIDE, spread(rng, 50, 200)) * spread(rng, 0.002, 0.03)
    if rng.random() < 0.2:
        smudges = clouds(rng, SIDE, spread(rng, 8, 30)) - rng.uniform(0.5, 1.5)
        shade += np.maximum(smudges, 0) ** 2 * spread(rng, 0.004, 0.04)
    if rng.random() < 0.2:
        shade += np.arange(SIDE) / spread(rng, 8, 90) % 1 * spread(rng, 0.001, 0.008)
    if rng.random() < 0.4:  # dust too fine to make out
        motes = np.maximum(clouds(rng, SIDE, spread(rng, 1, 3.5)) - rng.uniform(1.5, 3), 0)
        shade += motes * spread(rng, 0.01, 0.15)
    tinted = shade[..., None] * rng.normal(1, 0.12, 3).astype(np.float32)
    if rng.random() < 0.5:  # the blotches of compression
        blotches = np.dstack([clouds(rng, SIDE, spread(rng, 1.5, 12)) for _ in range(3)])
        tinted += blotches * spread(rng, 0.0003, 0.004)
    return tinted
