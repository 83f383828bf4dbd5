"""Pictures and slide files for tests."""

import io
import struct

import cv2
import numpy as np
import tifffile
from PIL import Image

from hemalum.slides.reader import open_slide


def picture(width=300, height=200, seed=0):
    """Purple and pink blotches in 64 colors, so that a palette holds them too."""
    noise = np.random.default_rng(seed).random((height // 12 + 2, width // 12 + 2), np.float32)
    shade = (cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC) * 64).clip(0, 63)
    palette = np.linspace((70, 40, 130), (250, 225, 240), 64).astype(np.uint8)
    return palette[shade.astype(np.intp)]


def whole(source, downsample=1.0):
    with open_slide(source) as slide:
        return slide.read(slide.bounds(downsample), downsample)


def write_svs(path, rgb, *, factors=(4,), mpp="0.25", compression="jpeg"):
    """Aperio's layout: the image, a thumbnail, the levels, then a red label and macro."""
    head = "Aperio Image Library v12\r\n"
    tiled = {"tile": (240, 240), "compression": compression, "metadata": None}
    height, width = rgb.shape[:2]
    red = np.full((height // 2, width // 2, 3), (255, 0, 0), np.uint8)
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(rgb, description=f"{head}{width}x{height}|AppMag = 40|MPP = {mpp}", **tiled)
        tiff.write(rgb[::8, ::8], description=head, metadata=None)
        for factor in factors:
            kept = rgb[: height // factor * factor, : width // factor * factor]
            level = cv2.resize(kept, None, None, 1 / factor, 1 / factor, cv2.INTER_AREA)
            tiff.write(level, description=head, **tiled)
        for name, kind in (("label", 1), ("macro", 9)):
            tiff.write(red, description=f"{head}{name} 1x1", subfiletype=kind, metadata=None)
    return path


def write_mirax(path, rgb, *, skip=(), mpp=0.25):
    """A one-level MIRAX slide of 128-pixel PNG tiles, without each (column, row) in `skip`."""
    folder = path.with_suffix("")
    folder.mkdir(parents=True)
    Image.fromarray(rgb[::8, ::8]).save(path, "JPEG")
    across, down = rgb.shape[1] // 128, rgb.shape[0] // 128
    data, items = io.BytesIO(), []
    for row, column in np.ndindex(down, across):
        if (column, row) not in skip:
            start = data.tell()
            Image.fromarray(rgb[row * 128 :, column * 128 :][:128, :128]).save(data, "PNG")
            items += [row * across + column, start, data.tell() - start, 0]
    (folder / "Data0000.dat").write_bytes(data.getvalue())
    # After the version and id: the two tables' places, the level's list, its empty head, its page.
    index = [15, 0, 19, 0, 27, len(items) // 4, 0, *items]
    (folder / "Index.dat").write_bytes(b"01.02id" + struct.pack(f"<{len(index)}i", *index))
    (folder / "Slidedat.ini").write_text(
        f"[GENERAL]\nSLIDE_VERSION=01.02\nSLIDE_ID=id\nIMAGENUMBER_X={across}\n"
        f"IMAGENUMBER_Y={down}\nOBJECTIVE_MAGNIFICATION=20\nCameraImageDivisionsPerSide=1\n"
        "[HIERARCHICAL]\nHIER_COUNT=1\nNONHIER_COUNT=1\nINDEXFILE=Index.dat\n"
        "HIER_0_NAME=Slide zoom level\nHIER_0_COUNT=1\nHIER_0_VAL_0=ZoomLevel_0\n"
        "HIER_0_VAL_0_SECTION=LEVEL_0\nNONHIER_0_NAME=Other\nNONHIER_0_COUNT=1\n"
        "NONHIER_0_VAL_0=Other\n[DATAFILE]\nFILE_COUNT=1\nFILE_0=Data0000.dat\n"
        f"[LEVEL_0]\nOVERLAP_X=0\nOVERLAP_Y=0\nMICROMETER_PER_PIXEL_X={mpp}\n"
        f"MICROMETER_PER_PIXEL_Y={mpp}\nIMAGE_FORMAT=PNG\nIMAGE_FILL_COLOR_BGR=0\n"
        "DIGITIZER_WIDTH=128\nDIGITIZER_HEIGHT=128\nIMAGE_CONCAT_FACTOR=0\n"
    )
    return path


def write_dicom(folder, rgb, *, series="1.2.3", factors=(1, 2), name="{factor}.dcm", philips=False):
    """A whole-slide DICOM series at 0.5 µm, one uncompressed file for each level.

    Philips counts the padding of the last tiles as part of each level.
    """
    from pydicom import Dataset, FileMetaDataset, uid

    folder.mkdir(parents=True, exist_ok=True)
    for factor in factors:
        level = cv2.resize(rgb, None, None, 1 / factor, 1 / factor, cv2.INTER_AREA)
        height, width = level.shape[:2]
        padded = np.pad(level, ((0, -height % 64), (0, -width % 64), (0, 0)))
        frames = padded.reshape(len(padded) // 64, 64, -1, 64, 3).swapaxes(1, 2)
        file, measures, shared, other = Dataset(), Dataset(), Dataset(), Dataset()
        file.file_meta = FileMetaDataset()
        file.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        file.SOPClassUID = uid.VLWholeSlideMicroscopyImageStorage
        file.SOPInstanceUID, file.SeriesInstanceUID = f"{series}.{factor}", series
        file.StudyInstanceUID, other.SeriesInstanceUID = "1.2", "9.9"
        file.ReferencedSeriesSequence = [other]
        file.ImageType = ["ORIGINAL", "PRIMARY", "VOLUME", "NONE"]
        file.DimensionOrganizationType = "TILED_FULL"
        file.TotalPixelMatrixColumns, file.TotalPixelMatrixRows = (
            padded if philips else level
        ).shape[1::-1]
        file.Rows = file.Columns = 64
        file.NumberOfFrames = frames.shape[0] * frames.shape[1]
        file.SamplesPerPixel, file.PhotometricInterpretation = 3, "RGB"
        file.BitsAllocated, file.BitsStored, file.HighBit = 8, 8, 7
        file.PixelRepresentation = file.PlanarConfiguration = 0
        measures.PixelSpacing = [0.0005 * factor] * 2
        shared.PixelMeasuresSequence = [measures]
        file.SharedFunctionalGroupsSequence = [shared]
        file.PixelData = frames.tobytes()
        file.save_as(folder / name.format(factor=factor), enforce_file_format=True)
    return folder


def claim_size(path, width, height, **tags):
    """Make a TIFF's header claim another size."""
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for name, value in {"ImageWidth": width, "ImageLength": height, **tags}.items():
            tiff.pages.first.tags[name].overwrite(value, dtype="I")
    return path
