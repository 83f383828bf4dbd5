import tracemalloc
from importlib.resources import files

import cv2
import numpy as np
import openslide
import pytest
import tifffile
import xmlschema

from hemalum.core.arrays import Box
from hemalum.io.ome import encode_tile, id_dtype, write_pyramid
from hemalum.pipeline.tiles import grid
from hemalum.slides.reader import open_slide
from tests.slides.files import picture


def write(path, image, *, step=1024, mpp=0.25, **options):
    height, width = image.shape[:2]
    tiles = [(box, image[box.slices]) for box in grid(Box(0, 0, width, height), step)]
    write_pyramid(path, tiles, width=width, height=height, mpp=mpp, **options)
    return path


def blocks(height, width, top, dtype=np.uint8):
    coarse = np.random.default_rng(0).integers(0, top + 1, (height // 7 + 1, width // 7 + 1))
    return coarse.astype(dtype).repeat(7, 0).repeat(7, 1)[:height, :width]


@pytest.mark.parametrize(("height", "width", "step"), [(1, 1, 512), (700, 4301, 1536)])
def test_labels_are_exact_and_levels_take_the_nearest(tmp_path, height, width, step):
    labels = blocks(height, width, 4)
    labels[:, 500:2100] = 0
    with tifffile.TiffFile(write(tmp_path / "a.ome.tif", labels, step=step, kind="labels")) as tiff:
        assert tiff.is_ome
        levels = [np.atleast_2d(level.asarray()) for level in tiff.series[0].levels]
    assert len(levels) == (1 if width == 1 else 3)
    for level in levels:
        assert np.array_equal(level, labels)
        labels = np.pad(labels, [(0, -side % 4) for side in labels.shape], "edge")[2::4, 2::4]


def test_tiles_may_come_encoded_in_any_order_or_never(tmp_path):
    labels = np.full((1500, 2600), 255, np.uint8)
    labels[600:, 1100:] = blocks(900, 1500, 3)
    tiles = [
        (box, encode_tile(labels[box.slices], kind="labels", fill=255) if box.x else None)
        for box in grid(Box(0, 0, 2600, 1500), 512)[:5:-1]
    ]
    path = tmp_path / "a.ome.tif"
    write_pyramid(path, tiles, width=2600, height=1500, mpp=None, kind="labels", fill=255)
    assert np.array_equal(tifffile.imread(path), labels)
    assert np.array_equal(tifffile.imread(path, level=1), labels[2::4, 2::4])


@pytest.mark.parametrize(
    ("count", "dtype"), [(65_535, "uint16"), (2**24, "float32"), (2**24 + 1, "uint32")]
)
def test_ids_are_exact_in_a_type_that_qupath_opens(tmp_path, count, dtype):
    ids = blocks(600, 1100, count, np.int32)
    ids[0, 0] = count
    read = tifffile.imread(write(tmp_path / "n.tif", ids, kind="labels", dtype=id_dtype(count)))
    assert read.dtype == dtype
    assert np.array_equal(read, ids)


@pytest.mark.parametrize(("kind", "error"), [("rgb", 2.5), ("lossless-rgb", 0)])
def test_color_reads_back_in_three_readers(tmp_path, kind, error):
    rgb = picture(1300, 800)
    rgb[:512, :512] = (240, 238, 242)
    path = write(tmp_path / "a.ome.tif", rgb, kind=kind, fill=(240, 238, 242), mpp=0.4991)
    with open_slide(path) as slide:
        assert (slide.mpp, [level.downsample for level in slide.levels]) == (0.4991, [1, 4])
        ours, reduced = slide.read(slide.bounds()), slide.read(slide.bounds(4), 4)
    theirs = np.asarray(openslide.OpenSlide(path).read_region((0, 0), 0, (1300, 800)))[..., :3]
    for read in (ours, theirs, tifffile.imread(path)):
        assert cv2.absdiff(read, rgb).mean() <= error
    with tifffile.TiffFile(path) as tiff:  # or Bio-Formats, and so QuPath, shows false colors
        assert tiff.pages.first.subsampling == ((2, 2) if kind == "rgb" else None)
    averaged = cv2.resize(rgb, (325, 200), interpolation=cv2.INTER_AREA)
    assert cv2.absdiff(reduced, averaged).mean() <= 2 * error + 0.5


@pytest.fixture(scope="module")
def schema():
    path = files("ome_types") / "ome-2016-06.xsd"
    return xmlschema.XMLSchema(str(path), allow="local")


@pytest.mark.parametrize("mpp", [None, np.float32(0.25)])
@pytest.mark.parametrize("image", [picture(40, 30), np.ones((30, 40), np.float32)])
def test_xml_is_valid_and_names_stay_text(tmp_path, schema, image, mpp):
    kind, name = "rgb" if image.ndim == 3 else "labels", 'Müller <b a="1"> & \x01'
    path = write(tmp_path / "a.ome.tif", image, kind=kind, mpp=mpp, name=name, dtype=image.dtype)
    xml = tifffile.tiffcomment(path)
    schema.validate(xml)
    assert not schema.is_valid(xml.replace("SizeX=", "Width="))
    described = tifffile.xml2dict(xml)["OME"]["Image"]
    assert described["Name"] == 'Müller <b a="1"> & \ufffd'
    assert described["Pixels"].get("PhysicalSizeX") == mpp


def test_a_huge_image_is_streamed_and_its_glass_is_nearly_free(tmp_path):
    side, labels = 60_000, encode_tile(np.ones((2048, 2048), np.uint8), kind="labels")
    boxes = grid(Box(0, 0, side, side), 2048)
    tiles = ((box, labels if box.x == 4096 and box.height == 2048 else None) for box in boxes)
    tracemalloc.start()
    write_pyramid(tmp_path / "a.ome.tif", tiles, width=side, height=side, mpp=1, kind="labels")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8e6
    assert (tmp_path / "a.ome.tif").stat().st_size < 2e6
    assert set(np.flatnonzero(tifffile.imread(tmp_path / "a.ome.tif", level=3)[9])) == set(
        range(64, 96)
    )


def test_a_failure_leaves_no_file(tmp_path):
    tiles = [(Box(100, 0, 512, 512), np.ones((512, 512), np.uint8))]
    with pytest.raises(ValueError, match="grid"):
        write_pyramid(tmp_path / "a.tif", tiles, width=900, height=900, mpp=None, kind="labels")
    assert not list(tmp_path.iterdir())
