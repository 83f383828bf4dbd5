import multiprocessing
import pickle

import numpy as np
import pytest
import shapely
import tifffile

import hemalum
from tests.commands import glass, he


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    """Tissue on the left half, at 0.25 µm."""
    rgb = np.hstack([he(size=512, sheet=True).rgb, glass()])
    path = tmp_path_factory.mktemp("tiles") / "a.svs"
    description = "Aperio Image Library\n|MPP = 0.25"
    tifffile.imwrite(path, rgb, tile=(256, 256), description=description, metadata=None)
    return path, rgb


def test_tiles_are_the_tissues_pixels_at_their_places(slide):
    path, rgb = slide
    tiles = hemalum.tiles(path, size=256)
    assert [tile[1:] for tile in tiles] == [(0, 0), (256, 0), (0, 256), (256, 256)]
    assert all(np.array_equal(t.rgb, rgb[t.y : t.y + 256, t.x : t.x + 256]) for t in tiles)
    coarse = hemalum.tiles(path, mpp=0.5, size=128)
    assert np.array_equal(coarse.places, tiles.places) and coarse.mpp == 0.5
    halved = rgb[256:, 256:512].reshape(128, 2, 128, 2, 3).mean(axis=(1, 3))
    assert np.abs(coarse[-1].rgb - halved).max() <= 1
    assert len(hemalum.tiles(path, size=256, overlap=128, min_tissue=0.9)) == 9
    within = hemalum.tiles(path, within=shapely.box(0, 256, 1024, 512))
    assert np.array_equal(within.places, tiles[2:].places)
    assert len(hemalum.tiles(glass())) == 0


def test_tiles_go_to_other_processes_without_their_pixels(slide):
    tiles = hemalum.tiles(slide[0], size=128)
    assert len(pickle.dumps(tiles)) < 2000
    with multiprocessing.get_context("fork").Pool(2) as pool:
        read = pool.map(tiles.__getitem__, range(len(tiles)))
    assert all(np.array_equal(a.rgb, b.rgb) for a, b in zip(read, tiles, strict=True))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"size": 0}, "size"),
        ({"overlap": 256}, "overlap"),
        ({"mpp": -1}, "positive"),
        ({"mpp": 0.01}, "too coarse"),
        ({"min_tissue": 50}, "share"),
    ],
)
def test_wrong_options_are_named(slide, options, cause):
    with pytest.raises(hemalum.HemalumError, match=cause):
        hemalum.tiles(slide[0], **options)


def test_a_pixel_size_is_never_assumed(slide):
    with pytest.raises(hemalum.HemalumError, match="open_slide"):
        hemalum.tiles(slide[1], mpp=0.5)
    assert len(hemalum.tiles(hemalum.open_slide(slide[1], mpp=0.25), mpp=0.5)) == 1


def test_a_slide_pickles_with_its_pixel_size_from_any_working_folder(slide, monkeypatch):
    path, rgb = slide
    monkeypatch.chdir(path.parent)
    opened = [hemalum.open_slide(path.name), hemalum.open_slide(rgb, mpp=2)]
    monkeypatch.chdir("..")
    for before, after in zip(opened, pickle.loads(pickle.dumps(opened)), strict=True):
        assert (after.mpp, after.mpp_source) == (before.mpp, before.mpp_source)
        assert np.array_equal(after.read(after.bounds()), rgb)
