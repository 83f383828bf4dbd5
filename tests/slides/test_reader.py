"""Geometry: any box at any scale, from the right level, with no drift or seams."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from hemalum.core.arrays import Box
from hemalum.core.errors import HemalumError, UsageError
from hemalum.pipeline.detect import MARGIN
from hemalum.pipeline.detection import TILE
from hemalum.pipeline.tiles import grid
from hemalum.slides import reader
from hemalum.slides.layers import Layer, Source, level_scale
from hemalum.slides.reader import open_slide
from tests.slides.files import picture, whole, write_dicom, write_svs

NOISE = np.random.default_rng(0).integers(60, 256, (67, 91, 3), dtype=np.uint8)
downsamples = st.sampled_from([1, 2, 3, 4]) | st.floats(0.4, 40)


def plain_shrink(rgb, downsample):
    """Each output pixel is the mean of the source under its window, at least one pixel wide."""
    for axis in (0, 1):
        size, window = rgb.shape[axis], max(downsample, 1)
        centers = (np.arange(np.ceil(size / downsample - 1e-9))[:, None] + 0.5) * downsample
        edges = np.clip(np.arange(size + 1), centers - window / 2, centers + window / 2)
        weights = np.diff(edges)
        weights[weights.sum(1) == 0, -1] = 1
        rgb = np.tensordot(weights / weights.sum(1, keepdims=True), rgb, (1, axis)).swapaxes(
            0, axis
        )
    return rgb


@given(downsamples)
def test_resampling_matches_the_plain_version(downsample):
    assert np.abs(whole(NOISE, downsample) - plain_shrink(NOISE, downsample)).max() < 0.7


@pytest.fixture(scope="module")
def slides(tmp_path_factory):
    folder, rgb = tmp_path_factory.mktemp("slides"), picture(1003, 701)
    tifffile.imwrite(folder / "strips.tif", rgb, compression="jpeg", rowsperstrip=16)
    sources = [
        rgb,
        write_svs(folder / "a.svs", rgb),
        folder / "strips.tif",
        write_dicom(folder / "dicom", rgb, factors=(1, 2.7)),
    ]
    return [open_slide(source) for source in sources]


@given(downsamples, st.floats(-0.2, 1.1), st.floats(-0.2, 1.1), st.integers(0, 90))
def test_a_pixel_is_the_same_in_any_box_and_white_outside(slides, downsample, u, v, side):
    for slide in slides:
        bounds = slide.bounds(downsample)
        box = Box(int(u * bounds.width), int(v * bounds.height), side, side + 3)
        around = Box(box.x - 61, box.y - 37, 200, 180)
        read = slide.read(box, downsample)
        assert np.array_equal(read, slide.read(around, downsample)[box.relative_to(around).slices])
        if (inside := box.clipped(bounds)).width and inside.height:
            read[inside.relative_to(box).slices] = 255
        assert (read == 255).all()


@pytest.mark.parametrize("downsample", [1, 1.98, 2, 2.2, 4, 5.5, 8, 16.3])
def test_levels_and_reduced_decoding_do_not_drift(slides, downsample):
    truth = whole(picture(1003, 701), downsample)
    corner = np.s_[-len(truth) // 3 : -1, -len(truth) // 3 : -1]
    shifted = cv2.absdiff(truth, np.roll(truth, 1, 1))[corner].mean()
    for slide in slides[1:]:
        read = slide.read(slide.bounds(downsample), downsample)
        assert cv2.absdiff(read, truth)[corner].mean() < 0.55 * shifted


def test_blocks_and_threads_change_nothing(slides, monkeypatch):
    for slide in slides:
        expected = slide.read(slide.bounds(1.3), 1.3)
        boxes = grid(slide.bounds(1.3), 100)
        with ThreadPoolExecutor(4) as pool, monkeypatch.context() as patch:
            patch.setattr(reader, "_BLOCK", 50)
            fresh = slide.full_resolution_only()
            tiles = list(pool.map(fresh.read, boxes, [1.3] * len(boxes)))
        assert all(np.array_equal(t, expected[b.slices]) for b, t in zip(boxes, tiles, strict=True))


def test_the_coarsest_sufficient_level_is_read(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        for side, red in ((1024, 100), (256, 200)):
            level = np.full((side, side, 3), (red, 90, 150), np.uint8)
            tiff.write(level, tile=(128, 128), subfiletype=int(red == 200), metadata=None)
    with open_slide(tmp_path / "a.tif") as slide:
        reds = [slide.read(Box(0, 0, 1, 1), d)[0, 0, 0] for d in (0.5, 3.5, 3.95, 30)]
        assert reds == [100, 100, 200, 200]
        assert slide.full_resolution_only().read(Box(0, 0, 1, 1), 30)[0, 0, 0] == 100


def test_a_level_that_lost_a_tile_is_not_used(tmp_path):
    path = write_svs(tmp_path / "a.svs", picture(1200, 500), compression="zlib")
    with tifffile.TiffFile(path, mode="r+") as tiff:
        counts = tiff.pages[2].tags["TileByteCounts"]
        counts.overwrite((counts.value[0], 0))
    assert np.array_equal(whole(path, 4), whole(picture(1200, 500), 4))


def test_level_sizes_are_rounded_but_their_factors_are_not():
    assert level_scale((2033, 1525), (63, 47)) == (32, 32)
    assert level_scale((1000, 700), (334, 234)) == (3, 3)
    assert level_scale((1536, 1536), (512, 512), (256, 256)) == (3, 3)
    assert level_scale((1000, 700), (400, 280)) == (2.5, 2.5)


@pytest.mark.parametrize(
    "layout", [{"tile": (512, 512), "compression": "zstd"}, {}], ids=["tiles", "one-strip"]
)
def test_a_large_file_without_a_pyramid_is_not_loaded_whole(tmp_path, monkeypatch, layout):
    tifffile.imwrite(tmp_path / "a.tif", np.tile(picture(512, 512), (8, 8, 1)), **layout)
    monkeypatch.setattr(reader, "_BLOCK", 512)
    monkeypatch.setattr("hemalum.slides.layers._TILE_CACHE_BYTES", 3 << 20)
    whole(NOISE, 32)
    tracemalloc.start()
    overview = whole(tmp_path / "a.tif", 32)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(overview[-16:, -16:], whole(picture(512, 512), 32))
    assert peak < 4096 * 4096 * 3 / 4


def test_each_strip_is_decoded_once_for_a_row_of_work_tiles(monkeypatch):
    monkeypatch.setattr("hemalum.slides.layers._TILE_CACHE_BYTES", 0)
    decoded, strip = [], picture(7000, 64)
    layer = Layer(7000, 4000, 7000, 64, lambda column, row, shrink: decoded.append(row) or strip)
    slide = reader.Slide(Source((layer,), "tiff"), None, None)
    for box in grid(Box(0, 0, 3500, TILE), TILE):
        slide.read(box.grown(MARGIN), 0.5 / 0.22)
    assert sorted(decoded) == list(range(len(decoded)))


def test_tiled_files_are_slides_and_plain_ones_are_not(slides):
    assert [slide.is_slide for slide in slides] == [False, True, False, True]


def test_reads_are_copies():
    rgb = picture()
    whole(rgb)[:] = 0
    assert np.array_equal(rgb, picture())


def test_the_option_overrides_the_file(slides):
    with open_slide(slides[1].path, mpp=0.3) as slide:
        assert (slide.mpp, slide.mpp_source) == (0.3, "option")
    assert [(s.mpp, s.mpp_source) for s in slides[:2]] == [(None, "unknown"), (0.25, "file")]
    for wrong in (0, -1, np.nan, np.inf):
        with pytest.raises(UsageError):
            open_slide(NOISE, mpp=wrong)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (NOISE.transpose(2, 0, 1), "shape"),
        (NOISE[:0], "shape"),
        (NOISE[..., 0], "gray"),
        (NOISE > 99, "bool"),
        (NOISE * np.nan, "intensities"),
        (NOISE - 128.0, "intensities"),
    ],
)
def test_arrays_that_are_not_images_are_refused(array, cause):
    with pytest.raises(HemalumError, match=cause):
        open_slide(array)
