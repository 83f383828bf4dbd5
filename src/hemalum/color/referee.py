"""The learned check on the published method's classes, for H&E.

Quantile normalization gives every image the same spread of colors, so the vote finds every class
in any image, and cannot tell how much of a field is clear. The referee sees what normalization
throws away. One small network reads a summary of the slide's tissue and of the published classes,
and writes the weights of a second, which takes a color and where the published discriminant puts
it, and gives its class. Neither is shown the glass, so it does not matter whether any is in view.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hemalum.color.discriminant import ABSENT, best_class
from hemalum.color.lookup import as_pixels
from hemalum.core.arrays import RGB, Array, Mask, Patch
from hemalum.core.compiled import kernel

HE_CLASSES = ("nuclei", "eosinophilic", "lumen", "blood")
# Flecks of green or blue dye, too fine for the survey to see, are in none of those classes.
NUCLEI, EOSINOPHILIC, LUMEN, BLOOD, DYE = range(5)

SAMPLED = 4096  # pixels that the summary is made of
SURROUND = 6  # averaged pixels each way; nuclei are darker than their surround, and keratin is not
FEATURES, HIDDEN, SUMMARY, WIDTH = 9, 16, 187, 96
LAYERS = (SUMMARY, WIDTH, WIDTH, (FEATURES + 1) * HIDDEN + (HIDDEN + 1) * (DYE + 1))
WEIGHTS = sum((inputs + 1) * outputs for inputs, outputs in pairwise(LAYERS))
STIFFNESS = 3.0  # of the refit; a pixel adds at most a quarter, so a few dozen cannot move it
NEWTON_STEPS = 6
NETWORKS = 3
BLOCK = 256  # colors at a time, to stay in the cache

# Density against white. The veil hides the hue of black, which depends on the camera.
DENSITY = -np.log10((np.arange(256, dtype=np.float32) + 12) / 267)
_NOISE = 0.012  # in density; a narrower spread of colors is not magnified
# The tissue is ranked by darkness, blueness, redness and scarlet, and averaged in these bands.
_RANKINGS = (
    ((1, 1, 1), (0, 0.005, 0.03, 0.1, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99, 1)),
    ((1, -0.3, -0.3), (0, 0.1, 0.4, 0.7, 0.85, 0.95, 0.99, 1)),
    ((-1, 1, 0), (0, 0.1, 0.6, 0.85, 0.97, 1)),
    ((-1, 0, 1), (0, 0.1, 0.6, 0.85, 0.95, 0.99, 1)),
)
_SPREAD = (np.arange(SAMPLED) + np.arange(SAMPLED) * 0.618034 % 1) / SAMPLED


class Evidence(NamedTuple):
    """What the referee is shown of one slide."""

    summary: Array  # SUMMARY numbers
    features: Array  # 7 x FEATURES: a color's features are its `color_terms` times this


class Ruling(NamedTuple):
    """The network for one slide's colors. The last row of each layer is its bias."""

    hidden: Array  # 7 x H
    output: Array  # H + 1 x 5

    def classify(self, colors: RGB) -> Array:
        """The class, from 0, of each of N x 3 colors."""
        return _classify(as_pixels(colors), DENSITY, *self)

    def chances(self, colors: RGB, softness: float) -> Array:
        """5 x N: the chance of each class for N x 3 colors, with scores divided by `softness`."""
        scores = self.output.T @ self._active(colors).T / softness
        odds = np.exp(scores - scores.max(axis=0))
        return odds / odds.sum(axis=0)

    def refitted(self, colors: RGB, chances: Array) -> "Ruling":
        """With the nuclei's score refitted to N x 3 colors and the chance that each is a nucleus.

        This is a logistic regression on the hidden layer, held near the score that it starts from.
        The cut is then put where the nuclei get their true area: at even odds, they would shrink
        wherever their colors are shared.
        """
        rows = self._active(colors)
        scores = rows @ self.output
        chances = chances * (scores.argmax(axis=1) != BLOOD)  # a red cell has a nucleus's shape
        start = scores[:, NUCLEI] - np.delete(scores, NUCLEI, axis=1).max(axis=1)
        rows = rows[:, -HIDDEN - 1 :]  # one network's part is enough
        change, held = np.zeros(HIDDEN + 1), STIFFNESS * np.eye(HIDDEN + 1)
        for _ in range(NEWTON_STEPS):
            found = 0.5 + np.tanh((start + rows @ change) / 2) / 2
            # The floor keeps a step short where the score starts out sure and wrong.
            curvature = np.maximum(found * (1 - found), abs(chances - found) / 4)
            slope = rows.T @ (chances - found) - held @ change
            change += np.linalg.solve((rows.T * curvature) @ rows + held, slope)
        change[-1] -= np.quantile(start + rows @ change, np.mean(chances < 0.5))
        output = self.output.copy()
        output[-HIDDEN - 1 :, NUCLEI] += change
        return self._replace(output=output)

    def _active(self, colors: RGB) -> Array:
        """The hidden layer, and 1 for the bias."""
        terms = color_terms(colors)
        return np.column_stack([np.maximum(terms @ self.hidden, 0), terms[:, -1]])


