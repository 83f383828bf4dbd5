import numpy as np

from hemalum.core.arrays import Patch
from hemalum.models.perceptron import fit_perceptron
from hemalum.models.regions import features
from hemalum.models.regions.standard import color_standard, standardize
from tests.datasets import nests


def standardized(rgb):
    patch = Patch(rgb, np.ones(rgb.shape[:2], bool))
    return standardize(rgb, color_standard([patch], (255, 255, 255)))


def test_the_perceptron_learns_a_rare_class_that_no_line_separates():
    rows = np.random.default_rng(0).normal(size=(3000, 2)) * (1, 5) + 50
    labels = (np.hypot(rows[:, 0] - 50, (rows[:, 1] - 50) / 5) < 0.5) * 1
    layers = fit_perceptron(rows, labels, 2, noise=0.05, balanced=True, steps=400)
    found = layers.probabilities(rows).argmax(axis=1)
    assert found[labels == 1].mean() > 0.95
    assert found[labels == 0].mean() < 0.1


def test_a_paler_stain_has_the_same_standard_color():
    rgb = nests()[0]
    pale = (255 * (rgb / 255) ** 0.6).round().astype(np.uint8)
    assert np.abs(standardized(rgb) - standardized(pale)).mean() < 0.15


def test_very_pale_stroma_still_counts_as_stained():
    rgb = nests()[0]
    pale = (255 * (rgb / 255) ** 0.3).round().astype(np.uint8)
    assert np.abs(standardized(rgb) - standardized(pale))[..., 0].mean() < 0.15


def test_flat_color_and_no_tissue_give_finite_features():
    flat = np.full((16, 8, 3), 200, np.uint8)
    for image in (standardized(flat), standardize(flat, color_standard([], (255, 255, 255)))):
        assert np.isfinite(features.context_features(image)).all()


def test_features_turn_with_the_slide_and_see_no_farther_than_their_reach():
    image = standardized(nests(size=320)[0])
    planes = features.context_features(image)
    assert len(planes) == features.COUNT
    turned = features.context_features(np.rot90(image).copy())
    np.testing.assert_allclose(turned, np.rot90(planes, axes=(1, 2)), atol=2e-3)
    part = features.context_features(image[:, : 80 + features.REACH].copy())
    np.testing.assert_allclose(part[..., :20], planes[..., :20], atol=1e-4)
