import numpy as np
import pytest

from hemalum.metrics.pixels import accuracy, class_dice, confusion, dice


def test_dice_counts_any_non_zero_pixel():
    assert dice(np.array([0, 3, 7, 7]), np.array([1, 1, 0, 0])) == pytest.approx(2 / 5)
    assert np.isnan(dice(np.zeros(3), np.zeros(3)))


def test_unlabeled_truth_is_left_out_but_an_unanswered_pixel_is_wrong():
    truth = np.array([0, 0, 1, 1, 255], np.uint8)
    found = np.array([0, 1, 1, 255, 0], np.uint8)
    counts = confusion(truth, found, 3)
    assert counts.tolist() == [[1, 1, 0, 0], [0, 1, 0, 1], [0, 0, 0, 0]]
    assert accuracy(counts) == 0.5
    np.testing.assert_allclose(class_dice(counts), [2 / 3, 0.5, np.nan])


def test_images_of_two_shapes_are_not_broadcast():
    with pytest.raises(ValueError, match="shape"):
        dice(np.ones((1, 4)), np.ones((4, 4)))
