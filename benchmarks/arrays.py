"""Time `hemalum.score` on a folder's images, as arrays in a warm process. Print it as JSON."""

import json
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image

import hemalum
from benchmarks.scale import MPP

if __name__ == "__main__":
    arrays = [np.asarray(Image.open(path)) for path in sorted(Path(sys.argv[1]).iterdir())]
    hemalum.score(arrays[0], mpp=MPP, workers=1)
    cpu, wall = time.process_time(), time.perf_counter()
    scores = [hemalum.score(rgb, mpp=MPP, workers=1).percent_positive for rgb in arrays]
    print(json.dumps({"cpu": time.process_time() - cpu, "wall": time.perf_counter() - wall}))
