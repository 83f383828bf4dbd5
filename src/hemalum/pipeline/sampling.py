"""`--sample`: scoring small tiles spread over the tissue, until they hold enough cells."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hemalum.core.arrays import Box
from hemalum.core.errors import UsageError
from hemalum.pipeline.cells import SlideCells
from hemalum.pipeline.detection import Batch, Detector, Step
from hemalum.scoring.counting import Counting, enough_tumor
from hemalum.scoring.sampling import design_effect, even_order

# In working pixels. Smaller tiles sample an uneven slide better, but are mostly margin.
TILE = 384
# Fewer cannot show how much tiles differ. These also stand for the slide in the positive call.
FIRST_TILES = 40


@dataclass(frozen=True)
class Sample:
    """About how many cells to count, and where the even spread of tiles starts."""

    cells: int
    seed: int = 0

    def __post_init__(self) -> None:
        if self.cells < 1 or self.seed < 0:
            raise UsageError("a sample needs at least one cell, and its seed cannot be negative")


class Sampler:
    """One slide's sample. Its `tiles` grow as `batches` finds that it needs more."""

    def __init__(self, detector: Detector, sample: Sample) -> None:
        tiles = detector.tiles(TILE)
        columns, rows = np.array([(box.x, box.y) for box in tiles]).reshape(-1, 2).T // TILE
        self._order = [tiles[index] for index in even_order(columns, rows, sample.seed)]
        self._wanted = sample.cells
        self.tiles: list[Box] = self._order[:FIRST_TILES]
        self._sizes: list[int] = []

    @property
    def is_whole(self) -> bool:
        return len(self.tiles) == len(self._order)

    def batches(self, detector: Detector, step: Step, counting: Counting) -> Iterator[Batch]:
        """Run tiles in rounds, each sized by the cells so far and never by the workers."""
        chosen, new = 0, self.tiles
        while new:
            for batch in detector.batches(step, new):
                self._sizes.append(len(batch.cells))
                chosen += int(counting.is_chosen[batch.cells.type_index].sum())
                yield batch
            # Where tumor is scarce, all cells will count.
            found = sum(self._sizes)
            counted = chosen if enough_tumor(np.array(chosen), np.array(found)) else found
            needed = math.floor(len(self.tiles) * self._wanted / max(1, counted))
            new = self._order[len(self.tiles) : needed]
            self.tiles = self.tiles + new

    def narrowed(self, cells: SlideCells) -> SlideCells:
        """The gathered cells with the sample's own area, and an interval taken over its tiles."""
        context, points = cells.context, cells.points
        tile = np.repeat(np.arange(len(self._sizes)), self._sizes)
        positive, counted = (
            np.bincount(tile, weights, len(self._sizes))
            for weights in (points.counted & (points.grade > 0), points.counted)
        )
        sampled = np.zeros_like(cells.analyzed)
        scale = context.downsample / context.tissue.downsample
        for box in self.tiles:
            left, top, right, bottom = (
                round(side * scale) for side in (box.x, box.y, box.right, box.bottom)
            )
            sampled[top:bottom, left:right] = True
        place = f"{cells.counting.place} in a sample of {len(self.tiles)} tiles".lstrip()
        effect = design_effect(positive, counted)
        counting = replace(cells.counting, place=place, design_effect=effect)
        return replace(cells, counting=counting, analyzed=cells.analyzed & sampled)
