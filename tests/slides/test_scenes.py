"""CZI, OME-Zarr and TIFF: several scenes, pyramids, and colors that are stored apart."""

import json
import pickle
import shutil
import struct
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
import zarr
from pylibCZIrw import czi

from hemalum.core.errors import HemalumError
from hemalum.slides.discovery import find_slides
from hemalum.slides.reader import count_scenes, open_slide
from tests.cohort.study import run
from tests.slides.files import picture, whole
from tests.slides.test_refusals import refused

# The second is exactly half the first, as a level would be. The third is the first's size.
SCENES = [picture(1200, 600, 1), picture(600, 300, 2), picture(1200, 600, 3), picture(40, 70, 4)]
RGB = SCENES[0]
RED = np.full((100, 150, 3), (255, 0, 0), np.uint8)


def shrunk(rgb, factor):
    return cv2.resize(rgb, None, None, 1 / factor, 1 / factor, cv2.INTER_AREA)


def write_czi(path, scenes, *, reduced=None, **options):
    """Scenes that overlap on the stage, each of two fields. `reduced` is the first at 1/2 size."""
    with czi.create_czi(str(path), **options) as file:
        for number, rgb in enumerate(scenes):
            half = rgb.shape[1] // 2
            for x, field in ((0, rgb[:, : half + 9]), (half, rgb[:, half:])):
                file.write(field[..., ::-1].copy(), (x - 700 + 90 * number, 50), scene=number)
        if reduced is not None:
            file.write(reduced[..., ::-1].copy(), (-700, 50))
        file.write_metadata(scale_x=0.25e-6, scale_y=0.25e-6)
    if reduced is not None:  # the library writes no pyramid, so stretch that block's extent
        data = path.read_bytes()
        for axis, start, size in ((b"X", -700, reduced.shape[1]), (b"Y", 50, reduced.shape[0])):
            old, new = (struct.pack("<4siifi", axis, start, size * n, 0, size) for n in (1, 2))
            assert old in data
            data = data.replace(old, new)
        path.write_bytes(data)
    return path


def add_image(group, rgb, version, *, axes="tczyx", name="", channels=None):
    datasets = []
    for level, factor in enumerate((1, 2)):
        pixels = shrunk(rgb, factor)
        present = [axis for axis in axes if axis in "yxc"]
        stored = pixels.transpose(["yxc".index(axis) for axis in present])
        stored = stored.reshape([stored.shape[present.index(a)] if a in "yxc" else 1 for a in axes])
        chunks = [200 if axis in "yx" else 1 for axis in axes]
        array = group.create_array(f"s{level}", shape=stored.shape, dtype=rgb.dtype, chunks=chunks)
        array[...] = stored
        scale = {"type": "scale", "scale": [250 * factor if a in "yx" else 1 for a in axes]}
        datasets.append({"path": f"s{level}", "coordinateTransformations": [scale]})
    named = [{"name": axis} | ({"unit": "nanometer"} if axis in "yx" else {}) for axis in axes]
    said = {"multiscales": [{"name": name, "axes": named, "datasets": datasets}]}
    said |= {"omero": {"channels": channels}} if channels else {}
    group.attrs.update({"ome": said} if version == 3 else said)


def write_zarr(path, scenes, version=2, **options):
    root = zarr.open_group(path, mode="w", zarr_format=version)
    if len(scenes) == 1:
        add_image(root, scenes[0], version, **options)
        return path
    for number, rgb in enumerate([*scenes, RED]):
        name = "label image" if rgb is RED else ""
        add_image(root.create_group(str(number)), rgb, version, name=name, **options)
    return path


def write_tiff(path, scenes):
    """Each scene is followed by a level with no mark on it, and all by a label with no name."""
    with tifffile.TiffWriter(path) as tiff:
        size = {"PhysicalSizeX": 250, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 0.25}
        stated = {"resolution": (40000, 40000), "resolutionunit": "centimeter", "metadata": size}
        for rgb in scenes:
            tiff.write(rgb, tile=(128, 128), **stated)
            tiff.write(shrunk(rgb, 2), tile=(128, 128), **stated)
        tiff.write(RED)
    return path


