"""From a trained network to the product's model, and the labels that a model gives."""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np
from scipy.special import expit

from hemalum.core.arrays import RGB, Array, Box
from hemalum.models.nuclei.model import NucleusMap
from hemalum.models.nuclei.network import NetworkModel
from hemalum.pipeline.detect import detect
from training.network.crops import MPP
from training.network.export import LOGITS, to_onnx
from training.network.fields import Labeled, glass_of
from training.network.unet import UNet

STANDARD_AREA = 36.0  # µm²
OUTLINE_LOGIT = 0.3  # The training outlines are generous; this draws them a little tighter.
# For the network's own labels a missed nucleus is the worse error; for a count, an invented one.
LEAST_PROBABILITY_TO_LABEL, LEAST_PROBABILITY = 0.68, 0.76
FIELD_SIDE = 512


def to_model(network: UNet, sample: Array) -> NetworkModel:
    """The product's model, quantized for `sample`: N x H x W x 3 input levels."""
    graph = np.frombuffer(to_onnx(network, sample), np.uint8)
    return NetworkModel(graph, _meaning(0.0), MPP, STANDARD_AREA, LEAST_PROBABILITY_TO_LABEL)


def calibrated(model: NetworkModel) -> NetworkModel:
    """The model with the thresholds that it ships with."""
    return replace(model, levels=_meaning(OUTLINE_LOGIT), least_probability=LEAST_PROBABILITY)


def _meaning(outline_logit: float) -> Array:
    return expit([LOGITS - outline_logit, LOGITS]).astype(np.float32)


def model_labeled(model: NetworkModel, mpp: float, rgb: RGB) -> Iterator[Labeled]:
    """Label a large image by the model's average over eight symmetries, and cut it into fields."""
    small = cv2.resize(rgb, None, fx=mpp / MPP, fy=mpp / MPP, interpolation=cv2.INTER_AREA)
    glass = glass_of(small)
    mapper = model.adapt([], glass)
    views = []
    for flip in (1, -1):
        for turns in range(4):
            found = mapper(np.rot90(small[::flip], turns))
            views.append(np.rot90(np.dstack([found.probability, found.weight]), -turns)[::flip])
    probability, weight = cv2.split(np.mean(views, axis=0))
    found = NucleusMap(probability, weight, least_probability=model.least_probability)
    nuclei = detect(small, found, model, glass).cells.moved(0, 0, MPP / mpp)
    for y in range(0, len(rgb) - FIELD_SIDE + 1, FIELD_SIDE):
        for x in range(0, rgb.shape[1] - FIELD_SIDE + 1, FIELD_SIDE):
            box = Box(x, y, FIELD_SIDE, FIELD_SIDE)
            numbers = np.unique(nuclei.rasterize(box), return_inverse=True)[1]
            yield Labeled(mpp, np.ascontiguousarray(rgb[box.slices]), numbers)
