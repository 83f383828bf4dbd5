import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from hemalum.color.discriminant import best_class, fit_discriminant
from hemalum.color.labelling import label_by_examples
from hemalum.color.lookup import as_pixels, count_colors
from hemalum.color.quantiles import channel_histograms, map_channels, match_quantiles
from hemalum.color.references import (
    count_labelled,
    make_reference,
    segment_as_published,
    select_references,
)
from hemalum.core.errors import HemalumError
from tests.color import plain


def references_of(labelled, ranking):
    return [make_reference(count_labelled(*each, ranking), 4) for each in labelled]


def test_labelling_takes_the_smallest_weighted_distance():
    rgb, weights = plain.four_classes(0, noise=40)[0], [1, 2.5, 0.7, 1]
    distances = np.linalg.norm(rgb[:, :, None] - plain.COLORS, axis=3)
    found = label_by_examples(rgb, plain.COLORS, weights)
    assert np.array_equal(found, (distances * weights).argmin(axis=2) + 1)
    assert (found == 2).sum() < (label_by_examples(rgb, plain.COLORS) == 2).sum()
    with pytest.raises(HemalumError, match="positive weight"):
        label_by_examples(rgb, plain.COLORS, [1, 1, 0, 1])


@given(st.integers(0, 999), st.integers(1, 400), st.sampled_from(["all-pixels", "color-map"]))
def test_quantiles_match_those_of_sorted_pixels(seed, size, ranking):
    rng = np.random.default_rng(seed)
    pixels = rng.integers(100, 108, (size, 3), np.uint8)
    reference = rng.integers(0, 256, (90, 3), np.uint8).repeat(rng.integers(1, 4, 90), axis=0)
    histograms = (channel_histograms(count_colors(each), ranking) for each in (pixels, reference))
    found = map_channels(pixels, match_quantiles(*histograms))
    assert np.array_equal(found, plain.normalize(pixels, reference, ranking))


def test_stray_pixels_widen_the_color_map_but_not_the_common_colors():
    rng = np.random.default_rng(0)
    pixels = rng.integers(100, 106, (500_000, 3), np.uint8)
    pixels[:300] = rng.integers(200, 256, (300, 3))
    counted = count_colors(pixels)
    mapped, common = (channel_histograms(counted, r)[0] for r in ("color-map", "common-colors"))
    assert mapped[200:].sum() > 0.5 * mapped.sum()
    assert common[200:].sum() < 0.01 * common.sum()


def test_the_discriminant_is_scikit_learns_and_leaves_absent_classes_out():
    rgb, labels = plain.four_classes(1, noise=45, shares=(0.3, 0, 0.6, 0.1))
    pixels, labels = as_pixels(rgb), labels.ravel() - 1
    found = best_class(pixels, fit_discriminant(pixels, labels, np.ones(len(labels)), 4))
    expected = LinearDiscriminantAnalysis().fit(pixels, labels).predict(pixels)
    assert (found == expected).mean() > 0.998 and 1 not in found


@pytest.mark.parametrize("ranking", ["none", "all-pixels", "color-map"])
@pytest.mark.parametrize("seed", range(3))
def test_the_fast_form_gives_the_labels_of_the_per_pixel_form(ranking, seed):
    labelled = [plain.four_classes(seed + n, noise=25, gain=(1, 1 - n / 12, 1)) for n in range(3)]
    labelled.append(plain.four_classes(9, shares=(0.3, 0.4, 0.3, 0)))  # ties, and an absent class
    rgb = plain.four_classes(20 + seed, noise=25, gain=(0.8, 0.9, 1))[0] // 8 * 8
    fast = segment_as_published(rgb, references_of(labelled, ranking), ranking=ranking)
    assert np.array_equal(fast, plain.segment(rgb, labelled, ranking))


def test_normalization_carries_labels_to_another_batch():
    labelled = [plain.four_classes(n, size=96) for n in range(3)]
    rgb, truth = plain.four_classes(7, size=96, gain=(0.55, 0.6, 0.8))
    right = {
        ranking: np.mean(
            segment_as_published(rgb, references_of(labelled, ranking), ranking=ranking)[1] == truth
        )
        for ranking in ("none", "color-map")
    }
    assert right["none"] < 0.6 and right["color-map"] > 0.95


def test_selection_drops_a_mislabelled_reference():
    labelled = [plain.four_classes(n) for n in range(4)]
    labelled[1] = labelled[1][0], labelled[1][1] % 4 + 1
    images = [count_labelled(*each, "color-map") for each in labelled]
    references = [make_reference(image, 4) for image in images]
    kept = select_references(references, images, "color-map", keep=3)
    assert {id(each) for each in kept} == {id(references[n]) for n in (0, 2, 3)}
