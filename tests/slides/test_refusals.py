"""What cannot be read fails quickly, with its cause, and what only looks odd does not."""

import struct
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from hemalum.core.arrays import Box
from hemalum.core.errors import HemalumError
from hemalum.slides.reader import open_slide
from tests.slides.files import claim_size, picture, whole, write_dicom, write_mirax, write_svs

RGB = picture(768, 512)
GRAY = RGB[..., 1]


def refused(source, cause):
    with pytest.raises(HemalumError, match=cause) as caught:
        whole(source)
    assert "\n" not in str(caught.value)


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def test_missing_empty_and_foreign_files(tmp_path):
    refused(tmp_path / "missing.svs", "no such file")
    refused(tmp_path, "0 slides")
    for name, content, cause in [
        ("a.svs", b"", "empty"),
        ("b.svs", b"<html>404</html>", "not an image"),
        ("c.png", b"notes", "not an image"),
        ("d.vsi", b"II*\0", "Olympus VSI.*bfconvert"),
        ("f.avs", b"notes", "Argos AVS.*export"),
        ("g.isyntax", b"<Data", "Philips iSyntax.*isyntax2raw"),
        ("h.czi", b"ZISRAWFILE" + bytes(600), "damaged"),
        ("e.tif", b"II*\0\xff\xff\0\0", "cut off"),
    ]:
        (tmp_path / name).write_bytes(content)
        refused(tmp_path / name, cause)


