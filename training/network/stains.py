"""Other labs' stains, as optical density: real stains varied, and H&E restained as IHC."""

import cv2
import numpy as np
from numpy.random import Generator

from hemalum.core.arrays import RGB, Array, Color
from hemalum.stains.density import optical_density
from training.network.compartments import cytoplasm, lymphocytes, membranes
from training.network.crops import Crop, each_nucleus, noise, spread

GRAY = np.full((1, 3), 1 / 3, np.float32)
# Extreme hues (red, green and blue density); a lab's stain lies between them.
COUNTERSTAIN = np.array([[1.6, 1.0, 0.4], [1.35, 1.3, 0.35], [1.15, 1.1, 0.75]])
# cyan, methyl green, violet and blue
ODD_COUNTERSTAIN = np.array(
    [[2.35, 0.65, 0], [1.9, 0.5, 0.6], [0.75, 1.7, 0.55], [1.4, 1.55, 0.05]]
)
HEMATOXYLIN = np.array([[1.3, 1.25, 0.45], [1.0, 1.4, 0.6], [0.7, 1.45, 0.85]])
EOSIN = np.array([[0.2, 1.8, 1.0], [0.55, 1.9, 0.55]])
DAB = np.array([[0.42, 0.98, 1.6], [0.72, 1.0, 1.28]])
RED = np.array([[0.3, 1.3, 1.4], [0.2, 2.1, 0.7], [0.7, 1.5, 0.8]])  # AEC, magenta, Fast Red
REAL_IHC = np.array([[1.3, 1.1, 0.6], [0.65, 1.0, 1.35]])  # the two stains of EndoNuke
UNMIX = np.linalg.pinv(REAL_IHC).T


def hue(rng: Generator, extremes: Array) -> Array:
    """A stain's color, with a mean density of about 1."""
    shares = rng.dirichlet(np.full(len(extremes), 1.4 / len(extremes)))
    return shares @ extremes * (1 + 0.06 * rng.standard_normal(3))


def mix(amounts: list[Array], hues: list[Array]) -> Array:
    """The density of several stains laid over one another."""
    return cv2.transform(cv2.merge(amounts), np.column_stack(hues))


def counterstain_hue(rng: Generator) -> Array:
    return hue(rng, COUNTERSTAIN if rng.random() < 0.75 else ODD_COUNTERSTAIN)


def chromogen_hue(rng: Generator) -> Array:
    return hue(rng, DAB if rng.random() < 0.87 else RED)


def faded(rng: Generator, crop: Crop) -> Crop:
    """Sink some nuclei into their surroundings, as when the section only grazes them."""
    side = len(crop.rim)
    near = np.clip(crop.rim / 1.5 + 1.2, 0, 1)
    stains = np.dstack([crop.density, crop.hematoxylin])
    around = (1.001 - near)[..., None]
    behind = cv2.blur(stains * around, (21, 21)) / cv2.blur(around, (21, 21))[..., None]
    fade = (rng.random(256) < rng.uniform(0.2, 0.7)) * rng.uniform(0.2, 0.7, 256)
    fade = cv2.GaussianBlur(each_nucleus(crop, fade), (0, 0), 0.7) * near
    behind *= (1 + rng.uniform(0, 0.25) * noise(rng, side, 0.7))[..., None]
    stains += (behind - stains) * fade[..., None]
    return crop._replace(
        density=cv2.cvtColor(stains, cv2.COLOR_RGBA2RGB), hematoxylin=stains[..., 3]
    )


