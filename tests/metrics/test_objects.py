import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hemalum.metrics.objects import object_scores


def plain_scores(truth, found):
    true = [truth == i for i in np.unique(truth) if i]
    got = [found == i for i in np.unique(found) if i]
    iou = np.array([[(a & b).sum() / (a | b).sum() for b in got] for a in true])
    shared = union = 0
    used = set()
    for a, row in zip(true, iou, strict=True):
        b = got[row.argmax()] if row.max() else np.zeros_like(a)
        used |= {row.argmax()} if row.max() else set()
        shared, union = shared + (a & b).sum(), union + (a | b).sum()
    union += sum(b.sum() for i, b in enumerate(got) if i not in used)
    objects = len(true) + len(got)
    return 2 * (iou > 0.5).sum() / objects, 2 * iou[iou > 0.5].sum() / objects, shared / union


@given(st.integers(0, 10_000))
def test_scores_equal_the_plain_definitions(seed):
    rng = np.random.default_rng(seed)
    truth, found = np.zeros((2, 30, 30), np.uint32)
    for number in range(1, 9):
        x, y, dx, dy = *rng.integers(2, 22, 2), *rng.integers(-2, 3, 2)
        truth[y : y + 7, x : x + 7] = number * 1000
        found[y + dy : y + dy + 7, x + dx : x + dx + 6] = 4_000_000_000 - number // 2
    scores = object_scores(truth, found)
    assert (scores.f1, scores.pq, scores.aji) == pytest.approx(plain_scores(truth, found))


def test_an_overlap_of_exactly_half_is_no_match():
    assert object_scores(np.array([[1, 1]]), np.array([[1, 0]])).f1 == 0


def test_empty_images():
    empty, one = np.zeros((2, 2), int), np.eye(2, dtype=int)
    assert object_scores(one, empty)[:4] == object_scores(empty, one)[:4] == (0, 0, 0, 0)
    assert np.isnan(object_scores(empty, empty)[:4]).all()


def test_a_quarter_million_objects_need_no_table_of_all_pairs():
    labels = np.arange(1, 250_001).reshape(500, 500)
    assert object_scores(labels, labels[::-1])[:4] == (1, 1, 1, 1)
