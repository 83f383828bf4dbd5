"""Names for the arrays that pass between layers."""

from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
RGB: TypeAlias = NDArray[Any]  # uint8, (..., 3)
Mask: TypeAlias = NDArray[Any]  # bool
Color: TypeAlias = tuple[float, float, float]  # 0 to 255


class Patch(NamedTuple):
    """A piece of a slide, and which of its pixels are tissue (not ink, padding or outer glass)."""

    rgb: RGB
    tissue: Mask


class Box(NamedTuple):
    """A rectangle of whole pixels."""

    x: int
    y: int
    width: int
    height: int

    @property
    def right(self) -> int:
        return self.x + self.width

    @property
    def bottom(self) -> int:
        return self.y + self.height

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.y, self.bottom), slice(self.x, self.right)

    def grown(self, margin: int) -> "Box":
        return Box(
            self.x - margin, self.y - margin, self.width + 2 * margin, self.height + 2 * margin
        )

    def clipped(self, other: "Box") -> "Box":
        """The part inside `other`; it has no width or no height where there is none."""
        x, y = max(self.x, other.x), max(self.y, other.y)
        right, bottom = min(self.right, other.right), min(self.bottom, other.bottom)
        return Box(x, y, max(0, right - x), max(0, bottom - y))

    def relative_to(self, other: "Box") -> "Box":
        return Box(self.x - other.x, self.y - other.y, self.width, self.height)
