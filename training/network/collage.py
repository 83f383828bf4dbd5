"""More fields from the same images: their own nuclei, reshaped and pasted back in clusters.

The training sets have few spindle-shaped, very large or tightly packed nuclei, and where they do
the outlines are loose. Pasted ones have exact outlines.
"""

import cv2
import numpy as np
from numpy.random import Generator
from scipy import ndimage

from hemalum.core.arrays import Array
from training.network.crops import noise, rotation, spread
from training.network.fields import Labeled

REACH_UM = 20.0  # half the side of the square that holds one pasted nucleus


def collage(rng: Generator, image: Labeled) -> Labeled:
    """Crowd an image with copies of its nuclei."""
    mpp, rgb, labels = image
    reach = round(REACH_UM / mpp)
    side = 2 * reach
    donors = [
        (number, box)
        for number, box in enumerate(ndimage.find_objects(labels), 1)
        if box and all(s.start > 0 and s.stop < n for s, n in zip(box, labels.shape, strict=True))
        if (labels[box] == number).sum() * mpp**2 > 6
    ]
    if not donors:
        return image
    canvas = np.pad(rgb, ((reach, reach), (reach, reach), (0, 0)), "edge").astype(np.float32)
    pasted = np.pad(labels.astype(np.uint16), reach)
    size = np.array(labels.shape[::-1])
    scale, length, heading = spread(rng, 0.7, 1.4), spread(rng, 0.9, 1.7), rng.uniform(0, np.pi)
    place: Array = rng.uniform(0, size)
    for _ in range(int(labels.size * mpp**2 / spread(rng, 20, 200))):
        number, box = donors[rng.integers(len(donors))]
        mask = (labels[box] == number).astype(np.float32)
        stretch = length * spread(rng, 0.8, 1.25)
        axes = np.array([stretch**0.7, 1 / stretch], float) * scale * spread(rng, 0.7, 1.35)
        matrix = _pose(mask, axes, heading + rng.normal(0, 0.5), reach)
        shape: Array = cv2.warpAffine(mask, matrix, (side, side))
        shape = cv2.GaussianBlur(shape, (0, 0), 0.5 / mpp)
        shape = shape + noise(rng, side, 1 / mpp) * rng.uniform(0, 0.6) * shape * (1 - shape)
        body = shape > 0.55
        if rng.random() < 0.15:
            place = rng.uniform(0, size)
        else:
            angle = rng.uniform(0, 2 * np.pi)
            place = place + np.array([np.cos(angle), np.sin(angle)]) * body.sum() ** 0.5 * 1.1
        x, y = (place % size).astype(int)
        window = np.s_[y : y + side, x : x + side]
        hidden = np.bincount(pasted[window][body], minlength=1)[1:]
        areas = np.bincount(pasted[window].ravel())[1 : len(hidden) + 1]
        too_small = body.sum() * mpp**2 < 9
        if too_small or (hidden > 0.2 * areas).any() or hidden.sum() > 0.25 * body.sum():
            continue
        matrix[:, 2] -= matrix[:, :2] @ [box[1].start, box[0].start]
        texture = cv2.warpAffine(
            rgb, matrix, (side, side), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT
        )
        opacity = np.clip((shape - 0.55) * rng.uniform(1.5, 4) + 0.5, 0, 1) * (shape > 0.1)
        opacity *= min(rng.uniform(0.55, 1.3), 1)
        canvas[window] += (texture - canvas[window]) * opacity[..., None]
        pasted[window][body] = pasted.max() + 1
    inner = np.s_[reach:-reach, reach:-reach]
    return Labeled(mpp, canvas[inner].round().clip(0, 255).astype(np.uint8), pasted[inner])


def _pose(mask: Array, axes: Array, heading: float, center: float) -> Array:
    """The affine map that scales a shape along its own axes and points it along `heading`."""
    moments = cv2.moments(mask)
    own = np.arctan2(2 * moments["mu11"], moments["mu20"] - moments["mu02"]) / 2
    linear = rotation(heading) @ np.diag(axes) @ rotation(-own)
    centroid = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    return np.column_stack([linear, center - linear @ centroid])
