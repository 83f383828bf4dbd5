"""Read every full-resolution pixel of a slide with OpenSlide, and print the time as JSON."""

import json
import sys
import time

import openslide

from benchmarks.scale import FIELD

if __name__ == "__main__":
    cpu, wall = time.process_time(), time.perf_counter()
    slide = openslide.OpenSlide(sys.argv[1])
    for y in range(0, slide.dimensions[1], FIELD):
        for x in range(0, slide.dimensions[0], FIELD):
            slide.read_region((x, y), 0, (FIELD, FIELD))
    print(json.dumps({"cpu": time.process_time() - cpu, "wall": time.perf_counter() - wall}))