def hematoxylin_eosin(rng: Generator, crop: Crop) -> Array:
    """The crop's own colors through a random matrix, or its two stains in new hues."""
    strength = spread(rng, 0.2, 1.15)
    lift = rng.uniform(0, 1) ** 0.5
    kind = rng.random()
    if kind < 0.35:  # about as it was scanned, or in a thicker section
        strength, lift = min(crop.strength * spread(rng, 0.7, 1.6), 1.1), rng.uniform(-0.2, 0.4)
    if kind < 0.7:
        floor = crop.floor * lift
        matrix = np.eye(3) * np.exp(0.12 * rng.standard_normal(3)) + rng.normal(0, 0.07, (3, 3))
        grayness = rng.uniform(-0.3, 0.35)
        matrix = matrix @ (np.eye(3) * (1 - grayness) + grayness / 3)
        matrix *= strength / max(1 - floor[:3].mean(), 0.3)
        return cv2.transform(crop.density, np.column_stack([matrix, -matrix @ floor[:3]]))
    gray, nuclear = _planes(crop, lift)
    eosin = np.maximum(gray - rng.uniform(0.3, 0.9) * nuclear, 0) * spread(rng, 0.3, 1.5)
    eosin *= 1 - crop.inside * rng.uniform(0, 0.7)
    eosin += (1 - crop.inside) * np.minimum(gray * 4, 1) * rng.uniform(0, 0.5) * rng.integers(2)
    nuclear = _chromatin(rng, crop, nuclear ** rng.uniform(1, 1.6))
    return mix([nuclear, eosin], [hue(rng, HEMATOXYLIN) * strength, hue(rng, EOSIN) * strength])


def redyed(rng: Generator, crop: Crop) -> Array:
    """Real IHC, with each of its two stains in a new strength and hue."""
    density = crop.density * crop.strength
    counter, dab = cv2.split(np.maximum(cv2.transform(density, UNMIX), 0))
    rest = density - mix([counter, dab], list(REAL_IHC))
    # Where DAB is thick, what looks like counterstain is its blackness.
    soot = counter * np.clip(dab * 2 - 0.4, 0, 1)
    counter_gain, dab_gain = spread(rng, 0.4, 1.8), spread(rng, 0.3, 1.3)
    hues = [counterstain_hue(rng) * counter_gain, chromogen_hue(rng) * dab_gain]
    hues.append(REAL_IHC[0] * dab_gain * rng.uniform(0.3, 1))
    return mix([counter - soot, dab, soot], hues) + rest * min(counter_gain, dab_gain)


def recolored(rng: Generator, rgb: RGB, glass: Color) -> RGB:
    """A finished picture of IHC with its hues moved, so that even black positives are tinted."""
    old = np.array([hue(rng, COUNTERSTAIN[1:]), hue(rng, DAB[:1])])
    new, kind = old.copy(), rng.random()
    if kind < 0.65:
        new[0] = hue(rng, ODD_COUNTERSTAIN[[0, 0, 2, 3]]) * rng.uniform(0.8, 1.05)
    if kind > 0.45:
        new[1] = hue(rng, RED) * rng.uniform(0.85, 1.1)
    density = optical_density(rgb, glass)
    amounts = np.maximum(cv2.transform(density, np.linalg.pinv(old).T), 0)
    passed = cv2.exp(cv2.transform(amounts, (old - new).T * np.log(10)))
    return np.minimum(rgb * passed + 0.5, 255).astype(np.uint8)


def hematoxylin_dab(rng: Generator, crop: Crop) -> Array:
    """The crop's texture as a counterstain, and a chromogen in some of its cells."""
    side = len(crop.rim)
    gray, nuclear = _planes(crop, rng.random() ** 0.5)
    share = rng.random()
    texture = nuclear * share + gray * (1 - share)
    counter = _chromatin(rng, crop, np.minimum(texture, 2) ** rng.uniform(0.8, 1.8))
    strength = spread(rng, 0.028, 0.75)
    if rng.random() < 0.68:
        dab = _nuclear_dab(rng, crop, texture, gray)
        if rng.random() < 0.45:  # The chromogen keeps the counterstain out.
            counter *= 1 - np.clip(dab * 15, 0, 1) * crop.inside * min(rng.uniform(0.5, 1.5), 1)
        dab += _haze(rng, crop, gray, strength)
    else:
        strength = max(strength, spread(rng, 0.05, 0.3))
        pattern = (membranes, membranes, cytoplasm, lymphocytes, lymphocytes)[rng.integers(5)]
        dab = pattern(rng, crop, gray) + _haze(rng, crop, gray, strength)
    if rng.random() < 0.2:  # specks of precipitate and debris
        specks = noise(rng, side, spread(rng, 0.7, 1.8)) + 0.6 * noise(rng, side, 8)
        dab += np.clip(specks - rng.uniform(2.3, 3.2), 0, 0.7) * spread(rng, 0.4, 2.5)
    # DAB scatters light, so it turns from brown to black as it thickens.
    soot = np.maximum(dab - 0.6, 0) * rng.uniform(0, 0.6)
    hues = [counterstain_hue(rng) * strength, chromogen_hue(rng), np.array([1.0, 0.6, 0.1])]
    return mix([counter, dab, soot], hues)


