import numpy as np

from hemalum.scoring.clinical import Scores
from hemalum.scoring.sampling import design_effect, even_order

ROWS, COLUMNS = np.indices((50, 50)).reshape(2, -1)


def test_the_first_tiles_reach_every_part_and_each_tile_has_its_turn():
    firsts = [even_order(COLUMNS, ROWS, seed)[:100] for seed in range(200)]
    for first in firsts:
        parts = np.bincount(ROWS[first] // 25 * 2 + COLUMNS[first] // 25)
        assert np.ptp(parts) <= 8
    assert len(np.unique(firsts)) > 0.99 * len(ROWS)


def test_the_interval_covers_an_uneven_slide_where_counting_error_alone_does_not():
    rng = np.random.default_rng(0)
    cells = rng.poisson(rng.gamma(2, 80, len(ROWS)))
    positive = rng.binomial(cells, rng.beta(1 + COLUMNS / 20, 6))
    truth = 100 * positive.sum() / cells.sum()

    def covers(seed, effect):
        taken = even_order(COLUMNS, ROWS, seed)[:60]
        k, n = positive[taken], cells[taken]
        low, high = Scores([(n - k).sum(), k.sum(), 0, 0], effect(k, n)).interval
        return low <= truth <= high

    assert np.mean([covers(seed, design_effect) for seed in range(300)]) > 0.92
    assert np.mean([covers(seed, lambda k, n: 1) for seed in range(300)]) < 0.6
