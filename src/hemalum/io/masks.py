"""Masks: images whose numbers are classes or objects, and the tables that name the classes."""

import functools
import os
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from hemalum.core.arrays import Array
from hemalum.core.errors import HemalumError
from hemalum.core.planes import LabelPlane
from hemalum.io.tables import read_table

SUFFIXES = (".png", ".tif", ".tiff", ".bmp", ".gif", ".jpg", ".jpeg")
MAX_WHOLE_PIXELS = 400_000_000  # of a mask, or of one tile or strip, that is decoded in one piece

_CACHE_BYTES = 64 * 2**20
_ID_COLUMNS = ("id", "number", "value", "index", "label")


def open_mask(path: str | os.PathLike[str], size: tuple[int, int]) -> LabelPlane:
    """Open a mask that must have an image's `size` (width, height).

    A tiled TIFF is decoded as it is read, so it can be as large as a slide.
    """
    path = Path(path)
    if path.suffix.lower() in (".jpg", ".jpeg"):
        raise HemalumError(f"{path}: JPEG changes a mask's numbers; save the mask as PNG or TIFF")
    try:
        if path.suffix.lower() in (".tif", ".tiff"):
            return _open_tiff(path, size)
        with Image.open(path) as image:
            turned = image.getexif().get(0x0112, 1) >= 5
            _require_size(image.size[::-1] if turned else image.size, size)
            _require_fits(*size)
            pixels = ImageOps.exif_transpose(image)
            if pixels.mode == "P" and _is_compression(pixels):
                pixels = pixels.convert("RGB")
            return LabelPlane.of(whole_numbers(np.asarray(pixels)))
    except HemalumError as error:
        raise HemalumError(f"{path}: {error}") from error
    except Image.DecompressionBombError as error:
        raise HemalumError(f"{path}: too large for this format; save it as a tiled TIFF") from error
    except (OSError, ValueError, RuntimeError, LookupError, SyntaxError) as error:
        raise HemalumError(f"{path}: the mask cannot be read ({error})") from error


def mask_from_array(labels: Array, size: tuple[int, int]) -> LabelPlane:
    """An array as a mask that must have an image's `size` (width, height)."""
    labels = whole_numbers(labels)
    _require_size(labels.shape[::-1], size)
    return LabelPlane.of(labels)


def whole_numbers(pixels: Array) -> Array:
    """A mask's numbers, also from floats, from gray saved as color, or from one color on black."""
    if pixels.ndim == 3 and pixels.shape[2] <= 4:
        colors = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., :1]
        if pixels.shape[2] in (2, 4):
            seen = pixels[..., -1] > 0
            # A painted layer: whatever is not transparent is marked, even in black.
            colors = (
                colors * seen[..., None] if colors[seen].any() else (seen & ~seen.all())[..., None]
            )
        pixels = colors.max(axis=2)
        marked = colors[pixels > 0]
        if (colors != pixels[..., None]).any() and (marked != marked[0]).any():
            raise HemalumError("the mask has several colors; save it as gray or indexed numbers")
    if pixels.ndim != 2:
        raise HemalumError(f"a mask has one channel, but this one has the shape {pixels.shape}")
    if pixels.dtype == bool:
        return pixels.astype(np.uint8)
    if pixels.dtype.kind not in "iuf" or (pixels < 0).any():
        raise HemalumError("a mask holds whole numbers from 0, but this one does not")
    if pixels.dtype.kind == "f":
        if not ((pixels == np.round(pixels)) & (pixels < 2**32)).all():
            raise HemalumError("a mask holds whole numbers, but this one has fractions")
        return pixels.astype(np.uint32)
    return pixels


def class_name(number: int, names: dict[int, str]) -> str:
    """The name of a mask's number, also where no table gives one."""
    return names.get(number) or f"class_{number}"


def class_table_of(mask: Path) -> Path | None:
    """The `classes.csv` beside a mask, or beside the `masks` folder of a dataset."""
    folder = mask.absolute().parent
    folders = [folder, folder.parent] if folder.name.lower() == "masks" else [folder]
    return next((f / "classes.csv" for f in folders if (f / "classes.csv").is_file()), None)


