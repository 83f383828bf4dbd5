"""Time each stage of `nuclei`, and the color kernels, on one core. Print CPU seconds as JSON."""

import json
import math
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np
import onnx
import onnxruntime
import simplejpeg
import tifffile

from benchmarks.scale import FIELD, MPP, PEER_FIELDS
from hemalum.color.lookup import count_colors
from hemalum.color.segmentation import fit_components
from hemalum.core.arrays import Array, Box, Patch
from hemalum.io.models import load_model
from hemalum.io.nucleus_files import cell_text, published, write_cells
from hemalum.measure.nuclei import measure
from hemalum.models.onnx import session
from hemalum.nuclei.separation import separate
from hemalum.pipeline.survey import find_tissue
from hemalum.slides.reader import Slide, open_slide

T = TypeVar("T")
FIELDS = 3  # along the side of the square that is timed, which is about one work tile


def timed(work: Callable[[], T]) -> tuple[float, T]:
    """The least CPU time of four runs, which leaves out compiling and loading."""
    times = []
    for _ in range(4):
        start = time.process_time()
        result = work()
        times.append(time.process_time() - start)
    return min(times), result


def nucleus_stages(slide: Slide, folder: Path) -> dict[str, float]:
    """CPU seconds per mm²."""
    model = load_model("network", "nuclei")
    downsample = model.mpp / MPP
    side = round(FIELDS * FIELD / downsample)
    seconds = {}
    whole, tissue = timed(lambda: find_tissue(slide))
    seconds["survey"] = whole * (FIELDS * FIELD) ** 2 / (slide.width * slide.height)
    seconds["decoding"] = _bare_decoding(slide)
    # A new view of the slide each time, so that nothing comes from its cache.
    box = Box(0, 0, side, side)
    seconds["read"], rgb = timed(lambda: slide.full_resolution_only().read(box, downsample))
    mapper = model.adapt([], tissue.glass)
    seconds["network"], found = timed(lambda: mapper(rgb))
    operations = _multiplications(model.graph.tobytes(), side, folder)
    seconds["arithmetic"] = operations / _multiplication_rate()
    area = model.standard_area / model.mpp**2
    seconds["separate"], labels = timed(
        lambda: separate(found.probability, found.weight, standard_area=area, rules=found.rules)
    )
    seconds["measure"], tile = timed(
        lambda: measure(labels, rgb, found, tissue.glass, mpp=model.mpp)
    )
    types = load_model("cell-types")
    seconds["types"], typed = timed(lambda: tile.measured([types.adapt("H&E")]))
    seconds["convolutions"] = _run_alone(model.graph, "cells", side // 2 + 1, 12)
    seconds["type_convolutions"] = _run_alone(types.graph, "planes", side // 2, 4)
    placed = typed.cells.moved(5000, 5000, downsample).with_columns(id=np.arange(len(tile.cells)))
    cells = published(
        placed.with_category("type", placed.type_index, types.classes), MPP, with_dab=False
    )
    seconds["write"], _ = timed(lambda: write_cells(folder, [cell_text(cells)]))
    return {name: spent / (FIELDS * FIELD * MPP / 1000) ** 2 for name, spent in seconds.items()}


def _run_alone(graph: Array, name: str, side: int, channels: int) -> float:
    runner, blank = session(graph.tobytes()), np.zeros((1, side, side, channels), np.uint8)
    return timed(lambda: runner.run(None, {name: blank}))[0]


def color_rate(slide: Slide) -> float:
    """Megapixels a CPU second, for counting the colors of decoded pixels and looking them up."""
    rgb = slide.read(Box(0, 0, PEER_FIELDS * FIELD, FIELD))
    sample = Patch(rgb[::8, ::8], np.ones(rgb[::8, ::8].shape[:2], bool))
    fit = fit_components(load_model("components", "components"), [sample], (245, 245, 245))
    return rgb.size / 3e6 / timed(lambda: (count_colors(rgb), fit.paint(rgb)))[0]


def _bare_decoding(slide: Slide) -> float:
    """The same JPEG tiles, already in memory, decoded at half size and thrown away."""
    with tifffile.TiffFile(slide.files[0]) as tiff:
        page = tiff.pages.first
        count = FIELDS * FIELD // page.tilewidth
        chosen = np.arange(len(page.dataoffsets)).reshape(page.chunked[:2])[:count, :count].ravel()
        places = np.array([page.dataoffsets, page.databytecounts])[:, chosen].tolist()
        tiles = [data for data, _ in tiff.filehandle.read_segments(*places)]
    half = page.tilewidth // 2
    return timed(lambda: [simplejpeg.decode_jpeg(tile, min_width=half) for tile in tiles])[0]


def _multiplications(graph: bytes, side: int, folder: Path) -> int:
    """The multiply-adds of the network's convolutions, from the shapes in a profile of one run."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_profiling, options.profile_file_prefix = True, str(folder / "profile")
    options.add_session_config_entry("session.disable_prepacking", "1")
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    session.run(None, {"cells": np.zeros((1, side // 2 + 1, side // 2 + 1, 12), np.uint8)})
    total = 0
    for event in json.loads(Path(session.end_profiling()).read_text()):
        if "Conv" in event["args"].get("op_name", ""):
            node = event["args"]
            shapes = node["input_type_shape"] + node["output_type_shape"]
            images = [shape for each in shapes for shape in each.values() if len(shape) == 4]
            places = images[0] if "Transpose" in node["op_name"] else images[-1]
            total += math.prod(images[1]) * math.prod(places[2:])
    return total


def _multiplication_rate() -> float:
    """Multiply-adds a second in one large product of 8-bit matrices, which no network can beat."""
    side = 1024
    model = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["": 17]>'
        "product (uint8[N, N] a) => (int32[N, N] c) { c = MatMulInteger(a, b) }"
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((side, side), "i1"), "b"))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return side**3 / timed(lambda: session.run(None, {"a": np.ones((side, side), np.uint8)}))[0]


if __name__ == "__main__":
    with open_slide(sys.argv[1]) as opened, tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(nucleus_stages(opened, Path(scratch)) | {"colors": color_rate(opened)}))
