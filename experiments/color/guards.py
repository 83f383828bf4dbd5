"""The literal method beside the guarded default, where the literal one is known to fail."""

from collections.abc import Callable, Iterator, Sequence

import cv2
import numpy as np

import hemalum
from experiments.color.batches import Field
from experiments.color.study import Row
from hemalum.color.references import Reference, segment_as_published
from hemalum.core.arrays import RGB, Array
from hemalum.metrics.pixels import dice

GREEN_INK = (0.25, 0.6, 0.35)  # the light that it passes
INK_SHARE = 0.08
LEAST_REACH = 24  # pixels
NOISE = 5  # 8-bit levels


def stress(fields: Sequence[Field], references: Sequence[Reference]) -> Iterator[Row]:
    """One row for each form of the method. `references` are for the color map."""
    forms: dict[str, Callable[[RGB], Array]] = {
        "literal": lambda rgb: segment_as_published(rgb, references)[1],
        "default": lambda rgb: np.asarray(hemalum.segment(rgb, mpp=0.25, workers=1).labels),
    }
    for form, segment in forms.items():
        random = np.random.default_rng(0)
        glass = segment(_noisy(np.full((256, 256, 3), 240), random))
        rows = [_disturbed(segment, field, random) for field in fields]
        means = {name: np.nanmean([row[name] for row in rows]) for name in rows[0]}
        yield {"form": form, "glass_called_tissue": np.isin(glass, (1, 2, 4)).mean(), **means}


def _disturbed(segment: Callable[[RGB], Array], field: Field, random: np.random.Generator) -> Row:
    rgb, side = field.rgb, len(field.rgb)
    labels = segment(rgb)
    inked, edge = rgb.copy(), round(INK_SHARE * side)
    inked[:edge] = inked[:edge] * GREEN_INK
    with_ink, crop = segment(inked), np.s_[: side // 2, : side // 2]
    # The square farthest from any nucleus is an image with the same stain and none.
    room = cv2.distanceTransform(np.pad(field.labels != 1, 1).view(np.uint8), cv2.DIST_C, 3)
    y, x = np.unravel_index(room[1:-1, 1:-1].argmax(), field.labels.shape)
    reach = max(1, int(room.max()) - 4)
    rest = rgb[y - reach : y + reach, x - reach : x + reach]
    invented = refused = np.nan
    if reach >= LEAST_REACH:
        try:
            invented, refused = np.mean(segment(rest) == 1), 0
        except hemalum.HemalumError:  # a tiny square may show no eosin
            refused = 1
    return {
        "nuclei_dice": dice(field.labels == 1, labels == 1),
        "nuclei_where_none": invented,
        "refused_where_none": refused,
        "ink_called_tissue": np.mean(with_ink[:edge] > 0),
        "changed_by_ink": np.mean((with_ink != labels)[2 * edge :]),
        "changed_by_crop": np.mean(segment(rgb[crop]) != labels[crop]),
        "changed_by_noise": np.mean(segment(_noisy(rgb, random)) != labels),
    }


def _noisy(rgb: Array, random: np.random.Generator) -> RGB:
    return random.normal(rgb, NOISE).round().clip(0, 255).astype(np.uint8)
