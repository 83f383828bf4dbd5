"""The model that traces a cell's membrane, in the stain along rays cast from its nucleus."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hemalum.core.arrays import Array
from hemalum.core.spec import ModelSpec
from hemalum.models import onnx

RAYS = 20
STEP = 0.5  # µm between the samples of a ray
LENGTH = 32  # samples; the last is 13 µm from the nucleus, past the membrane of a large tumor cell
START = 6  # the first sample outside the nucleus, whose outline may have taken in a tight membrane
PLACES = range(3, 27)  # the samples at which a membrane may lie, with a flank to each side


class Rays(NamedTuple):
    """`RAYS` rays for each of N cells, as float32.

    Attributes
    ----------
    amount
        N x `RAYS` x `LENGTH`: the chromogen's optical density.
    tint
        N x `RAYS` x `LENGTH` / 2: the amount that the hue alone shows, which a JPEG keeps at half
        the resolution.
    edge, gap
        N x `RAYS`, in steps: from the centroid to the nucleus's outline, and from there to the next
        nucleus or the ray's end.
    """

    amount: Array
    tint: Array
    edge: Array
    gap: Array

    def select(self, rows: Array) -> "Rays":
        return Rays(*(values[rows] for values in self))


@dataclass(frozen=True, eq=False)
class MembraneModel:
    """A small network that reads all the rays of a cell together.

    It knows a membrane by its shape: a ridge of the chromogen's hue that carries on from ray to
    ray. It reads amounts as shares of the cell's strongest, and leaves intensity to the grades.

    Attributes
    ----------
    graph
        An ONNX graph as uint8, from the fields of `Rays` to the two arrays of `trace`.
    """

    graph: Array

    def __post_init__(self) -> None:
        if self.graph.dtype != np.uint8:
            raise ValueError("the network must be bytes")

    @property
    def spec(self) -> ModelSpec:
        return ModelSpec(STEP, "stain along rays", ("stained", "place"))

    def trace(self, rays: Rays) -> tuple[Array, Array]:
        """Each ray's chance of crossing a stained membrane of its own cell, and at which sample."""
        stained, place = onnx.session(self.graph.tobytes()).run(None, rays._asdict())
        return stained, place + PLACES.start
