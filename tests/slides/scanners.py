"""Small slides laid out as scanners write them, after OpenSlide's notes on each format.

Each has pixels of 0.25 µm, a pyramid, and a pure red label or macro photograph.
"""

import base64
import io
import re
import struct

import cv2
import numpy as np
import tifffile
from PIL import Image

TILE = 128
RED = np.full((96, 256, 3), (255, 0, 0), np.uint8)
TILED = {"tile": (TILE, TILE), "compression": "jpeg", "metadata": None}


def shrunk(rgb, factor):
    """A pyramid level, with its size rounded up."""
    padded = np.pad(rgb, [(0, -side % factor) for side in rgb.shape[:2]] + [(0, 0)], "edge")
    return cv2.resize(padded, None, None, 1 / factor, 1 / factor, cv2.INTER_AREA)


def whole_tiles(rgb, tile=TILE):
    pads = [(0, -side % tile) for side in rgb.shape[:2]]
    return np.pad(rgb, [*pads, (0, 0)], constant_values=255)


def _jpeg(rgb, **options):
    Image.fromarray(rgb).save(data := io.BytesIO(), "JPEG", quality=95, subsampling=0, **options)
    return data.getvalue()


def write_ndpi(path, rgb):
    """Hamamatsu: one JPEG with restart markers for each level, and offsets of 64 bits.

    The width is a multiple of 128. A second focal plane, which is red, comes first.
    """
    pages = [(np.full_like(rgb, RED[0, 0]), 40, -1200), (rgb, 40, 0), (shrunk(rgb, 4), 10, 0)]
    data, link = bytearray(b"II*\0" + bytes(8)), 4
    for image, lens, focus in [*pages, (RED, -1, 0)]:
        jpeg, start = _jpeg(image, restart_marker_blocks=4 * (lens > 0)), len(data)
        data += jpeg + bytes(len(jpeg) % 2) + struct.pack("<II", 1000 * abs(lens), 1)
        height, width, resolution = *image.shape[:2], len(data) - 8
        runs = [jpeg.index(b"\xff\xda") + 14]  # where each run between restart markers starts
        runs += [marker.end() for marker in re.finditer(b"\xff[\xd0-\xd7]", jpeg)]
        listed = len(data) if runs[1:] else runs[0]
        data += struct.pack(f"<{len(runs)}I", *runs)
        tags = [
            *[(256, "I", width), (257, "I", height), (259, "H", 7), (262, "H", 6)],
            *[(273, "I", start), (277, "H", 3), (278, "I", height), (279, "I", len(jpeg))],
            *[(282, "R", resolution), (283, "R", resolution), (296, "H", 3)],
            *[(65420, "I", 1), (65421, "f", lens), (65424, "i", focus), (65426, "I", listed)],
        ]
        struct.pack_into("<Q", data, link, len(data))
        data += struct.pack("<H", len(tags))
        for tag, kind, value in tags:
            count = len(runs) if tag == 65426 else 1
            data += struct.pack("<HHI", tag, {"H": 3, "I": 4, "R": 5, "i": 9, "f": 11}[kind], count)
            data += struct.pack("<" + kind.replace("R", "I"), value).ljust(4, b"\0")
        link = len(data)
        data += bytes(8 + 4 * len(tags))  # the next page's place, then each value's high bits
    path.write_bytes(data)
    return path


