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

# Each class's number of bands, and the band about which its contrast is held to `MAX_GAIN`.
BANDS = {LUMEN: (4, 0), EOSINOPHILIC: (5, 2), NUCLEI: (2, 0), BLOOD: (1, 0)}
MAX_GAIN = 2.0
SOFTNESS = 15.0  # 8-bit levels; bands nearer to each other than this act as one
PIN_WEIGHT = 0.05  # of black, and of glass that only one side has, which both stay as they are
BLOCK = 512  # colors at a time, to stay in the cache


def class_bands(sample: ColorSample, model: ComponentModel) -> Array:
    """The mean RGB and the share of each band of each class, in the order of `BANDS`."""
    colors, counts = sample.means
    labels = fit_to_colors(model, sample.means, sample.glass).classify(colors)
    lightest_first = np.argsort(765 - colors.sum(axis=1, dtype=np.int16), kind="stable")
    rows = []
    for label, (bands, _) in BANDS.items():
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


def band_shifts(source: Array, target: Array, glass: Color, both_have_glass: bool) -> Array:
    """Rows of RGB, weight and shift, from two sets of `class_bands`, for `blend_shifts`."""
    pinned = [(0.0, 0.0, 0.0)] if both_have_glass else [(0.0, 0.0, 0.0), glass]
    rows = [np.array([[*color, PIN_WEIGHT, 0, 0, 0] for color in pinned])]
    edges = np.cumsum([bands for bands, _ in BANDS.values()])[:-1]
    for label, ours, theirs in zip(
        BANDS, np.split(source, edges), np.split(target, edges), strict=True
    ):
        if not ours[0, 3]:
            continue
        shifts = np.zeros((len(ours), 3))
        if theirs[0, 3] and (both_have_glass or label != LUMEN):
            pivot = BANDS[label][1]
            spread, wanted = ours[:, :3] - ours[pivot, :3], theirs[:, :3] - theirs[pivot, :3]
            limit = MAX_GAIN * np.linalg.norm(spread, axis=1, keepdims=True)
            wanted *= np.minimum(
                1, limit / np.linalg.norm(wanted, axis=1, keepdims=True).clip(1e-9)
            )
            shifts = theirs[pivot, :3] + wanted - ours[:, :3]
        rows.append(np.column_stack([ours, shifts]))
    return np.concatenate(rows).astype(np.float32)


def blend_shifts(colors: RGB, shifts: Array) -> RGB:
    """Move N x 3 colors by the mean of `band_shifts`, weighted by inverse distance to the fourth."""
    return _blend(as_pixels(colors), shifts)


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
