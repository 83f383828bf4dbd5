"""Images that are held whole: arrays, and PNG, JPEG, BMP and WebP files."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import (
    BmpImagePlugin,
    ExifTags,
    Image,
    Jpeg2KImagePlugin,
    JpegImagePlugin,
    PngImagePlugin,
    TiffImagePlugin,
    WebPImagePlugin,
)

from hemalum.core.arrays import RGB, Array
from hemalum.core.errors import HemalumError
from hemalum.slides.jpeg import decode_jpeg
from hemalum.slides.layers import Layer, Source, require_fits_memory
from hemalum.slides.pixel_size import from_resolution
from hemalum.slides.pixels import NEEDS_COLOR, full_scale, over_white, to_bytes

_DECODERS = (
    PngImagePlugin.PngImageFile,
    JpegImagePlugin.JpegImageFile,
    BmpImagePlugin.BmpImageFile,
    TiffImagePlugin.TiffImageFile,
    Jpeg2KImagePlugin.Jpeg2KImageFile,
    WebPImagePlugin.WebPImageFile,
)
_BAND_ROWS = 512
_EXIF_MARKS = (b"eXIf", b"Raw profile type exif", b"XML:com.adobe.xmp")


def open_array(array: Array) -> Source:
    rgb = as_rgb(array)
    height, width = rgb.shape[:2]
    return Source((Layer(width, height, width, height, lambda *_: rgb),), "array")


def as_rgb(array: Array) -> RGB:
    """8-bit RGB from rows x columns x RGB or RGBA, of whole numbers up to 16 bits or of floats."""
    if array.ndim == 2 or (array.ndim == 3 and array.shape[2] < 3):
        raise HemalumError(f"the image has one gray channel; {NEEDS_COLOR}")
    if array.ndim != 3 or array.shape[2] > 4 or array.size == 0:
        raise HemalumError(f"the array's shape is {array.shape}, not (rows, columns, 3)")
    rgb = to_bytes(array[..., :3], full_scale(array[..., :3]))
    if array.shape[2] == 4:
        return over_white(np.dstack([rgb, to_bytes(array[..., 3], full_scale(array[..., 3]))]))
    return rgb


def open_picture(path: Path) -> Source:
    """Decode the whole file, turned as its EXIF orientation says."""
    with _open_header(path) as image:
        require_fits_memory(*image.size)
        if Image.getmodebase(image.mode) == "L" and image.mode != "P":
            raise HemalumError(f"the image has one gray channel; {NEEDS_COLOR}")
        data = path.read_bytes() if image.format in ("PNG", "JPEG") else b""
        pixels = _decode(image, data)
        # Pillow would decode a PNG again, to look for a late EXIF chunk.
        bare = image.format == "PNG" and not any(mark in data for mark in _EXIF_MARKS)
        orientation = 1 if bare else image.getexif().get(ExifTags.Base.Orientation, 1)
        across, down = image.info.get("dpi", (0, 0))
        return replace(
            open_array(upright(pixels, orientation)),
            format=str(image.format).lower(),
            pixel_size=from_resolution(float(across), float(down), "inch"),
        )


def upright(pixels: Array, orientation: int) -> Array:
    """The image as a viewer shows it, given its EXIF or TIFF orientation (1 to 8)."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return np.ascontiguousarray(pixels)


def _open_header(path: Path) -> Image.Image:
    # Not `Image.open`, whose size limit is global and below real stitched images. Ours comes next.
    with path.open("rb") as file:
        head = file.read(16)
    for decoder in _DECODERS:
        _, accepts = Image.OPEN[str(decoder.format)]
        if accepts and accepts(head) is True:
            return decoder(path)
    raise HemalumError("not an image or slide in a format that can be read")


def _decode(image: Image.Image, data: bytes) -> Array:
    if image.format == "JPEG" and image.mode == "RGB":
        return decode_jpeg(data)
    stored = str(image.tile[0].args) if image.format == "PNG" else ""  # type: ignore[attr-defined]
    if stored == "RGB" or ";16" in stored:
        import imagecodecs

        # Pillow is slower, and keeps the high bytes only, which leaves 12-bit data nearly black.
        return imagecodecs.png_decode(data)
    image.load()
    rgb: RGB = np.empty((image.height, image.width, 3), np.uint8)
    for top in range(0, image.height, _BAND_ROWS):  # in bands, to spare whole copies
        band = image.crop((0, top, image.width, min(top + _BAND_ROWS, image.height)))
        rgb[top : top + _BAND_ROWS] = over_white(np.asarray(band.convert("RGBA")))
    return rgb
