"""The `classes` normalization: Zarella's class shifts, with no clicks and no false edges.

The classes come from the color segmentation. Each is cut into bands of equal area from light to
dark, and each band's mean is moved to that of the target's same band. Bands match the contrast;
classes keep a field of only stroma from being given the colors of nuclei. Every other color takes a
smooth blend of the bands' shifts, by Gaussian process regression.
"""

from typing import NamedTuple

import numpy as np

from hemalum.color.lookup import as_pixels
from hemalum.color.referee import BLOOD, EOSINOPHILIC, LUMEN, NUCLEI, rule
from hemalum.color.sample import LEAST_SHARE, ColorSample
from hemalum.color.segmentation import ComponentModel, evidence
from hemalum.core.arrays import RGB, Array, Color, Patch
from hemalum.core.compiled import kernel

BANDS = {LUMEN: 4, EOSINOPHILIC: 5, NUCLEI: 2, BLOOD: 1}
SOFTNESS = 1.5  # of the borders between classes; scanners agree better with softer ones
# Added to the referee's scores. It calls blood readily, and here false blood would tint the tissue.
# The lumens take in their rims, where a sharp scanner and a soft one differ most.
LEANING = (0.0, 0.0, 1.2, -3.0, 0.0)
MAX_GAIN = 2.0  # on the contrast within a class
BLOCK = 512  # colors at a time, to stay in the cache

# What is expected of the shifts, as standard deviations: a gain on each channel, a little mixing
# of the channels, and a bend of `BEND` 8-bit levels over about `REACH` of them.
GAIN, MIXING, BEND, REACH = 0.3, 0.13, 15.0, 100.0
# A band's shift is trusted by its share of the tissue. These count as if they had a share.
GLASS_TRUST, LACKING_TRUST, BLACK_TRUST = 50.0, 0.06, 0.005
DOUBT = 0.5  # squared levels, in the shift of a band that is all of the tissue


class Blend(NamedTuple):
    """A shift for every color: `(red, green, blue, 1) @ linear`, and a bump around each center."""

    linear: Array  # 4 x 3
    bumps: Array  # rows of the center's RGB and the shift there


def class_bands(sample: ColorSample, model: ComponentModel) -> Array:
    """The mean RGB and the share of each band of each class, in the order of `BANDS`."""
    colors, counts = sample.means
    assert model.weights is not None
    shown = evidence(model, [Patch(sample.averaged, sample.tissue)], sample.means)
    lightest_first = np.argsort(765 - colors.sum(axis=1, dtype=np.int16), kind="stable")
    colors, counts = colors[lightest_first], counts[lightest_first] / counts.sum()
    ruling = rule(model.weights, shown)
    ruling.output[-1] += LEANING
    called = np.bincount(ruling.classify(colors), counts, len(BANDS))
    # A color near a border counts toward both classes, so no band jumps when the border moves.
    members = ruling.chances(colors, SOFTNESS) * counts
    rows = []
    for label, bands in BANDS.items():
        if called[label] <= LEAST_SHARE:
            rows.append(np.zeros((bands, 4)))
            continue
        # Integrating along the sorted colors lets one common color fill several bands.
        along = np.append(0, members[label].cumsum())
        edges, share = np.linspace(0, along[-1], bands + 1, retstep=True)
        sums = (np.append(0, (levels * members[label]).cumsum()) for levels in colors.T)
        means = np.diff([np.interp(edges, along, each) for each in sums]).T / share
        rows.append(np.column_stack([means, np.full(bands, called[label] / bands)]))
    return np.concatenate(rows)


