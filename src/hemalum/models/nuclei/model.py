"""What the separation needs from a model of nuclei, whichever way the model was learned."""

from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple, Protocol, TypeAlias

from hemalum.core.arrays import RGB, Array, Color, Patch
from hemalum.core.spec import ModelSpec
from hemalum.nuclei.separation import DEFAULT, Rules


class NucleusMap(NamedTuple):
    """A model's view of one image, with the image's height and width.

    Attributes
    ----------
    probability
        float32, 0 to 1. Nuclei are where it is above one half.
    weight
        float32, 0 to 1: the grey weight of the distance transform, high in the middle of a
        nucleus and low along the line between two.
    classes
        float32, height x width x K, the probability of each of the model's classes of nuclei.
    least_probability
        An object whose mean probability is no higher is too doubtful to count.
    rules
        How the separation should read this kind of weight.
    others
        Any further maps that `spec.outputs` names, for measures to read.
    """

    probability: Array
    weight: Array
    classes: Array | None = None
    least_probability: float = 0.0
    rules: Rules = DEFAULT
    others: Mapping[str, Array] = MappingProxyType({})

    def named(self) -> dict[str, Array]:
        classes = {} if self.classes is None else {"classes": self.classes}
        return {"probability": self.probability, "weight": self.weight, **classes, **self.others}


Mapper: TypeAlias = Callable[[RGB], NucleusMap]


class NucleusModel(Protocol):
    """A learned map from color to nucleus probability."""

    @property
    def spec(self) -> ModelSpec: ...

    @property
    def mpp(self) -> float:
        """The pixel size that the model works at, in µm."""

    @property
    def standard_area(self) -> float:
        """The area of a typical nucleus, in µm²."""

    @property
    def classes(self) -> tuple[str, ...]:
        """Names of the classes of nuclei that it tells apart; empty where there is one."""

    def adapt(self, patches: Sequence[Patch], glass: Color) -> Mapper:
        """Fit to a slide's sample, taken at the working pixel size. The result is thread-safe."""