def read_classes(path: Path) -> dict[int, str]:
    """Each mask number's name. The columns are `id` and `name`, or else the first two."""
    table = read_table(path).without_total()
    numbers = next((name for name in _ID_COLUMNS if name in table), table.columns[0])
    others = [name for name in table.columns if name.casefold() != numbers.casefold()]
    if not others or numbers.isdigit():
        raise HemalumError(f"{path}: needs a header and two columns, id and name")
    names = next((name for name in others if name.casefold() in ("name", "class")), others[0])
    classes: dict[int, str] = {}
    rows = zip(table.required_numbers(numbers), table.text(names, required=True), strict=True)
    for row, (number, name) in enumerate(rows):
        if number != int(number) or number < 0:
            raise table.error(row, f"{numbers} is {number:g}, not a whole number from 0")
        if number in classes or name in classes.values():
            raise table.error(row, f"{int(number)} or {name!r} is listed twice")
        classes[int(number)] = name
    return classes


def _is_compression(image: Image.Image) -> bool:
    """Whether a palette only packs a plain mask, as GIF and PNG optimizers do, in any order."""
    used = np.flatnonzero(image.histogram())
    colors = np.resize(image.getpalette() or [0], (256, 3))[used]
    levels, gray = colors.max(axis=1), not np.ptp(colors, axis=1).any()
    if (levels == 255 - used).all():  # ImageJ's inverting look-up table
        return False
    black_is_not_0 = levels[0] > 0 and levels.min() == 0
    unseen = ((levels > 0) & (levels < 16)).any()  # nobody picks such grays to show classes
    return bool((gray and unseen) or (black_is_not_0 and (gray or len(used) == 2)))


def _require_size(found: tuple[int, ...], size: tuple[int, int]) -> None:
    if tuple(found) != tuple(size):
        raise HemalumError(
            f"the mask is {found[0]} x {found[1]} pixels, but its image is {size[0]} x {size[1]}"
        )


def _require_fits(width: int, height: int) -> None:
    if width * height > MAX_WHOLE_PIXELS:
        raise HemalumError(
            f"the mask is over the limit of {MAX_WHOLE_PIXELS // 10**6} megapixels in one piece; "
            "save it as a tiled TIFF"
        )


def _open_tiff(path: Path, size: tuple[int, int]) -> LabelPlane:
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        _require_size((page.imagewidth, page.imagelength), size)
        if tiff.series[0].size > page.size:
            raise HemalumError("the mask is a stack of images; save one image of numbers")
        if not page.is_tiled or page.samplesperpixel > 1:
            _require_fits(*size)
            pixels = page.asarray()
            return LabelPlane.of(
                whole_numbers(np.moveaxis(pixels, 0, 2) if page.axes == "SYX" else pixels)
            )
        width, height, decode = page.tilewidth, page.tilelength, page.decode
        offsets, counts = page.dataoffsets, page.databytecounts
    _require_fits(width, height)
    across = -(-size[0] // width)
    if len(offsets) < across * -(-size[1] // height):
        raise ValueError("tiles are missing")

    # Keyed by the packed bytes, so the many identical tiles of a slide's mask are decoded once.
    @functools.lru_cache(max(1, _CACHE_BYTES // (width * height)))
    def unpack(data: bytes) -> Array:
        if not data:
            return np.zeros((height, width), np.uint8)
        return whole_numbers(np.asarray(decode(data, 0)[0])[0, :, :, 0])

    def chunk(column: int, row: int) -> Array:
        index = row * across + column
        try:
            with path.open("rb") as file:
                file.seek(offsets[index])
                data = file.read(min(counts[index], 16 * width * height + 4096))
            if len(data) < counts[index]:
                raise ValueError("the file is cut off")
            return unpack(data)
        except (ValueError, RuntimeError) as error:
            raise HemalumError(f"{path}: the mask cannot be read ({error})") from error

    return LabelPlane(*size, width, height, chunk)
