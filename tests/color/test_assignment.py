import colorsys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.svm import SVC

import hemalum
from hemalum.color.assignment import TARGET_HSV
from hemalum.color.cylinder import from_cylinder, hsv_points, to_cylinder
from hemalum.color.lookup import as_pixels
from hemalum.color.svm import separating_plane
from tests.color.plain import four_classes

PUBLISHED_RGB = np.array([(250, 246, 250), (97, 80, 176), (213, 160, 221), (174, 136, 209)])
RGB, IDX = four_classes(0, size=96)
LISTS = [3], [1], [2], [4]  # of `IDX`, whose blood stands in for cytoplasm
TRUTH = np.array([0, 2, 3, 1, 4])[IDX]


def points(rgb):
    hsv = [colorsys.rgb_to_hsv(*color) for color in rgb.reshape(-1, 3) / 255]
    return hsv_points(np.array(hsv))


@given(st.lists(st.tuples(*[st.integers(0, 255)] * 3), min_size=1))
def test_the_cylinder_is_that_of_hsv_and_loses_nothing(colors):
    rgb = as_pixels(np.array(colors, np.uint8))
    assert np.allclose(to_cylinder(rgb), points(rgb))
    assert np.array_equal(from_cylinder(to_cylinder(rgb)), rgb)


def test_the_published_targets_have_their_published_rgb():
    assert np.array_equal(from_cylinder(hsv_points(TARGET_HSV)), PUBLISHED_RGB)


@pytest.mark.parametrize(("apart", "box"), [(0.1, 3000), (1, 3000), (0.2, 0.3)])
def test_the_svm_finds_the_plane_of_libsvm(apart, box):
    positive = np.arange(200) < 70
    cloud = np.random.default_rng(0).normal(0, 0.1, (200, 3)) + apart * positive[:, None]
    svm = SVC(kernel="linear", C=box, tol=1e-6).fit(cloud, positive)
    plane = separating_plane(cloud, positive, box=box, maxiter=1000)
    assert plane == pytest.approx([*svm.coef_[0], -svm.intercept_[0]], rel=0.01)


def test_clusters_are_numbered_from_the_brightest_and_given_to_classes():
    idx, *lists = hemalum.colorassign_manual(RGB, {"lumen": [1], "nuclei": [10, 9]})
    assert lists == [[1], [10, 9], [], []] and idx.shape == IDX.shape
    brightness = [RGB[idx == number].max(axis=1).mean() for number in range(1, 11)]
    assert brightness == sorted(brightness, reverse=True)
    assert np.array_equal(hemalum.colorassign_manual(RGB / 255, lists)[0], idx)
    four = hemalum.colorassign_manual(RGB, [1, 4, 2, 3], nclust=4)[0]
    assert (np.array([0, 3, 2, 4, 1])[four] == IDX).mean() > 0.99


def test_a_pixel_takes_the_first_plane_that_it_is_above():
    matrix = hemalum.train_classifier(RGB, IDX, *LISTS)
    assert matrix.shape == (3, 4)
    assert (hemalum.color_classify(RGB, matrix) == TRUTH).mean() > 0.995
    rgb = np.random.default_rng(0).integers(0, 256, (40, 40, 3), np.uint8)
    above = np.column_stack([points(rgb) @ matrix[:, :3].T > matrix[:, 3], np.ones(1600, bool)])
    assert np.array_equal(hemalum.color_classify(rgb, matrix).ravel(), above.argmax(axis=1) + 1)


def test_a_stack_votes_in_either_layout():
    good = hemalum.train_classifier(RGB, IDX, *LISTS)
    stack = np.array([-good, good, good, good])
    for layout in (stack, np.moveaxis(stack, 0, 2)):
        assert np.array_equal(
            hemalum.color_classify(RGB, layout), hemalum.color_classify(RGB, good)
        )


def test_another_tree_needs_the_same_tree_to_classify():
    tree = [([1, 3], [0, 2]), (1, 3), (2, 0)]
    matrix = hemalum.train_classifier(RGB, IDX, *LISTS, tree=tree)
    assert (hemalum.color_classify(RGB, matrix, tree=tree) == TRUTH).mean() > 0.995
    assert (hemalum.color_classify(RGB, matrix) == TRUTH).mean() < 0.5