def color_terms(colors: RGB) -> Array:
    """N x 7: the levels from 0 to 1, their densities, and 1."""
    return np.hstack([colors / 255, DENSITY[colors], np.ones((len(colors), 1))], dtype=np.float32)


def gather_evidence(patches: Sequence[Patch], discriminant: Array) -> Evidence:
    """From averaged patches with some tissue, and the published method's refit on them."""
    colors, contrast = _sampled(patches)
    density = DENSITY[colors]
    mean = density.mean(axis=0)
    spread = np.linalg.cholesky(np.cov(density.T, bias=True) + _NOISE**2 * np.eye(3))
    features = np.zeros((7, FEATURES))
    features[3:6, :3], features[6, :3] = 3 * np.eye(3), -1
    features[3:6, 3:6] = np.linalg.inv(spread).T
    features[6, 3:6] = -mean @ features[3:6, 3:6]
    features[[0, 1, 2, 6], 6:] = _margins(colors, discriminant)

    red, green, blue = density.T
    rows = np.column_stack([red + green + blue, 3 * (green - red), 4 * (blue - red), contrast])
    bands = [
        _band_means(rows, density @ np.array(way, np.float32), edges) for way, edges in _RANKINGS
    ]
    labels = best_class(as_pixels(colors), discriminant)
    members = labels == np.arange(len(HE_CLASSES))[:, None]
    shares = members.mean(axis=1)
    classes = members @ rows / (members.sum(axis=1, keepdims=True) + 0.002 * len(rows))
    parts = [
        np.arcsinh(2 * np.vstack([*bands, classes])),
        3 * np.sqrt(shares),
        np.arcsinh(30 * spread[np.tril_indices(3)]),
        np.arcsinh(40 * (bands[0][:2, :3] - (0.08, 0, 0))),  # the palest colors, finely
        np.arcsinh(features[:3, 6:] / 10),
        np.log(0.1 + contrast.std(axis=0)),
    ]
    summary = np.concatenate([np.ravel(part) for part in parts], dtype=np.float32)
    return Evidence(summary, features.astype(np.float32))


def rule(weights: Array, evidence: Evidence) -> Ruling:
    """Average the scores of several networks, one in each row of `weights`.

    Trained alike, they agree on the training images and err differently on others.
    """
    hidden, outputs = zip(*(_ruling(row, evidence) for row in weights), strict=True)
    output = np.vstack([*(each[:-1] for each in outputs), sum(each[-1] for each in outputs)])
    return Ruling(np.hstack(hidden), output / len(weights))


def _ruling(weights: Array, evidence: Evidence) -> Ruling:
    """Run the first network, whose `LAYERS` lie one after another in `weights`."""
    values = evidence.summary
    for number, (inputs, outputs) in enumerate(pairwise(LAYERS)):
        layer, weights = np.split(weights, [(inputs + 1) * outputs])
        values = np.maximum(values, 0) if number else values
        values = np.append(values, np.float32(1)) @ layer.reshape(-1, outputs)
    hidden, output = np.split(values, [(FEATURES + 1) * HIDDEN])
    hidden = np.column_stack([evidence.features, np.eye(7)[6]]) @ hidden.reshape(-1, HIDDEN)
    return Ruling(hidden.astype(np.float32), output.reshape(HIDDEN + 1, -1))


