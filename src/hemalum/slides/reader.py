"""One reader for slides, images and arrays."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from hemalum.core.arrays import RGB, Array, Box
from hemalum.core.errors import HemalumError, UsageError
from hemalum.slides.discovery import find_slides, is_zarr
from hemalum.slides.formats import PHOTOS, TIFFS, refusal
from hemalum.slides.layers import ChunkCache, Layer, Source, scene_index
from hemalum.slides.pictures import open_array, open_picture
from hemalum.slides.pixel_size import square
from hemalum.slides.pixels import not_brightfield
from hemalum.slides.resample import axis_taps, resample

MAX_SLIDE_PIXELS = 200_000_000_000

# A layer this much coarser than asked for still serves: "40x" pixels of 0.263 µm are read at half
# size when 0.5 µm is wanted.
_COARSER = 1.06
_LARGEST_PLAIN_IMAGE = 64_000_000  # pixels
_BLOCK = 3072  # source pixels a side that are resampled at a time
_GLANCE = 512  # pixels a side of the view that shows whether the image is brightfield
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


class Level(NamedTuple):
    """One stored resolution."""

    width: int
    height: int
    downsample: float


class Slide:
    """An image of any size, read as 8-bit RGB at any scale, from any thread. See `open_slide`."""

    def __init__(
        self, source: Source, path: Path | None, mpp: float | None, scene: int | None = None
    ) -> None:
        self._source = source
        self._cache = ChunkCache(source.layers[0])
        self.cache: dict[Any, Any] = {}  # what jobs keep of it, under keys of their own
        self.path = path
        self.location = path and path.absolute()  # the working folder may change
        self.files = source.files or ((path,) if path else ())
        self.scenes = source.scenes
        self.scene = scene if source.scenes > 1 else None
        self.format = source.format
        self.offset = source.offset
        self.levels = tuple(Level(e.width, e.height, e.downsample) for e in source.layers)
        self.width, self.height, _ = self.levels[0]
        # A slide's results are streamed and tiled; a plain image's may be held whole.
        large = path is not None and self.width * self.height > _LARGEST_PLAIN_IMAGE
        self.is_slide = source.tiled or len(self.levels) > 1 or large
        self.mpp = mpp
        self.mpp_source: Literal["option", "file", "unknown"] = "option" if mpp else "unknown"
        if mpp is None and source.pixel_size:
            self.mpp, self.mpp_source = square(source.pixel_size), "file"

    def bounds(self, downsample: float = 1.0) -> Box:
        """The whole image in the grid shrunk by `downsample`; sizes are rounded up."""
        width, height = (math.ceil(side / downsample - 1e-9) for side in (self.width, self.height))
        return Box(0, 0, max(1, width), max(1, height))

    def read(self, box: Box, downsample: float = 1.0) -> RGB:
        """A new array of `box`, in the grid of the image shrunk by `downsample`.

        Output column `j` averages the full-resolution columns from `(box.x + j) * downsample` up to
        the next, whatever box it is read in. What is outside the image, transparent or unscanned is
        white. Damage in the file raises `HemalumError`.
        """
        layer, shrink = self._layer_for(downsample)
        inside = box.clipped(self.bounds(downsample))
        ratio = downsample / (layer.downsample * shrink)
        # Whole strips at a time where there are strips, and never much more than a block.
        source_width = max(_BLOCK, layer.chunk_width // shrink)
        source_height = _BLOCK**2 / max(_BLOCK, min(source_width, inside.width * ratio))
        width, height = math.ceil(source_width / ratio), math.ceil(source_height / ratio)
        with _plain_errors():
            if inside == box and 0 < box.width <= width and 0 < box.height <= height:
                return self._read_block(layer, shrink, box, downsample)
            out = np.full((box.height, box.width, 3), 255, np.uint8)
            for y in range(inside.y, inside.bottom, height):
                for x in range(inside.x, inside.right, width):
                    block = Box(x, y, width, height).clipped(inside)
                    pixels = self._read_block(layer, shrink, block, downsample)
                    out[block.relative_to(box).slices] = pixels
            return out

    def full_resolution_only(self) -> "Slide":
        """The same slide without its pyramid. Closing either one closes both."""
        source = replace(self._source, layers=self._source.layers[:1])
        return Slide(
            source, self.path, self.mpp if self.mpp_source == "option" else None, self.scene
        )

    def close(self) -> None:
        self._cache.clear()
        self._source.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        """A file is opened again where it is unpickled; only an array takes its pixels along."""
        mpp = self.mpp if self.mpp_source == "option" else None
        source = self.read(self.bounds()) if self.location is None else self.location
        return partial(open_slide, mpp=mpp, scene=self.scene), (source,)

    def __repr__(self) -> str:
        return f"<Slide {self.path or 'array'}: {self.width} x {self.height}, mpp={self.mpp}>"

    def _layer_for(self, downsample: float) -> tuple[Layer, int]:
        """The coarsest layer, and reduction within it, that has the detail asked for."""
        limit = max(1.0, downsample * _COARSER)
        layer = [each for each in self._source.layers if each.downsample <= limit][-1]
        return layer, max(s for s in layer.shrinks if s * layer.downsample <= limit)

    def _read_block(self, layer: Layer, shrink: int, box: Box, downsample: float) -> RGB:
        width, height = -(-layer.width // shrink), -(-layer.height // shrink)
        ratio_x, ratio_y = (downsample / (scale * shrink) for scale in layer.scale)
        if ratio_x == ratio_y == 1 and box.right <= width and box.bottom <= height:
            return self._cache.region(layer, shrink, box)
        across = axis_taps(box.x, box.width, ratio_x, width)
        down = axis_taps(box.y, box.height, ratio_y, height)
        needed = Box(across.start, down.start, across.length, down.length)
        return resample(self._cache.region(layer, shrink, needed), across, down)


def open_slide(
    source: str | PathLike[str] | Array | Slide,
    *,
    mpp: float | None = None,
    scene: int | None = None,
) -> Slide:
    """Open a brightfield slide or image.

    Parameters
    ----------
    source
        A file, the folder of one DICOM, MIRAX or OME-Zarr slide, or an array of rows x columns x
        RGB(A). A slide that is already open is returned as it is.
    mpp
        The pixel size in µm. It overrides the file's.
    scene
        Which scanned area, from 1, of a file that holds several.

    Raises
    ------
    HemalumError
        If the input is missing, damaged, too large, or not brightfield color.
    """
    if mpp is not None and not 0 < mpp < math.inf:
        raise UsageError(f"the pixel size must be a positive number of µm, not {mpp}")
    if isinstance(source, Slide):
        if mpp not in (None, source.mpp):
            raise UsageError("an open slide has its pixel size already; give mpp to open_slide")
        return source
    with _plain_errors():
        if isinstance(source, str | PathLike):
            path = _slide_file(Path(source))
            opened = _open_file(path, scene)
        else:
            path, opened = None, open_array(np.asarray(source))
        try:
            scene_index(opened.scenes, scene)
            slide = Slide(opened, path, mpp, scene)
            if slide.width * slide.height > MAX_SLIDE_PIXELS:
                raise HemalumError(
                    f"the slide claims {slide.width:,} x {slide.height:,} pixels, over the limit "
                    f"of {MAX_SLIDE_PIXELS // 10**9} gigapixels"
                )
            _require_brightfield(slide, opened.separate_channels)
        except BaseException:
            opened.close()
            raise
    return slide


def count_scenes(path: Path) -> int:
    """How many scanned areas a file holds. One that does not open has one, which fails."""
    with suppress(Exception):
        if is_zarr(path):
            from hemalum.slides import ome_zarr

            return ome_zarr.count_scenes(path)
        if path.suffix.lower() == ".czi":
            from hemalum.slides import czi

            return czi.count_scenes(path)
        if path.suffix.lower() in TIFFS:
            from hemalum.slides import tiff

            count = tiff.count_scenes(path)
            return count if count == 1 or not _vendor(path) else 1
    return 1


def _vendor(path: Path) -> str | None:
    """The scanner whose format this is, unless tifffile reads that better than OpenSlide."""
    from openslide import OpenSlide

    vendor = OpenSlide.detect_format(path)
    return None if vendor in ("aperio", "generic-tiff") else vendor


def _slide_file(path: Path) -> Path:
    if not path.exists():
        raise HemalumError("no such file")
    if not path.is_dir():
        return path
    slides = find_slides(path)
    if len(slides) != 1:
        raise HemalumError(f"the folder holds {len(slides)} slides, not one")
    return slides[0]


def _open_file(path: Path, scene: int | None) -> Source:
    # Each library takes a while to import, and a photograph needs none.
    if path.is_dir():
        from hemalum.slides.ome_zarr import open_ome_zarr

        return open_ome_zarr(path, scene)
    with path.open("rb") as file:
        head = file.read(132)
    suffix = path.suffix.lower()
    if not head:
        raise HemalumError(refusal(suffix) or "the file is empty")
    is_tiff = head[:4] in _TIFF_SIGNATURES
    # A .mrxs file is itself a JPEG, of the slide's preview.
    if not is_tiff and suffix in PHOTOS:
        return open_picture(path)
    if head.startswith(b"ZISRAWFILE"):
        from hemalum.slides.czi import open_czi

        return open_czi(path, scene)

    from hemalum.slides.tiff import open_tiff
    from hemalum.slides.vendor import open_vendor

    if vendor := _vendor(path):
        return open_vendor(path, vendor)
    if cause := refusal(suffix):
        raise HemalumError(cause)
    if suffix == ".mrxs":
        raise HemalumError(f"the MIRAX slide's folder of data, {path.stem}, is missing or damaged")
    if suffix == ".ndpi":
        raise HemalumError("the NDPI slide is cut off or damaged")
    if head[128:] == b"DICM" and not is_tiff:
        raise HemalumError("the DICOM file is not a whole-slide image, or is damaged")
    return open_tiff(path, scene) if is_tiff else open_picture(path)


def _require_brightfield(slide: Slide, separate_channels: bool) -> None:
    """One bright, colored glance settles it; before refusing, look at the whole image."""
    width, height, downsample = slide.levels[-1]
    places = [(u, v) for u in (3, 2, 4, 1, 5) for v in (3, 2, 4, 1, 5)]
    for u, v in places if width * height > len(places) * _GLANCE**2 else places[:1]:
        box = Box(width * u // 6, height * v // 6, 0, 0).grown(_GLANCE // 2)
        glance = slide.read(box.clipped(Box(0, 0, width, height)), downsample)[::4, ::4]
        planes = np.moveaxis(glance, 2, 0).copy()  # NumPy is slow along a short last axis
        if np.ptp(planes, axis=0).max() > 2 and np.median(planes.min(axis=0)) >= 60:
            return
    downsample = max(1, max(slide.width, slide.height) // (2 * _GLANCE))
    view = slide.read(slide.bounds(downsample), downsample)
    if reason := not_brightfield(view, separate_channels=separate_channels):
        raise HemalumError(reason)


@contextmanager
def _plain_errors() -> Iterator[None]:
    """Five libraries parse these files, and a damaged one can make them raise nearly anything."""
    try:
        yield
    except (HemalumError, MemoryError):
        raise
    except PermissionError as error:
        raise HemalumError("no permission to read it") from error
    except Exception as error:
        cause = " ".join(str(error).split()) or type(error).__name__
        raise HemalumError(f"the file is cut off, damaged or unsupported: {cause}") from error