def test_unassigned_clusters_are_left_out():
    idx, inked = IDX.copy(), RGB.copy()
    idx[:8], inked[:8] = 5, (0, 200, 0)
    assert np.array_equal(*(hemalum.train_classifier(rgb, idx, *LISTS) for rgb in (RGB, inked)))


def test_ksvm_boxc_and_seed_change_the_planes():
    def train(**options):
        return hemalum.train_classifier(RGB, IDX, *LISTS, **options)

    assert np.array_equal(train(ksvm=50), train(ksvm=50, order=3, sigma="auto"))
    assert not np.allclose(train(ksvm=50), train())
    assert not np.allclose(train(ksvm=50), train(ksvm=50, seed=1))
    assert np.linalg.norm(train(boxc=-4)[:, :3]) < 0.7 * np.linalg.norm(train()[:, :3])


@pytest.mark.parametrize(
    ("lists", "options", "cause"),
    [
        (LISTS, {"fcn": "rbf", "sigma": 2}, "rbf kernel yields no plane"),
        (LISTS, {"maxiter": 3}, "lumen against nuclei and stroma and cytoplasm did not converge"),
        (([3], [1], [2], []), {}, "too few pixels in the class cytoplasm"),
        (([3], [1], [2], [4, 1]), {}, "cluster 1 is given to two classes, nuclei and cytoplasm"),
        (([0], [1], [2], [3]), {}, "counted from 1"),
        (LISTS, {"tree": [(0, [1, 2, 3]), (1, 2), (2, 3)]}, "the tree must"),
        (LISTS, {"tree": [(1, [2, 3, 4]), (2, [3, 4]), (3, 4)]}, "the tree must"),
    ],
)
def test_training_names_what_is_wrong(lists, options, cause):
    with pytest.raises(hemalum.HemalumError, match=cause):
        hemalum.train_classifier(RGB, IDX, *lists, **options)


def test_classes_of_the_same_colors_get_a_warning():
    mixed = np.where(IDX == 2, np.random.default_rng(0).choice([2, 2, 2, 5], IDX.shape), IDX)
    with pytest.warns(UserWarning, match="no plane divides stroma against cytoplasm"):
        hemalum.train_classifier(RGB, mixed, [3], [1], [2], [5])


def test_normalization_shifts_each_class_in_the_cylinder():
    moved, labels = points(RGB), TRUTH.ravel() - 1
    for k, target in enumerate(hsv_points(TARGET_HSV)):
        moved[labels == k] += target - moved[labels == k].mean(axis=0)
    expected = [
        colorsys.hsv_to_rgb(
            np.arctan2(y, x) / 2 / np.pi % 1, min(np.hypot(x, y), 1), np.clip(z, 0, 1)
        )
        for x, y, z in moved
    ]
    found = hemalum.color_normalize(RGB, TARGET_HSV, TRUTH)
    assert np.abs(found.reshape(-1, 3) - 255 * np.array(expected)).max() < 0.501
    assert np.array_equal(found, hemalum.color_normalize(RGB, None, TRUTH))
    with pytest.raises(hemalum.HemalumError, match="4 x 3 HSV"):
        hemalum.color_normalize(RGB, PUBLISHED_RGB, TRUTH)
    with pytest.raises(hemalum.HemalumError, match="only 1, 2, 3 and 4"):
        hemalum.color_normalize(RGB, None, TRUTH - 1)


def test_matlabs_doubles_and_infinities_and_an_alpha_channel_change_nothing():
    rgb, _ = four_classes(0)
    rgba = np.dstack([rgb, np.full(rgb.shape[:2], 255, np.uint8)])
    clusters = hemalum.colorassign_manual(rgba, [1, 4, 2, 3], nclust=4.0)
    planes = hemalum.train_classifier(rgba, *clusters, ksvm=np.inf, maxiter=np.inf)
    assert np.array_equal(planes, hemalum.train_classifier(rgb, *clusters))
    classes = hemalum.color_classify(rgba, planes)
    assert np.array_equal(*(hemalum.color_normalize(each, None, classes) for each in (rgba, rgb)))