def _nuclear_dab(rng: Generator, crop: Crop, texture: Array, gray: Array) -> Array:
    """Even, granular, nucleolar or black positives, in a random share of the nuclei."""
    side = len(gray)
    positive = rng.random(256) < rng.choice([0, 0.1, 0.3, 0.5, 0.7, 1, 1])
    level = spread(rng, 0.17, 2.2) * np.exp(rng.normal(0, rng.uniform(0.3, 0.9), 256))
    edge = crop.rim + rng.uniform(0, 0.6) * noise(rng, side, 1.5) + rng.uniform(-0.5, 0.3)
    body = np.clip(edge / spread(rng, 0.8, 2.5) + 0.5, 0, 1)
    roughness = rng.uniform(0.1, 0.7, 256) * min(rng.uniform(0, 3), 1)
    grains = noise(rng, side, spread(rng, 0.6, 1.6)) * each_nucleus(crop, roughness)
    dab = cv2.exp(grains) * np.clip(texture, 0.2, 1.8) ** rng.uniform(0.3, 1.5)
    nucleoli = np.clip(noise(rng, side, 1.4) - 0.7, 0, 1) * np.clip(crop.rim - 0.5, 0, 1)
    spotted = each_nucleus(crop, (rng.random(256) < 0.3) * rng.uniform(0.4, 0.9, 256))
    dab = dab * (1 - spotted) + 3 * nucleoli * spotted
    dab *= body * cv2.GaussianBlur(each_nucleus(crop, level * positive), (0, 0), 0.6)
    if rng.random() < 0.6:
        halo = cv2.GaussianBlur(np.minimum(dab, 1.5), (0, 0), spread(rng, 1, 4))
        dab += halo * rng.uniform(0.05, 0.35) * np.minimum(gray + 0.3, 1)
    return dab


def _planes(crop: Crop, lift: float) -> tuple[Array, Array]:
    """Total density and hematoxylin, with `lift` of their palest values taken away."""
    gray = cv2.transform(crop.density, GRAY)
    low, nuclear_low = (min(float(f) * lift, 0.7) for f in (crop.floor[:3].mean(), crop.floor[3]))
    return (
        np.maximum(gray - low, 0) / (1 - low),
        np.maximum(crop.hematoxylin - nuclear_low, 0) / (1 - nuclear_low),
    )


def _chromatin(rng: Generator, crop: Crop, stain: Array) -> Array:
    """Vary the nuclei one by one: paler, darker, grainy, or vesicular with a rim and nucleoli."""
    side = len(stain)
    gain = each_nucleus(crop, np.exp(rng.normal(rng.uniform(-0.03, 0.22), 0.17, 256))) - 1
    gain += noise(rng, side, spread(rng, 0.5, 1.2)) * rng.uniform(0, 0.22)
    if rng.random() < 0.4:
        hollow = each_nucleus(crop, (rng.random(256) < rng.random()) * rng.uniform(0.2, 0.85, 256))
        rim = crop.rim + 0.3 * noise(rng, side, 2)
        center = np.clip(rim - rng.uniform(0.8, 1.6), 0, 1)
        nucleoli = np.clip((noise(rng, side, 1.4) + 2 * crop.depth - 2.2) * 2, 0, 1)
        gain += hollow * (0.4 + center * (2.5 * nucleoli - 1.4))
    return stain * np.maximum(1 + gain * crop.inside, 0.1)


def _haze(rng: Generator, crop: Crop, gray: Array, counterstain: float) -> Array:
    """Faint brown that follows the tissue, in about half of the crops."""
    if rng.random() < 0.5:
        return np.zeros_like(gray)
    outside = 1 - crop.inside * rng.uniform(0.6, 1)
    patchy = np.clip(noise(rng, len(gray), 11) * 0.6 + rng.uniform(0, 1), 0, 1.5)
    return gray * patchy * (1 + outside) * (counterstain * spread(rng, 0.05, 0.6))