@pytest.mark.parametrize("share", [0.02, 0.5, 0.97])
@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.bmp", "a.webp", "a.tif", "b.tif", "1.dcm"])
def test_a_cut_off_file_fails(tmp_path, name, share):
    path = tmp_path / name
    if name == "1.dcm":
        write_dicom(tmp_path, RGB, factors=(1,))
    elif name == "b.tif":
        tifffile.imwrite(path, RGB, tile=(128, 128), compression="jpeg")
    else:
        Image.fromarray(RGB).save(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    refused(path, "cut off")


def test_a_slide_cut_off_after_its_full_resolution_fails(tmp_path):
    path = write_svs(tmp_path / "a.svs", RGB)
    with tifffile.TiffFile(path) as tiff:
        end = tiff.pages[2].offset
    path.write_bytes(path.read_bytes()[:end])
    refused(path, "cut off")


@pytest.mark.parametrize("damage", [bytes(300), b"\xff\xd9"], ids=["zeros", "early-end"])
@pytest.mark.parametrize("compression", ["jpeg", "zlib"])
def test_one_bad_tile_fails_at_every_scale_and_spares_the_others(tmp_path, compression, damage):
    path = write_svs(tmp_path / "a.svs", picture(1500, 1000), factors=(), compression=compression)
    with tifffile.TiffFile(path) as tiff:
        overwrite(path, tiff.pages[0].dataoffsets[6] + 900, damage)
    with open_slide(path) as slide:
        for downsample in (1, 2, 16):
            with pytest.raises(HemalumError, match="tile at x=1440, y=0"):
                slide.read(slide.bounds(downsample), downsample)
        assert slide.read(Box(0, 0, 9, 9)).max() < 255


def test_damage_inside_a_photograph_fails_but_a_quirk_of_its_header_does_not(tmp_path):
    Image.fromarray(RGB).save(path := tmp_path / "a.jpg")
    clean, data = whole(path), path.read_bytes()
    odd_header = data.replace(b"\xff\xdb", b"abc\xff\xdb", 1).replace(b"JFIF\0\1", b"JFIF\0\7")
    odd_header = odd_header.replace(b"\3\x11\0\x3f\0", b"\3\x11\0\0\0", 1)
    for quirky in (odd_header, data[:-2] + bytes(40) + data[-2:]):
        path.write_bytes(quirky)
        assert np.array_equal(whole(path), clean)
    for whole_file in (data, odd_header):
        path.write_bytes(whole_file[:3000] + whole_file[5000:])
        refused(path, "damaged")


def test_a_bad_tile_in_a_scanners_format_keeps_naming_its_cause(tmp_path):
    path = write_mirax(tmp_path / "a.mrxs", picture(1536, 512))
    overwrite(tmp_path / "a/Data0000.dat", 200, bytes(500))
    with open_slide(path) as slide:
        for _ in range(2):
            with pytest.raises(HemalumError, match="PNG"):
                slide.read(slide.bounds())


def test_a_mirax_index_without_its_data_is_not_read_as_its_preview(tmp_path):
    write_mirax(tmp_path / "a.mrxs", RGB).rename(tmp_path / "b.mrxs")
    refused(tmp_path / "b.mrxs", "folder of data")


def test_a_dicom_series_missing_its_pixels_is_not_read_as_a_tiff(tmp_path):
    (tmp_path / "ct.dcm").write_bytes(bytes(128) + b"DICM" + bytes(99))
    refused(tmp_path / "ct.dcm", "DICOM")


def test_small_files_that_claim_huge_images(tmp_path):
    side = 60_000
    for name, options, tags in [
        ("raw.tif", {}, {"RowsPerStrip": side}),
        ("one-strip.tif", {"compression": "zlib"}, {"RowsPerStrip": side}),
        ("strips.tif", {"compression": "zlib", "rowsperstrip": 8}, {}),
        ("tiles.tif", {"tile": (16, 16)}, {}),
        ("one-tile.tif", {"tile": (64, 64)}, {"TileWidth": side, "TileLength": side}),
    ]:
        tifffile.imwrite(tmp_path / name, RGB[:64, :64], metadata=None, **options)
        refused(claim_size(tmp_path / name, side, side, **tags), "60,000 x 60,000|cut off")

    Image.fromarray(RGB).save(png := tmp_path / "a.png")
    header = b"IHDR" + struct.pack(">II", side, side) + png.read_bytes()[24:29]
    overwrite(png, 12, header + struct.pack(">I", zlib.crc32(header)))
    Image.fromarray(RGB).save(jpeg := tmp_path / "a.jpg")
    tifffile.imwrite(tiff := tmp_path / "a.tif", RGB, tile=(256, 256), compression="jpeg")
    for path in (jpeg, tiff):
        overwrite(
            path, path.read_bytes().index(b"\xff\xc0\0\x11") + 5, struct.pack(">HH", side, side)
        )
    for path in (png, jpeg, tiff):
        refused(path, "250 megapixels")


def test_gray_images_are_refused_however_they_are_saved(tmp_path):
    for mode, suffix in [("L", "png"), ("LA", "png"), ("I;16", "png"), ("1", "bmp"), ("L", "tif")]:
        Image.fromarray(GRAY).convert(mode).save(path := tmp_path / f"a.{suffix}")
        refused(path, "one gray channel.*color")
    for mode, suffix in [("RGB", "jpg"), ("P", "png"), ("RGB", "tif")]:
        Image.fromarray(GRAY).convert(mode).save(path := tmp_path / f"b.{suffix}")
        refused(path, "gray.*color")


def test_fluorescence_is_refused(tmp_path):
    channels = {"axes": "CYX", "Channel": {"Name": ["DAPI", "FITC", "Cy5"]}}
    path = tmp_path / "a.ome.tif"
    tifffile.imwrite(path, RGB.transpose(2, 0, 1), photometric="minisblack", metadata=channels)
    refused(path, "fluorescence")
    glow = [cv2.subtract(picture(768, 512, seed)[..., 1], 150) * 3 for seed in range(2)]
    merged = np.dstack([glow[0] * 0, *glow])
    merged[-20:-10, -120:-20] = 255  # a scale bar
    refused(merged, "fluorescence")


def test_a_stack_is_refused(tmp_path):
    tifffile.imwrite(tmp_path / "z.ome.tif", np.stack([RGB] * 5), metadata={"axes": "ZYXS"})
    refused(tmp_path / "z.ome.tif", "stack of 5")


def test_glass_padding_and_dark_tissue_are_not_refused():
    rng = np.random.default_rng(0)
    noisy = rng.normal(235, 8, (400, 400, 1)).clip(0, 255).astype(np.uint8).repeat(3, 2)
    shaded = np.linspace(150, 250, 400).astype(np.uint8)[:, None, None] + 0 * noisy
    far_corner = np.pad(RGB[:100, :100], ((0, 1500), (0, 1500), (0, 0)), constant_values=240)
    for image in (noisy, shaded, noisy * 0, noisy * 0 + 255, RGB // 3, far_corner):
        for padding in (0, 300):
            padded = np.pad(image, ((0, padding), (padding, 0), (0, 0)))
            assert np.array_equal(whole(padded), padded)