def _sampled(patches: Sequence[Patch]) -> tuple[RGB, Array]:
    """An even sample of the tissue's colors, and two contrasts of each with its surround.

    The first is how much darker it is in red, and the second how much it differs in green.
    """
    total = sum(np.count_nonzero(tissue) for _, tissue in patches)
    chosen = (_SPREAD * total).astype(np.intp) if total > SAMPLED else np.arange(total)
    parts = []
    for rgb, tissue in patches:
        inside = np.flatnonzero(tissue)
        here = inside[chosen[(chosen >= 0) & (chosen < len(inside))]]
        chosen = chosen - len(inside)
        parts.append(_with_surround(np.ascontiguousarray(rgb), tissue, here))
    colors, surround = np.concatenate(parts, axis=1)
    darker = 8 * (DENSITY[colors] - DENSITY[surround])
    return colors, np.column_stack([darker[:, 0], abs(darker[:, 1])])


def _margins(colors: RGB, discriminant: Array) -> Array:
    """4 x 3: how far a color lies on each class's side of its plane against the eosin class.

    The unit is the spread of the tissue's colors across that plane.
    """
    present = discriminant[:, 3] > ABSENT
    planes = np.delete(discriminant - discriminant[EOSINOPHILIC], EOSINOPHILIC, axis=0)
    spreads = (colors @ planes[:, :3].T).std(axis=0) + 4 * np.linalg.norm(planes[:, :3], axis=1)
    planes = planes * (255, 255, 255, 1) / spreads.clip(1e-6)[:, None]
    known = np.delete(present, EOSINOPHILIC) & present[EOSINOPHILIC] & (spreads > 1e-6)
    return np.where(known, planes.T, np.array([[0], [0], [0], [-2]]))


def _band_means(rows: Array, rank: Array, edges: Sequence[float]) -> Array:
    ranked = rows.take(np.argsort(rank), axis=0)
    cuts = (np.array(edges) * len(rows)).astype(np.intp)
    return np.add.reduceat(ranked, cuts[:-1]) / np.diff(cuts).clip(1)[:, None]


@kernel
def _classify(colors: RGB, density: Array, hidden: Array, output: Array) -> Array:
    labels = np.empty(len(colors), np.uint8)
    # One array for each term and class, and the colors in the inner loop, let this vectorize.
    r, g, b, dr, dg, db, s0, s1, s2, s3, s4 = [np.empty(BLOCK, np.float32) for _ in range(11)]
    unit, zero = np.float32(1 / 255), np.float32(0)
    for start in range(0, len(colors), BLOCK):
        block, out = colors[start : start + BLOCK], labels[start : start + BLOCK]
        for i in range(len(block)):
            red, green, blue = block[i, 0], block[i, 1], block[i, 2]
            r[i], g[i], b[i] = red * unit, green * unit, blue * unit
            dr[i], dg[i], db[i] = density[red], density[green], density[blue]
        s0[:], s1[:], s2[:], s3[:], s4[:] = output[-1]
        for k in range(hidden.shape[1]):
            wr, wg, wb, vr, vg, vb, bias = hidden[:, k]
            to0, to1, to2, to3, to4 = output[k]
            for i in range(len(block)):
                levels = wr * r[i] + wg * g[i] + wb * b[i]
                active = max(levels + vr * dr[i] + vg * dg[i] + vb * db[i] + bias, zero)
                s0[i] += active * to0
                s1[i] += active * to1
                s2[i] += active * to2
                s3[i] += active * to3
                s4[i] += active * to4
        for i in range(len(block)):
            first, second = max(s0[i], s1[i]), max(s2[i], s3[i])
            best = (s1[i] > s0[i]) if first >= second else 2 + (s3[i] > s2[i])
            out[i] = DYE if s4[i] > max(first, second) else best
    return labels


@kernel
def _with_surround(rgb: RGB, tissue: Mask, places: Array) -> RGB:
    """2 x N x 3: the colors at flat `places`, and the mean of the tissue around each."""
    height, width = tissue.shape
    both = np.empty((2, len(places), 3), np.uint8)
    for i, place in enumerate(places):
        y, x = divmod(place, width)
        red = green = blue = count = 0
        for v in range(y - SURROUND, y + SURROUND + 1, 2):
            for u in range(x - SURROUND, x + SURROUND + 1, 2):
                if 0 <= v < height and 0 <= u < width and tissue[v, u]:
                    red, green = red + rgb[v, u, 0], green + rgb[v, u, 1]
                    blue, count = blue + rgb[v, u, 2], count + 1
        both[0, i] = rgb[y, x]
        both[1, i, 0], both[1, i, 1], both[1, i, 2] = red // count, green // count, blue // count
    return both
