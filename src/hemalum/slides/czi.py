"""Zeiss CZI, through Zeiss's own library, which lays a scene's overlapping fields in place."""

import math
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from defusedxml import ElementTree
from pylibCZIrw import czi

from hemalum.core.arrays import RGB, Array, Box
from hemalum.slides.channels import require_one_plane, rgb_order
from hemalum.slides.layers import Layer, Source, require_fits_memory, scene_index
from hemalum.slides.pixel_size import PixelSize, from_lengths
from hemalum.slides.pixels import sampled_scale, to_bytes

_CHUNK = 1024
_FIELD_CACHE = czi.CacheOptions(max_memory_usage=64 << 20)  # a field spans several chunks


def count_scenes(path: Path) -> int:
    with czi.open_czi(str(path)) as file:
        return len(_scenes(file))


def open_czi(path: Path, scene: int | None) -> Source:
    """Open one scene, with as much of a pyramid as it has. Labels are attachments, never read."""
    with ExitStack() as stack:
        masked = czi.ReaderOptions(enable_mask_awareness=True)
        file = stack.enter_context(
            czi.open_czi(str(path), cache_options=_FIELD_CACHE, reader_options=masked)
        )
        scenes = _scenes(file)
        number, area = scenes[scene_index(len(scenes), scene)]
        metadata = ElementTree.fromstring(file.raw_metadata)
        sizes = {key: end - start for key, (start, end) in file.total_bounding_box.items()}
        channels = [0]
        if file.get_channel_pixel_type(0).startswith("Gray"):
            listed = metadata.iterfind("Metadata/Information/Image/Dimensions/Channels/Channel")
            channels = rgb_order(sizes["C"], [channel.get("Name", "") for channel in listed])
        require_one_plane(math.prod(n for k, n in sizes.items() if k not in "XY") // len(channels))

        def samples(column: int, row: int, factor: int = 1, unscanned: int = 0) -> Array:
            side = _CHUNK * factor
            box = Box(area.x + column * side, area.y + row * side, side, side).clipped(area)
            roi = (box.x, box.y, *(-(-length // factor) * factor for length in box[2:]))
            options = {"scene": number, "zoom": 1 / factor, "background_pixel": (unscanned,) * 3}
            planes = [file.read(roi, {"C": channel}, **options) for channel in channels]
            read = (
                cv2.merge(planes) if len(planes) > 1 else cv2.cvtColor(planes[0], cv2.COLOR_BGR2RGB)
            )
            # The library rounds a size down where a third is not exact in floating point.
            short = np.subtract((roi[3] // factor, roi[2] // factor, 3), read.shape).clip(0)
            return np.pad(read, [(0, n) for n in short], "edge") if short.any() else read

        eight_bits = file.get_channel_pixel_type(0) in ("Bgr24", "Gray8")
        grid = -(-area.width // _CHUNK), -(-area.height // _CHUNK)
        white = 255 if eight_bits else sampled_scale(samples, *grid)

        def layer(factor: int) -> Layer:
            def decode(column: int, row: int, shrink: int) -> RGB:
                return to_bytes(samples(column, row, factor, unscanned=1), white)

            width, height = -(-area.width // factor), -(-area.height // factor)
            return Layer(width, height, _CHUNK, _CHUNK, decode, (factor, factor))

        return Source(
            tuple(map(layer, _factors(file, number))),
            format="czi",
            pixel_size=_pixel_size(metadata),
            tiled=True,
            scenes=len(scenes),
            separate_channels=len(channels) > 1,
            close=stack.pop_all().close,
        )


def _scenes(file: czi.CziReader) -> list[tuple[int | None, Box]]:
    scenes: list[Any] = sorted(file.scenes_bounding_rectangle_no_pyramid.items())
    scenes = scenes or [(None, file.total_bounding_rectangle_no_pyramid)]
    return [(number, Box(*area)) for number, area in scenes]


def _factors(file: czi.CziReader, scene: int | None) -> list[int]:
    """The downsamples at which a scene is stored."""
    found = {1}

    def note(_: int, block: Any) -> bool:
        require_fits_memory(block.physicalSize.w, block.physicalSize.h)
        # Slivers at the edge are too small to tell their factor by.
        stored, covered = block.physicalSize, block.logicalRect
        if max(stored.w, stored.h) >= 64 and block.coordinate.to_dict().get("S", scene) == scene:
            ratio = max(covered.w, covered.h) / max(stored.w, stored.h)
            powers = (base ** max(0, round(math.log(ratio, base))) for base in (2, 3))
            found.add(min(powers, key=lambda factor: abs(factor - ratio)))
        return True

    file.enumerate_subblocks(note)
    return sorted(found)


def _pixel_size(metadata: Any) -> PixelSize | None:
    across, down = (
        float(metadata.findtext(f"Metadata/Scaling/Items/Distance[@Id='{axis}']/Value") or 0)
        for axis in "XY"
    )
    return from_lengths(across, down, "m")
