import dataclasses
import pickle
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper

import hemalum
from hemalum.core.arrays import Box, Patch
from hemalum.core.errors import HemalumError
from hemalum.io.models import SHIPPED, load_model, model_hash, save_model
from hemalum.metrics.objects import object_scores
from hemalum.models.nuclei.network import input_table
from hemalum.pipeline.detect import MARGIN, detect
from hemalum.scenes.stained import draw_he, draw_ihc
from hemalum.stains.vectors import DAB

GLASS = (243.0, 242.0, 245.0)


@pytest.fixture(scope="module")
def model():
    return load_model("network", "nuclei")


@pytest.fixture(scope="module")
def sheet():
    return draw_he(size=320, sheet=True)


def labels_of(model, rgb):
    whole = Box(0, 0, *rgb.shape[1::-1])
    mapper = model.adapt([Patch(rgb, np.ones(rgb.shape[:2], bool))], GLASS)
    return detect(rgb, mapper(rgb), model, GLASS).cells.rasterize(whole)


def plain_maps(model, rgb):
    height, width = rgb.shape[:2]
    levels = input_table(GLASS)[rgb, np.arange(3)]
    levels = np.pad(levels, ((1, 1 + -height % 8), (1, 1 + -width % 8), (0, 0)), "edge")
    rows, columns = levels.shape[0] // 2, levels.shape[1] // 2
    cells = levels.reshape(rows, 2, columns, 6).swapaxes(1, 2).reshape(1, rows, columns, 12)
    (maps,) = onnxruntime.InferenceSession(model.graph.tobytes()).run(None, {"cells": cells})
    maps = maps.reshape(rows - 1, columns - 1, 2, 2, 2).transpose(2, 0, 3, 1, 4)
    maps = maps.reshape(2, 2 * rows - 2, -1)[:, :height, :width]
    return model.levels[0][maps[0]], model.levels[1][maps[1]]


def test_the_file_is_small():
    assert (SHIPPED / "network.model").stat().st_size < 2 * 10**6


@given(st.integers(1, 70), st.integers(1, 70))
def test_any_size_gives_the_plain_maps(model, sheet, height, width):
    rgb = sheet.rgb[:height, :width]
    found = model.adapt([], GLASS)(rgb)
    np.testing.assert_array_equal(found[:2], plain_maps(model, rgb))


def test_a_tile_with_its_margin_equals_the_whole(model, sheet):
    mapper = model.adapt([], GLASS)
    tile = Box(104, 120, 80, 64)
    window = tile.grown(MARGIN)
    whole, part = (np.dstack(mapper(rgb)[:2]) for rgb in (sheet.rgb, sheet.rgb[window.slices]))
    np.testing.assert_array_equal(part[tile.relative_to(window).slices], whole[tile.slices])


def test_threads_agree(model, sheet):
    mapper = model.adapt([], GLASS)
    tiles = [sheet.rgb[start:, : 320 - start] for start in range(0, 240, 20)]
    with ThreadPoolExecutor(4) as pool:
        for tile, found in zip(tiles, pool.map(mapper, tiles), strict=True):
            np.testing.assert_array_equal(found.weight, mapper(tile).weight)


@pytest.mark.parametrize(
    "stain",
    [
        {"share": 0, "counterstain": 0.08},
        {"share": 0, "counterstain": 1.2},
        {"share": 0.4, "counterstain": 0.12, "dab": 2.5},
        {"share": 0.4, "haze": 0.25},
        {"share": 1},
    ],
    ids=str,
)
def test_nuclei_are_found_under_any_dab_stain(model, stain):
    scene = draw_ihc(size=320, sheet=True, **stain)
    assert object_scores(scene.nuclei, labels_of(model, scene.rgb)).f1 > 0.85


@pytest.mark.parametrize("color", [GLASS, (255, 255, 255), (0, 0, 0), (230, 150, 190)])
def test_an_even_field_has_no_nuclei(model, color):
    grain = np.random.default_rng(0).normal(0, 2, (200, 200, 3))
    assert not labels_of(model, (grain + color).clip(0, 255).astype(np.uint8)).any()


def test_red_cells_are_not_nuclei(model):
    rgb = np.full((200, 200, 3), (235, 200, 220), np.uint8)
    for center in np.random.default_rng(0).integers(10, 190, (60, 2)).tolist():
        cv2.circle(rgb, center, 6, (205, 60, 85), -1)
    assert not labels_of(model, cv2.GaussianBlur(rgb, (0, 0), 0.8)).any()


def test_saving_and_pickling_keep_the_model(model, tmp_path):
    save_model(model, tmp_path / "copy.model")
    copies = load_model(tmp_path / "copy.model"), pickle.loads(pickle.dumps(model))
    assert {model_hash(copy) for copy in copies} == {model_hash(model)}


def refusal(model, path, **changes):
    """Save the model with unchecked changes, and return what loading it says."""
    changed = dataclasses.replace(model)
    for name, value in changes.items():
        value = np.frombuffer(value, np.uint8) if isinstance(value, bytes) else value
        object.__setattr__(changed, name, value)
    save_model(changed, path / "bad.model")
    with pytest.raises(HemalumError, match=r"bad\.model") as caught:
        load_model(path / "bad.model")
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_a_graph_may_not_read_another_file(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    graph = onnx.load_from_string(model.graph.tobytes())
    onnx.save(graph, "split.onnx", save_as_external_data=True, location="weights.bin")
    assert (tmp_path / "weights.bin").stat().st_size > 0
    split = (tmp_path / "split.onnx").read_bytes()
    assert "another file" in refusal(model, tmp_path, graph=split)


def one_node(operator, source):
    ends = [[helper.make_tensor_value_info(n, TensorProto.UINT8, None)] for n in (source, "maps")]
    graph = helper.make_graph([helper.make_node(operator, [source], ["maps"])], "bad", *ends)
    operators = [helper.make_opsetid("", 17)]
    return helper.make_model(graph, opset_imports=operators, ir_version=8).SerializeToString()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"graph": b""}, "damaged"),
        ({"graph": b"not a graph"}, "damaged"),
        ({"graph": one_node("Unheard", "cells")}, "damaged"),
        ({"graph": one_node("Loop", "cells")}, "loop"),
        ({"graph": one_node("Identity", "other")}, "failed to run"),
        ({"graph": one_node("Identity", "cells")}, "its maps"),
        ({"levels": np.zeros((2, 16), np.float32)}, "256 of each"),
        ({"levels": np.full((2, 256), 2.0)}, "from 0 to 1"),
        ({"mpp": 0}, "out of range"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_model_gives_one_clear_line(model, tmp_path, capfd, changes, cause):
    assert cause in refusal(model, tmp_path, **changes)
    assert capfd.readouterr() == ("", "")


def test_smooth_positives_with_no_counterstain_in_them_are_found():
    scene = draw_ihc(size=256, share=0, sheet=True)
    brown = (10 ** (-0.9 * DAB) * GLASS).astype(np.uint8)
    rgb = cv2.GaussianBlur(np.where(scene.nuclei[..., None] > 0, brown, scene.rgb), (0, 0), 0.7)
    assert hemalum.find_nuclei(rgb, mpp=0.5).count > 0.9 * scene.nuclei.max()
