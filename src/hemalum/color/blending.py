"""The `classes` normalization: Zarella's class shifts, with no clicks and no false edges.

The classes come from the color segmentation. Each is cut into bands of equal area from light to
dark, each band's mean is moved to that of the target's same band, and a color takes a blend of the
shifts of the bands near it. Bands match the contrast; classes keep a field of only stroma from
being given the colors of nuclei.
"""

import numpy as np

from hemalum.arrays import RGB, Array, Color
from hemalum.color.guards import BLOOD, EOSINOPHILIC, LUMEN, NUCLEI
from hemalum.color.lookup import as_pixels
from hemalum.color.sample import LEAST_SHARE, ColorSample
from hemalum.color.segmentation import ComponentModel, fit_to_colors
from hemalum.compiled import kernel

BANDS = {LUMEN: 4, EOSINOPHILIC: 5, NUCLEI: 2, BLOOD: 1}
CLEAR = 0.13  # optical density above the clearest colors
MAX_GAIN = 2.0  # on the contrast within a class
SOFTNESS = 15.0  # 8-bit levels; bands nearer to each other than this act as one
PIN_WEIGHT = 0.05  # of black padding, which stays, and of the glass outside the tissue
BLOCK = 512  # colors at a time, to stay in the cache


def class_bands(sample: ColorSample, model: ComponentModel) -> Array:
    """The mean RGB and the share of each band of each class, in the order of `BANDS`."""
    colors, counts = sample.means
    labels = fit_to_colors(model, sample.means, sample.glass).classify(colors)
    # What fills a lumen, such as colloid, is stained like eosin and must not be bleached.
    darkness = sample.darkness(colors)
    clearest = np.percentile(darkness, 2, weights=counts, method="inverted_cdf")
    labels[(labels == LUMEN + 1) & (darkness > min(clearest, CLEAR / 2) + CLEAR)] = EOSINOPHILIC + 1
    lightest_first = np.argsort(765 - colors.sum(axis=1, dtype=np.int16), kind="stable")
    rows = []
    for label, bands in BANDS.items():
        members = lightest_first[labels[lightest_first] == label + 1]
        area = counts[members].sum()
        if area <= LEAST_SHARE * counts.sum():
            rows.append(np.zeros((bands, 4)))
            continue
        # Integrating along the sorted colors lets one common color fill several bands.
        along = np.append(0, counts[members].cumsum())
        sums = np.vstack([[0, 0, 0], (colors[members] * counts[members, None]).cumsum(axis=0)])
        at_edges = [np.interp(np.linspace(0, area, bands + 1), along, s) for s in sums.T]
        means = np.diff(at_edges).T / (area / bands)
        rows.append(np.column_stack([means, np.full(bands, area / bands / counts.sum())]))
    return np.concatenate(rows)


def band_shifts(source: Array, target: Array, glass: Color, lit: Color | None) -> Array:
    """Rows of RGB, weight and shift, from two sets of `class_bands`, for `blend_shifts`.

    The source's `glass` becomes `lit`. If that is None, the glass and the lumens stay as they are.
    """
    to_lit = np.subtract(lit or glass, glass)
    rows = [np.array([[0, 0, 0, PIN_WEIGHT, 0, 0, 0], [*glass, PIN_WEIGHT, *to_lit]])]
    edges = np.cumsum(list(BANDS.values()))[:-1]
    for label, ours, theirs in zip(
        BANDS, np.split(source, edges), np.split(target, edges), strict=True
    ):
        if not ours[0, 3]:
            continue
        have, want = ours[:, :3], theirs[:, :3]
        if not theirs[0, 3] or (label == LUMEN and lit is None):
            want = have
        elif label == LUMEN:  # measured from the glass, so that clear glass is never tinted
            want = lit + _limited(want - lit, have - glass)
        else:
            want = want.mean(axis=0) + _limited(want - want.mean(axis=0), have - have.mean(axis=0))
        rows.append(np.column_stack([ours, want - have]))
    return np.concatenate(rows).astype(np.float32)


def blend_shifts(colors: RGB, shifts: Array) -> RGB:
    """Move N x 3 colors by the `band_shifts`, weighted by inverse distance to the fourth."""
    return _blend(as_pixels(colors), shifts)


def _limited(wanted: Array, present: Array) -> Array:
    lengths = np.linalg.norm([wanted, present], axis=2, keepdims=True)
    return wanted * np.minimum(1, MAX_GAIN * lengths[1] / lengths[0].clip(1e-9))


@kernel
def _blend(colors: RGB, shifts: Array) -> RGB:
    moved = np.empty(colors.shape, np.uint8)
    # One array for each channel, and the colors in the inner loop, let the compiler vectorize.
    red, green, blue, total, d_red, d_green, d_blue = [
        np.empty(BLOCK, np.float32) for _ in range(7)
    ]
    softness = np.float32(SOFTNESS**2)
    for start in range(0, len(colors), BLOCK):
        block, out = colors[start : start + BLOCK], moved[start : start + BLOCK]
        for i in range(len(block)):
            red[i], green[i], blue[i] = block[i, 0], block[i, 1], block[i, 2]
            total[i] = d_red[i] = d_green[i] = d_blue[i] = 0
        for k in range(len(shifts)):
            r, g, b, share, to_r, to_g, to_b = shifts[k]
            for i in range(len(block)):
                near = (red[i] - r) ** 2 + (green[i] - g) ** 2 + (blue[i] - b) ** 2 + softness
                weight = share / (near * near)
                total[i] += weight
                d_red[i] += weight * to_r
                d_green[i] += weight * to_g
                d_blue[i] += weight * to_b
        for i in range(len(block)):
            out[i, 0] = min(max(red[i] + d_red[i] / total[i] + 0.5, 0), 255)
            out[i, 1] = min(max(green[i] + d_green[i] / total[i] + 0.5, 0), 255)
            out[i, 2] = min(max(blue[i] + d_blue[i] / total[i] + 0.5, 0), 255)
    return moved