def fit_blend(source: Array, target: Array, glass: Color, lit: Color | None) -> Blend:
    """The blend that takes one set of `class_bands` to another.

    The source's `glass` becomes `lit`. If that is None, the glass and the lumens stay as they are.
    """
    have, want, shares = _matched_bands(source, target, glass, lit)
    # Past the darkest band, keep its hue and go on with no gain in contrast.
    last = have.sum(axis=1).argmin()
    black = want[last] * max(0, 1 - have[last].sum() / max(want[last].sum(), 1))
    have, want = np.vstack([glass, have, (0, 0, 0)]), np.vstack([lit or glass, want, black])
    checks = DOUBT / np.array([GLASS_TRUST, *shares, BLACK_TRUST])

    offsets, to_lit = have - glass, want[0] - glass
    # A change in the stain's strength scales every channel, and so the differences in hue too.
    strength = np.linalg.norm((want - want[0])[:-1].T / checks[:-1] ** 0.5)
    strength = (strength + 1) / (np.linalg.norm(offsets[:-1].T / checks[:-1] ** 0.5) + 1)
    scaling = min(float(strength), 1) - 1
    bends = BEND**2 / (1 + ((have[:, None] - have) ** 2).sum(axis=2) / REACH**2)
    slopes, heights = np.empty((3, 3)), np.empty(have.shape)
    for c, shifts in enumerate((want - have - to_lit - scaling * offsets).T):
        prior = MIXING**2 + GAIN**2 * np.eye(3)[c]
        weights = np.linalg.solve(bends + offsets * prior @ offsets.T + np.diag(checks), shifts)
        slopes[:, c], heights[:, c] = prior * (weights @ offsets), BEND**2 * weights
    slopes += scaling * np.eye(3)
    linear = np.vstack([slopes, to_lit - glass @ slopes])
    return Blend(linear.astype(np.float32), np.hstack([have, heights]).astype(np.float32))


def blend_shifts(colors: RGB, blend: Blend) -> RGB:
    """Move N x 3 colors."""
    return _blend(as_pixels(colors), *blend)


def _matched_bands(
    source: Array, target: Array, glass: Color, lit: Color | None
) -> tuple[Array, Array, Array]:
    """The source's bands: their colors, their new colors, and the trust in those."""
    parts = []
    edges = np.cumsum(list(BANDS.values()))[:-1]
    for label, ours, theirs in zip(
        BANDS, np.split(source, edges), np.split(target, edges), strict=True
    ):
        if not ours[0, 3]:
            continue
        have, want, shares = ours[:, :3], theirs[:, :3], ours[:, 3]
        if not theirs[0, 3] or (label == LUMEN and lit is None):
            want, shares = have, np.maximum(shares, LACKING_TRUST)
        elif label == LUMEN:  # measured from the glass, so that clear glass is never tinted
            want = lit + _limited(want - lit, have - glass)
        else:
            want = want.mean(axis=0) + _limited(want - want.mean(axis=0), have - have.mean(axis=0))
        parts.append((have, want, shares))
    have, want, shares = map(np.concatenate, zip(*parts, strict=True))
    return have, want, shares


def _limited(wanted: Array, present: Array) -> Array:
    lengths = np.linalg.norm([wanted, present], axis=2, keepdims=True)
    return wanted * np.minimum(1, MAX_GAIN * lengths[1] / lengths[0].clip(1e-9))


@kernel
def _blend(colors: RGB, linear: Array, bumps: Array) -> RGB:
    moved = np.empty(colors.shape, np.uint8)
    # One array for each channel, and the colors in the inner loop, let the compiler vectorize.
    red, green, blue, d_red, d_green, d_blue = [np.empty(BLOCK, np.float32) for _ in range(6)]
    reach = np.float32(REACH**2)
    for start in range(0, len(colors), BLOCK):
        block, out = colors[start : start + BLOCK], moved[start : start + BLOCK]
        for i in range(len(block)):
            red[i], green[i], blue[i] = block[i, 0], block[i, 1], block[i, 2]
        for i in range(len(block)):
            r, g, b = red[i], green[i], blue[i]
            d_red[i] = r * linear[0, 0] + g * linear[1, 0] + b * linear[2, 0] + linear[3, 0]
            d_green[i] = r * linear[0, 1] + g * linear[1, 1] + b * linear[2, 1] + linear[3, 1]
            d_blue[i] = r * linear[0, 2] + g * linear[1, 2] + b * linear[2, 2] + linear[3, 2]
        for k in range(len(bumps)):
            r, g, b, to_r, to_g, to_b = bumps[k]
            for i in range(len(block)):
                far = (red[i] - r) ** 2 + (green[i] - g) ** 2 + (blue[i] - b) ** 2
                near = reach / (far + reach)
                d_red[i] += near * to_r
                d_green[i] += near * to_g
                d_blue[i] += near * to_b
        for i in range(len(block)):
            out[i, 0] = min(max(red[i] + d_red[i] + 0.5, 0), 255)
            out[i, 1] = min(max(green[i] + d_green[i] + 0.5, 0), 255)
            out[i, 2] = min(max(blue[i] + d_blue[i] + 0.5, 0), 255)
    return moved