WRITERS = {
    "a.czi": write_czi,
    "zstd.czi": lambda *given: write_czi(*given, compression_options="zstd1:ExplicitLevel=1"),
    "a.ome.zarr": write_zarr,
    "v3.zarr": lambda *given: write_zarr(*given, 3, axes="yxc"),
    "a.ome.tif": write_tiff,
    "a.tif": write_tiff,
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_scene_is_read_however_small(tmp_path, name):
    path = WRITERS[name](tmp_path / name, SCENES)
    assert (find_slides(tmp_path), count_scenes(path)) == ([path], 4)
    refused(path, "4 scenes.*scene=1")
    for number, rgb in enumerate(SCENES, 1):
        with pickle.loads(pickle.dumps(open_slide(path, scene=number))) as slide:
            assert (slide.mpp, slide.scene) == (0.25, number)
            assert len(slide.levels) == (1 if "czi" in name else 2)
            assert np.array_equal(slide.read(slide.bounds()), rgb)
            assert cv2.absdiff(slide.read(slide.bounds(2), 2), shrunk(rgb, 2)).max() <= 1
    with pytest.raises(HemalumError, match="no scene 5"):
        open_slide(path, scene=5)


@pytest.mark.parametrize("name", ["a.czi", "a.ome.zarr", "a.ome.tif"])
def test_twelve_bits_with_a_stuck_pixel(tmp_path, name):
    raw = RGB.astype(np.uint16) * 16
    raw[5, 5] = 65535
    expected = RGB.copy()
    expected[5, 5] = 255
    assert np.array_equal(whole(WRITERS[name](tmp_path / name, [raw])), expected)
    assert np.array_equal(whole(raw), expected)


def test_a_czis_pyramid_is_used_and_its_gaps_are_white(tmp_path):
    other = shrunk(SCENES[2], 2)[:280, :590]
    with open_slide(write_czi(tmp_path / "a.czi", [RGB], reduced=other)) as slide:
        assert [level.downsample for level in slide.levels] == [1, 2]
        assert np.array_equal(slide.read(slide.bounds()), RGB)
        assert np.array_equal(slide.read(slide.bounds(2), 2)[:280, :590], other)
    with czi.create_czi(str(tmp_path / "b.czi")) as file:
        for corner in ((0, 0), (2000, 0)):
            file.write(RGB[..., ::-1].copy(), corner)
    assert whole(tmp_path / "b.czi")[:, 1200:2000].min() == 255


def test_a_cut_off_czi_and_a_damaged_or_pickled_zarr_fail(tmp_path):
    path = write_czi(tmp_path / "a.czi", [RGB])
    path.write_bytes(path.read_bytes()[:1_500_000])
    refused(path, "cut off")
    path = write_zarr(tmp_path / "a.zarr", [RGB])
    (path / "s0/0.1.0.2.3").write_bytes(b"damage")
    refused(path, "damaged")
    array = json.loads((path / "s0/.zarray").read_text())
    (path / "s0/.zarray").write_text(json.dumps(array | {"compressor": {"id": "pickle"}}))
    refused(path, "pickle")


def lut(*color):
    return (np.outer(color, np.arange(256))).astype(np.uint8)


def composite(path, planes, **metadata):
    stack = np.moveaxis(planes, -1, 0)
    tifffile.imwrite(path, stack, imagej=True, metadata={"axes": "CYX", **metadata})
    return path


def test_three_planes_are_read_in_the_order_of_their_colors(tmp_path):
    bgr = RGB[..., ::-1].copy()
    shown = [{"label": f"Channel {n}", "color": f"{255 << 8 * n:06X}"} for n in range(3)]
    for path in (
        composite(tmp_path / "a.tif", RGB, mode="composite"),
        composite(tmp_path / "b.tif", bgr, LUTs=[lut(0, 0, 1), lut(0, 1, 0), lut(1, 0, 0)]),
        composite(tmp_path / "c.tif", bgr, axes="ZYX", Labels=["Blue", "Green", "Red"]),
        write_zarr(tmp_path / "a.zarr", [bgr], axes="cyx", channels=shown),
    ):
        assert np.array_equal(whole(path), RGB), path.name


def test_three_planes_that_are_dyes_or_slices_are_refused(tmp_path):
    # Dyes that overlap, on a ground that is not quite dark: as an RGB image this would pass.
    glow = (255 - RGB.astype(np.uint16)) * 3 + 100
    dyes = [{"label": name} for name in ("DAPI", "FITC", "Cy5")]
    with czi.create_czi(str(tmp_path / "a.czi")) as file:
        for channel in range(2):
            file.write(RGB[..., :1].copy(), plane={"C": channel})
    for path in (
        composite(tmp_path / "a.tif", np.where(glow > 400, glow * 6, glow), mode="composite"),
        composite(tmp_path / "b.tif", RGB, LUTs=[lut(0, 1, 1), lut(1, 0, 1), lut(1, 1, 0)]),
        composite(tmp_path / "c.tif", RGB, axes="ZYX"),
        write_zarr(tmp_path / "a.zarr", [RGB], channels=dyes),
        tmp_path / "a.czi",
    ):
        refused(path, "fluorescence")


def test_each_scene_has_its_own_row_and_outline_and_no_slide_is_passed_over(tmp_path):
    scenes = [np.full((8, 8, 3), (tint, 200, 250), np.uint8) for tint in (70, 80, 90)]
    (folder := tmp_path / "in").mkdir()
    write_czi(folder / "a.czi", [np.tile(scene, (1, 4, 1)) for scene in scenes[:2]])
    write_zarr(folder / "b.zarr", scenes[2:])
    (folder / "c.avs").write_text("pixels")
    table = run(out := tmp_path / "out", folder)
    assert {name: (row["scene"], row["tint"]) for name, row in table.items()} == {
        "a-scene-1": ("1", "70"),
        "a-scene-2": ("2", "80"),
        "b": ("", "90"),
        "c": ("", ""),
    }
    assert "Argos AVS" in table["c"]["message"]
    zarr.open_array(folder / "b.zarr/s0")[0, 0] = 99
    assert run(out, folder)["b"]["tint"] == "99"
    for name in ("a", "a-scene-2"):
        (tmp_path / f"{name}.geojson").write_text(name)
    table = run(tmp_path / "within", folder / "a.czi", within=[tmp_path])
    assert [row["outline"] for row in table.values()] == ["", "a-scene-2"]
    (tmp_path / "list.csv").write_text("path,Scene\nin/a.czi,2\n")
    assert list(run(tmp_path / "listed", tmp_path / "list.csv")) == ["a-scene-2"]


def test_what_the_formats_own_library_writes(tmp_path):
    """The archive holds `picture(60, 40)` as `ome_zarr.writer.write_image` 0.18 saved it."""
    shutil.unpack_archive(Path(__file__).with_name("ome-zarr-py.zip"), tmp_path)
    for version in ("0.4", "0.5"):
        with open_slide(tmp_path / f"{version}.ome.zarr") as slide:
            assert (slide.mpp, len(slide.levels)) == (0.25, 2)
            assert cv2.absdiff(slide.read(slide.bounds()), picture(60, 40)).max() < 4
