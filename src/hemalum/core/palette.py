"""The colors of classes, the same in reports, in QuPath and in the annotator."""

import colorsys
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, count
from typing import TypeAlias

Ink: TypeAlias = tuple[int, int, int]

# Okabe and Ito's colors, which color-blind readers can tell apart.
PALETTE: tuple[Ink, ...] = (
    *((230, 159, 0), (0, 114, 178), (0, 158, 115), (240, 228, 66)),
    *((204, 121, 167), (86, 180, 233), (0, 0, 0)),
)
UNCLASSED: Ink = (0, 255, 140)
BACKGROUND: Ink = (190, 215, 235)
NAMED: dict[str, Ink] = {
    **dict.fromkeys(("tumor", "tumour"), PALETTE[0]),
    **dict.fromkeys(("stroma", "stromal"), PALETTE[2]),
    **dict.fromkeys(("immune", "immune cells"), (170, 60, 255)),
    "nucleus": UNCLASSED,
    "ignore*": (110, 110, 110),
    # These stand out on both blue and brown.
    "negative": (0, 114, 255),
    "positive": (255, 60, 0),
    # These differ in lightness as well as hue.
    "nuclei": (45, 40, 140),
    "eosinophilic": (240, 160, 200),
    "lumen": (200, 235, 250),
    "blood": (213, 60, 0),
}
GRADE_COLORS: tuple[Ink, ...] = (NAMED["negative"], (0, 190, 140), (255, 200, 0), NAMED["positive"])


def class_colors(names: Sequence[str], *, background: int | None = None) -> list[Ink]:
    """A color for each class: by its name where that has one, else one that is still free."""
    known = [NAMED.get(name.strip().casefold()) for name in names]
    free = free_colors(known)
    return [own or (BACKGROUND if n == background else next(free)) for n, own in enumerate(known)]


def free_colors(taken: Collection[Ink | None]) -> Iterator[Ink]:
    """Colors that are not `taken`: the palette's, then hues a golden angle apart, without end."""
    hues = (colorsys.hsv_to_rgb(n * 0.381966 % 1, 0.8, 0.9 - 0.3 * (n % 2)) for n in count())
    more = ((round(255 * r), round(255 * g), round(255 * b)) for r, g, b in hues)
    return (color for color in chain(PALETTE, more) if color not in taken)
