"""Which pixel sizes in a file can be believed."""

import math

from hemalum.core.errors import HemalumError

MICRONS_PER_INCH = 25400.0
_MICRONS = {
    "pm": 1e-6,
    "å": 1e-4,
    "nm": 1e-3,
    "µm": 1.0,  # the micro sign
    "μm": 1.0,  # the Greek letter
    "\\u00b5m": 1.0,  # as ImageJ escapes it
    "um": 1.0,
    "micron": 1.0,
    "micrometer": 1.0,
    "micrometre": 1.0,
    "nanometer": 1e-3,
    "millimeter": 1e3,
    "centimeter": 1e4,
    "meter": 1e6,
    "mm": 1e3,
    "cm": 1e4,
    "m": 1e6,
    "in": MICRONS_PER_INCH,
    "inch": MICRONS_PER_INCH,
}
_SCREEN_AND_PRINT_DPI = (72, 75, 96, 100, 120, 144, 150, 180, 200, 220, 240, 300, 400, 600, 1200)
_FINEST = 0.01  # µm; far below what light resolves

PixelSize = tuple[float, float]


def in_microns(length: float, unit: str) -> float:
    """NaN where the unit is no length."""
    return float(f"{length * _MICRONS.get(unit.lower().removesuffix('s'), math.nan):.14g}")


def from_lengths(across: float, down: float, unit: str = "µm") -> PixelSize | None:
    """A size that microscope metadata states, unless a converter copied it from a dpi setting."""
    size = in_microns(across, unit), in_microns(down, unit)
    if not all(_FINEST <= side < 999 for side in size):
        return None
    dpi = MICRONS_PER_INCH / size[0]
    if any(math.isclose(dpi, setting, rel_tol=1e-3) for setting in _SCREEN_AND_PRINT_DPI):
        return None
    return size


def from_resolution(across: float, down: float, unit: str) -> PixelSize | None:
    """A size from pixels per `unit`. Any program writes this field, so up to 1,200 dpi is none."""
    if not (across > 0 and down > 0):
        return None
    size = from_lengths(1 / across, 1 / down, unit)
    return size if size and MICRONS_PER_INCH / size[0] > 1201 else None


def square(size: PixelSize) -> float:
    """The side of a square pixel of the same area."""
    across, down = size
    if not math.isclose(across, down, rel_tol=0.05):
        raise HemalumError(
            f"the file's pixels are not square ({across:.4g} x {down:.4g} µm); "
            "if that is a mistake in the file, give the pixel size with --mpp"
        )
    return across if across == down else math.sqrt(across * down)
