from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.spatial import KDTree

from hemalum.core.arrays import Box, Patch
from hemalum.core.cells import CellTable
from hemalum.io.models import load_model
from hemalum.models.nuclei.model import NucleusMap
from hemalum.pipeline.detect import MARGIN, detect
from hemalum.pipeline.tiles import grid
from tests.commands import he
from tests.maps import GLASS, MODEL, clouds, sheet


def in_tiles(rgb, mapper, model, size):
    bounds = Box(0, 0, *rgb.shape[1::-1])

    def see(box):
        window = box.grown(MARGIN).clipped(bounds)
        pixels = rgb[window.slices]
        found = detect(pixels, mapper(pixels), model, GLASS).cells.moved(window.x, window.y)
        return found.select(found.centered_in(box))

    with ThreadPoolExecutor(2) as pool:
        return CellTable.concatenate(list(pool.map(see, grid(bounds, size))))


def assert_alike(tiled, whole, share):
    assert len(tiled) == pytest.approx(len(whole), rel=0.01)
    centers = KDTree(np.column_stack([tiled.x, tiled.y]))
    assert not centers.query_pairs(1.0)
    assert (centers.query(np.column_stack([whole.x, whole.y]))[0] < 0.01).mean() >= share


@pytest.mark.parametrize("kind", ["sheet", "ragged"])
def test_a_confluent_map_in_tiles_equals_the_whole(kind):
    planes = sheet(384)[0][:2] if kind == "sheet" else (clouds(0, 384, cover=2), clouds(1, 384))
    rgb = np.uint8(np.dstack([*planes, planes[0]]) * 255)

    def mapper(pixels):
        return NucleusMap(pixels[..., 0] / np.float32(255), pixels[..., 1] / np.float32(255))

    tiled, whole = (in_tiles(rgb, mapper, MODEL, size) for size in (96, 384))
    assert len(whole) > 400
    assert_alike(tiled, whole, 0.995)


def test_the_dictionary_in_tiles_equals_the_whole():
    rgb, model = he(size=384, sheet=True).rgb, load_model("dictionary")
    mapper = model.adapt([Patch(rgb, np.ones(rgb.shape[:2], bool))], GLASS)
    tiled, whole = (in_tiles(rgb, mapper, model, size) for size in (192, 384))
    assert len(whole) > 200
    assert_alike(tiled, whole, 0.99)
