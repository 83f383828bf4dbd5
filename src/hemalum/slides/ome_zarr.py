"""OME-Zarr of any version, with one image or the several that `bioformats2raw` writes."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from hemalum.core.arrays import RGB, Array
from hemalum.core.errors import HemalumError
from hemalum.slides.channels import require_one_plane, rgb_order
from hemalum.slides.discovery import is_associated
from hemalum.slides.layers import Layer, Source, level_scale, require_fits_memory, scene_index
from hemalum.slides.pixel_size import PixelSize, from_lengths, in_microns
from hemalum.slides.pixels import sampled_scale, to_bytes

_MIN_CHUNK = 512  # smaller ones are read in groups


def count_scenes(path: Path) -> int:
    return len(_images(path))


def open_ome_zarr(path: Path, scene: int | None) -> Source:
    images = _images(path)
    image = images[scene_index(len(images), scene)]
    pyramid = _attributes(image)["multiscales"][0]
    # Before version 0.4 an axis is only a name, and before 0.3 there are always these five.
    axes = [a if isinstance(a, dict) else {"name": a} for a in pyramid.get("axes", "tczyx")]
    names = ["c" if a.get("type") == "channel" else a["name"].lower() for a in axes]
    arrays: list[Any] = [image[level["path"]] for level in pyramid["datasets"]]
    sizes = dict(zip(names, arrays[0].shape, strict=True))
    shown = _attributes(image).get("omero", {}).get("channels", ())
    hints = ([str(channel.get(key, "")) for channel in shown] for key in ("label", "color"))
    order = rgb_order(sizes.get("c", 1), *hints)
    require_one_plane(math.prod(n for name, n in sizes.items() if name not in ("x", "y", "c")))
    full = sizes["x"], sizes["y"]
    levels = [_level(array, names, order) for array in arrays]
    _, chunk, samples = levels[0]
    grid = (-(-side // step) for side, step in zip(full, chunk, strict=True))
    white = 255 if arrays[0].dtype == np.uint8 else sampled_scale(samples, *grid)

    def layer(size: tuple[int, int], chunk: tuple[int, int], samples: Callable) -> Layer:
        def decode(column: int, row: int, shrink: int) -> RGB | None:
            # A chunk that was never written reads as zeros.
            return to_bytes(read, white) if (read := samples(column, row)).any() else None

        return Layer(*size, *chunk, decode, level_scale(full, size))

    return Source(
        tuple(layer(*level) for level in levels),
        format="ome-zarr",
        pixel_size=_pixel_size(pyramid, axes, names),
        tiled=True,
        scenes=len(images),
        separate_channels=True,
    )


def _attributes(group: zarr.Group) -> Any:
    return group.attrs.get("ome", group.attrs)  # one level down since version 0.5


def _images(path: Path) -> list[zarr.Group]:
    root = zarr.open_group(zarr.storage.LocalStore(path, read_only=True), mode="r")
    if "multiscales" in _attributes(root):
        return [root]
    numbered = sorted((each.name for each in path.iterdir() if each.name.isdecimal()), key=int)
    groups: list[Any] = [root[name] for name in numbered]
    images = [
        group
        for group in groups
        for pyramid in _attributes(group).get("multiscales", ())[:1]
        if not is_associated(pyramid.get("name") or "")
    ]
    if not images:
        raise HemalumError("the Zarr folder holds no OME image; of a plate, name a field's folder")
    return images


def _level(
    array: zarr.Array, axes: list[str], order: list[int]
) -> tuple[tuple[int, int], tuple[int, int], Callable[[int, int], Array]]:
    """An array's size, the size of its chunks, and what reads one as rows x columns x RGB."""
    if "pickle" in str(array.metadata).lower():
        raise HemalumError("the Zarr array is stored as Python pickles, which could run any code")
    x, y = axes.index("x"), axes.index("y")
    width, height = (array.chunks[i] * -(-_MIN_CHUNK // array.chunks[i]) for i in (x, y))
    require_fits_memory(math.prod(array.chunks) // array.chunks[y] // 3 + 1, array.chunks[y])
    kept = [axis for axis in axes if axis in ("x", "y", "c")]

    def samples(column: int, row: int) -> Array:
        window = {
            "x": slice(column * width, (column + 1) * width),
            "y": slice(row * height, (row + 1) * height),
            "c": slice(None),
        }
        read = np.asarray(array[tuple(window.get(axis, 0) for axis in axes)])
        planes = read.transpose([kept.index(axis) for axis in "cyx"])
        return np.stack([planes[channel] for channel in order], axis=2)

    return (array.shape[x], array.shape[y]), (width, height), samples


def _pixel_size(pyramid: Any, axes: list[Any], names: list[str]) -> PixelSize | None:
    """The first level's scale, times any that all levels share."""
    steps = (
        each.get("coordinateTransformations", ()) for each in (pyramid["datasets"][0], pyramid)
    )
    scales = [step["scale"] for some in steps for step in some if "scale" in step]
    across, down = (
        in_microns(math.prod(scale[i] for scale in scales), axes[i].get("unit", ""))
        for i in map(names.index, "xy")
    )
    return from_lengths(across, down) if scales else None
