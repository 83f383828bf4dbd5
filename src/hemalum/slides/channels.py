"""Telling red, green and blue that are stored as separate channels from fluorescence."""

import re
from collections.abc import Sequence

from hemalum.core.errors import HemalumError
from hemalum.slides.pixels import NEEDS_COLOR

_PRIMARIES = {"red": "r", "green": "g", "blue": "b", "ff0000": "r", "00ff00": "g", "0000ff": "b"}


def rgb_order(count: int, names: Sequence[str] = (), colors: Sequence[str] = ()) -> list[int]:
    """The places of red, green and blue among gray channels. `colors` are hexadecimal.

    Fluorescence may be shown in these three colors too, so its pixels have the last word.
    """
    # Programs number the channels of an RGB image. Names that differ otherwise are dyes.
    dyes = len({re.sub(r"\d", "", name) for name in names}) > 1
    hints = names if dyes else colors if len(set(colors)) > 1 else "rgb"
    primaries = [_PRIMARIES.get(hint.lower(), hint.lower()) for hint in hints]
    if count == 3 and sorted(primaries) == ["b", "g", "r"]:
        return [primaries.index(color) for color in "rgb"]
    raise not_colors(count)


def not_colors(count: int) -> HemalumError:
    has = f"{count} separate gray channels, as in fluorescence" if count > 1 else "one gray channel"
    return HemalumError(f"the image has {has}; {NEEDS_COLOR}")


def require_one_plane(planes: int) -> None:
    """Refuse focal planes and time points, of which any one would be an arbitrary choice."""
    if planes > 1:
        raise HemalumError(
            f"the file is a stack of {planes} images; save the one to analyze as a file of its own"
        )