def write_vms(path, rgb):
    """Hamamatsu's older form: an index, the left and right halves, a map and a macro."""
    (height, width), stem = rgb.shape[:2], path.stem
    parts = {"ImageFile": rgb[:, : width // 2], "ImageFile(1,0)": rgb[:, width // 2 :]}
    parts |= {"MapFile": shrunk(rgb, 8), "MacroImage": RED}
    text = "[Virtual Microscope Specimen]\nNoLayers=1\nNoJpegColumns=2\nNoJpegRows=1\n"
    text += f"PhysicalWidth={250 * width}\nPhysicalHeight={250 * height}\n"
    for number, (key, image) in enumerate(parts.items()):
        path.with_name(f"{stem}_{number}.jpg").write_bytes(_jpeg(image, restart_marker_blocks=4))
        text += f"{key}={stem}_{number}.jpg\n"
    path.write_text(text)
    return path


def write_scn(path, rgb, *, corner=(1003, 2001), others=(), light="brightfield"):
    """Leica: scanned regions at their places on the glass, after a photograph of all of it.

    `others` are more regions, as (pixels, corner). The file's lengths are in nanometers.
    """
    glass = (1_500_000, 2_000_000)
    images = [([RED], (*glass, 0, 0), "brightfield")]
    for pixels, (x, y) in [(rgb, corner), *others]:
        view = [250 * length for length in (*pixels.shape[1::-1], x, y)]
        images.append(([shrunk(pixels, factor) for factor in (1, 4, 16)], view, light))
    xml, pages = "", []
    for levels, view, source in images:
        xml += "<image><pixels>"
        for r, level in enumerate(levels):
            xml += f'<dimension sizeX="{level.shape[1]}" sizeY="{level.shape[0]}" r="{r}" '
            xml += f'ifd="{len(pages)}"/>'
            pages.append((level, 1e7 * level.shape[1] / view[0]))
        xml += '</pixels><view sizeX="{}" sizeY="{}" offsetX="{}" offsetY="{}"/>'.format(*view)
        xml += (
            "<scanSettings><objectiveSettings><objective>40</objective></objectiveSettings>"
            f"<illuminationSettings><illuminationSource>{source}</illuminationSource>"
            "</illuminationSettings></scanSettings></image>"
        )
    xml = (
        '<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">'
        f'<collection sizeX="{glass[0]}" sizeY="{glass[1]}">{xml}</collection></scn>'
    )
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for number, (level, per_cm) in enumerate(pages):
            scale = {"resolution": (per_cm, per_cm), "resolutionunit": "centimeter"}
            tiff.write(level, description=None if number else xml, **scale, **TILED)
    return path


def write_bif(path, rgb, *, overlap=16):
    """Ventana: camera frames stored side by side, overlaps and all, and a list of their joints.

    Each side of `rgb` is `overlap` more than a multiple of `TILE - overlap`.
    """
    step = TILE - overlap
    down, across = (side // step for side in rgb.shape[:2])
    y, x = ((np.arange(n)[:, None] * step + np.arange(TILE)).ravel() for n in (down, across))
    # Frames are numbered from the bottom left, to and fro.
    number = np.arange(1, down * across + 1).reshape(down, across)
    number[1::2] = number[1::2, ::-1]
    joints = [
        f'<TileJointInfo FlagJoined="1" Confidence="100" Direction="{way}" Tile1="{first}" '
        f'Tile2="{second}" OverlapX="{dx}" OverlapY="{dy}"/>'
        for way, firsts, seconds, dx, dy in [
            ("RIGHT", number[:, :-1], number[:, 1:], overlap, 0),
            ("UP", number[:-1], number[1:], 0, overlap),
        ]
        for first, second in zip(firsts.flat, seconds.flat, strict=True)
    ]
    stitching = (
        f'<EncodeInfo><SlideStitchInfo><ImageInfo AOIScanned="1" Width="{TILE}" Height="{TILE}" '
        f'NumRows="{down}" NumCols="{across}" Pos-X="0" Pos-Y="0">{"".join(joints)}</ImageInfo>'
        '</SlideStitchInfo><AoiOrigin><AOI0 OriginX="0" OriginY="0"/></AoiOrigin></EncodeInfo>'
    )
    scan = '<Metadata><iScan Magnification="40" ScanRes="0.25" Z-layers="1"/></Metadata>'
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        tiff.write(RED, description="Label_Image", extratags=[_xmp(scan)], metadata=None)
        tiff.write(RED, description="Thumbnail", metadata=None)
        for level in range(3):
            tiff.write(
                whole_tiles(shrunk(rgb[y][:, x], 2**level)),
                description=f"level={level} mag={40 / 2**level:g} quality=95",
                extratags=[] if level else [_xmp(stitching)],
                **TILED,
            )
    return path


def _xmp(xml):
    return 700, "B", len(xml), xml.encode()


def write_philips(path, rgb, *, skip=()):
    """Philips: every level padded to whole tiles, so that only the XML gives its scale.

    Each (column, row) in `skip` is a full-resolution tile that was not scanned.
    """

    def attribute(name, value):
        return f'<Attribute Name="{name}">{value}</Attribute>'

    def array(name, kind, items):
        objects = "".join(f'<DataObject ObjectType="{kind}">{item}</DataObject>' for item in items)
        return attribute(name, f"<Array>{objects}</Array>")

    factors = (1, 2, 4, 8)
    spacings = [attribute("DICOM_PIXEL_SPACING", f'"{f / 4000}" "{f / 4000}"') for f in factors]
    scan = attribute("PIM_DP_IMAGE_TYPE", "WSI") + spacings[0]
    scan += array("PIIM_PIXEL_DATA_REPRESENTATION_SEQUENCE", "PixelDataRepresentation", spacings)
    label = attribute("PIM_DP_IMAGE_TYPE", "LABELIMAGE")
    label += attribute("PIM_DP_IMAGE_DATA", base64.b64encode(_jpeg(RED)).decode())
    images = array("PIM_DP_SCANNED_IMAGES", "DPScannedImage", [scan, label])
    xml = f'<?xml version="1.0"?><DataObject ObjectType="DPUfsImport">{images}</DataObject>'
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for factor in factors:
            level, first = whole_tiles(shrunk(rgb, factor)), factor == 1
            tiles = (
                None if first and (x, y) in skip else level[y * TILE :, x * TILE :][:TILE, :TILE]
                for y, x in np.ndindex(len(level) // TILE, level.shape[1] // TILE)
            )
            tiff.write(
                tiles,
                shape=level.shape,
                dtype="uint8",
                description=xml if first else f"level={factor}",
                software="Philips DP v1.0",
                subfiletype=int(not first),
                **TILED,
            )
        tiff.write(RED, description="Macro", subfiletype=1, metadata=None)
    return path
