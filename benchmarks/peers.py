"""Time one peer on a slide, and print JSON. This runs in the peers' own environment.

Only the peer's own work is timed: not its imports, the decoding, or writing any result.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import openslide

from benchmarks.scale import FIELD, PEER_FIELDS


def histomicstk(second_stain: str) -> Callable[[Any], object]:
    """The steps and default settings of its NucleiDetection command."""
    from histomicstk.preprocessing import color_deconvolution, color_normalization
    from histomicstk.segmentation.nuclear import detect_nuclei_kofahi

    names = ("hematoxylin", second_stain, "null")
    stains = np.array([color_deconvolution.stain_color_map[name] for name in names]).T
    mean, deviation = (8.63234435, -0.11501964, 0.03868433), (0.57506023, 0.10403329, 0.01364062)

    def detect(rgb: Any) -> object:
        normalized = color_normalization.reinhard(rgb, mean, deviation)
        nuclear = color_deconvolution.color_deconvolution(normalized, stains).Stains[..., 0]
        return detect_nuclei_kofahi(nuclear.astype(float), nuclear < 60, 6, 20, 80, 10)

    return detect


def torchstain(method: str, target: Any) -> Callable[[Any], object]:
    from torchstain import normalizers

    normalizer = getattr(normalizers, f"{method}Normalizer")(backend="numpy")
    normalizer.fit(target)
    options = {"stains": False} if method == "Macenko" else {}
    return lambda rgb: normalizer.normalize(rgb, **options)


def main(path: str, peer: str, setting: str) -> None:
    slide = openslide.OpenSlide(path)
    fields = [
        np.array(slide.read_region((index * FIELD, 0), 0, (FIELD, FIELD)).convert("RGB"))
        for index in range(PEER_FIELDS)
    ]
    work = histomicstk(setting) if peer == "histomicstk" else torchstain(setting, fields[0])
    work(fields[0][:512, :512])  # lazy imports
    cpu, wall = time.process_time(), time.perf_counter()
    for field in fields:
        work(field)
    print(json.dumps({"cpu": time.process_time() - cpu, "wall": time.perf_counter() - wall}))


if __name__ == "__main__":
    main(*sys.argv[1:])
