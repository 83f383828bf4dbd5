"""How the time grows with pixels and with nuclei."""

import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from experiments.separation.study import Row
from hemalum.core.arrays import Patch
from hemalum.io.models import load_model
from hemalum.nuclei.separation import PUBLISHED, separate
from hemalum.scenes.stained import draw_ihc
from hemalum.stains.density import WHITE

SIDE = 256


def timings(*, reduced: bool) -> Iterator[Row]:
    """CPU time for a crowded field repeated over a growing image, or a growing part of one."""
    rgb, model = draw_ihc(size=SIDE, sheet=True).rgb, load_model("dictionary")
    mapper = model.adapt([Patch(rgb, np.ones((SIDE, SIDE), bool))], WHITE)
    search = partial(separate, standard_area=model.standard_area / model.mpp**2, rules=PUBLISHED)
    repeats = [1, 2] if reduced else [2, 3, 4, 6, 8]
    for repeat in repeats:
        image = np.tile(rgb, (repeat, repeat, 1))
        probability, pixels = mapper(image).probability, image.size // 3
        steps = {"map": partial(mapper, image), "separation": partial(search, *[probability] * 2)}
        for step, work in steps.items():
            yield {"varied": "pixels", "step": step, "amount": pixels, "seconds": _seconds(work)}
    for repeat in repeats:
        part = probability.copy()
        part[repeat * SIDE :] = part[:, repeat * SIDE :] = 0
        count, seconds = int(search(part, part).max()), _seconds(partial(search, part, part))
        yield {"varied": "nuclei", "step": "separation", "amount": count, "seconds": seconds}


def _seconds(work: Callable[[], object]) -> float:
    """The least of five runs, which leaves out compiling and most disturbance."""
    times = []
    for _ in range(5):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return round(min(times), 5)
