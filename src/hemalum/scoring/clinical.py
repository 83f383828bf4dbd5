"""Clinical scores from the number of nuclei of each grade."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from hemalum.core.marker import Category

Z_95 = 1.959963984540054


@dataclass(frozen=True)
class Scores:
    """The scores of `counts`: how many nuclei are negative, 1+, 2+ and 3+.

    A score of no nuclei is None. `design_effect` widens the interval of a sample of tiles.
    """

    counts: Sequence[int]
    design_effect: float = 1.0

    @property
    def nuclei(self) -> int:
        return int(sum(self.counts))

    @property
    def positive(self) -> int:
        return int(sum(self.counts[1:]))

    @property
    def percent_positive(self) -> float | None:
        return 100 * self.positive / self.nuclei if self.nuclei else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% Wilson interval of percent positive. It covers sampling error only."""
        n, k, z = self.nuclei / self.design_effect, self.positive / self.design_effect, Z_95
        if not n:
            return None
        center, half = k + z * z / 2, z * math.sqrt(k * (n - k) / n + z * z / 4)
        low, high = (100 * (center + sign * half) / (n + z * z) for sign in (-1, 1))
        return (low if k else 0.0), (high if k < n else 100.0)

    @property
    def h_score(self) -> float | None:
        """1 x (% 1+) + 2 x (% 2+) + 3 x (% 3+), from 0 to 300."""
        return 100 * self._grade_sum / self.nuclei if self.nuclei else None

    @property
    def allred(self) -> int | None:
        """Proportion (1 to 5) plus the positives' mean grade, rounded half up; 0 with none."""
        n, k = self.nuclei, self.positive
        if not k:
            return 0 if n else None
        # Whole numbers, so that exactly a third is not tipped over by rounding.
        proportion = 1 + (100 * k >= n) + (10 * k > n) + (3 * k > n) + (3 * k > 2 * n)
        return proportion + (2 * self._grade_sum + k) // (2 * k)

    def category(self, categories: Sequence[Category]) -> str | None:
        """The first of a marker's categories that holds this percent positive."""
        n, k = self.nuclei, self.positive
        for name, percent, inclusive in categories if n else ():
            if 100 * k < percent * n or (inclusive and 100 * k == percent * n):
                return name
        return None

    @property
    def _grade_sum(self) -> int:
        return int(sum(grade * count for grade, count in enumerate(self.counts)))
