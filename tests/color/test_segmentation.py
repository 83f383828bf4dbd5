import dataclasses

import cv2
import numpy as np
import pytest

from benchmarks import color_accuracy
from hemalum.color.guards import merge_alike
from hemalum.color.learning import Example, train_components
from hemalum.color.segmentation import fit_components
from hemalum.core.arrays import Patch
from hemalum.core.errors import HemalumError
from hemalum.io.models import load_model, save_model
from tests.color.plain import four_classes
from tests.commands import glass, he

GLASS = (243.0, 242.0, 245.0)
CLASSES = ("a", "b", "c", "d")
SHIPPED = load_model("components")


def paint(rgb, model=SHIPPED, glass=GLASS):
    """Every pixel is taken for tissue, so the survey plays no part."""
    return fit_components(model, [Patch(rgb, np.ones(rgb.shape[:2], bool))], glass).paint(rgb)


def one_stain(stain, amount):
    rng = np.random.default_rng(0)
    texture = cv2.GaussianBlur(rng.normal(size=(256, 256)), (0, 0), 3)
    density = amount(texture / texture.std())[..., None] * stain
    return rng.normal(GLASS * 10**-density, 4).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("color", [(255, 255, 255), (243, 242, 245), (232, 222, 205)])
@pytest.mark.parametrize("noise", [0, 4])
def test_blank_glass_is_lumen(color, noise):
    assert (paint(glass(color, 128, noise), glass=color) == 3).mean() > (0.85 if noise else 0.999)


@pytest.mark.parametrize(
    ("stain", "amount", "label"),
    [
        ((0.2, 0.8, 0.4), lambda texture: 0.35 + 0.1 * texture, 2),
        ((0.07, 0.99, 0.11), lambda texture: 0.3 + 0.1 * texture, 2),
        ((0.3, 0.8, 0.4), lambda texture: 0.4 * (abs(texture) < 0.15), 3),
        ((0.12, 0.8, 0.65), lambda texture: 0.9 + 0.2 * texture, 4),
    ],
    ids=["stroma", "magenta stroma", "fat", "blood"],
)
def test_a_tile_of_one_class_invents_no_nuclei_and_no_blood(stain, amount, label):
    labels = paint(one_stain(stain, amount))
    assert (labels == label).mean() > 0.8
    assert (labels == 1).mean() < 0.002
    assert label == 4 or (labels == 4).mean() < 0.005


@pytest.mark.parametrize("dye", [(30, 140, 110), (40, 150, 220)])
def test_flecks_of_dye_are_left_out_and_change_few_other_labels(dye):
    clean = he(size=512, sheet=True).rgb
    dyed = clean.copy()
    dyed[:8] = np.random.default_rng(0).normal(dye, 2, dyed[:8].shape)
    labels = paint(dyed)
    assert (labels[:8] == 0).mean() > 0.99
    assert (labels == paint(clean))[8:].mean() > 0.98


def test_the_glass_that_is_given_changes_no_label():
    rgb = he(size=256, sheet=True).rgb
    assert np.array_equal(paint(rgb), paint(rgb, glass=(215.0, 205.0, 210.0)))


def test_a_copy_of_the_first_shipped_model_which_has_no_referee_still_segments():
    scene = he(size=256, sheet=True)
    labels = paint(scene.rgb, dataclasses.replace(SHIPPED, weights=None))
    assert (labels[scene.components == 1] == 1).mean() > 0.8


def test_a_crop_and_a_noisy_copy_are_fitted_alike():
    rgb = he(size=512, sheet=True).rgb
    labels = paint(rgb)
    assert (paint(rgb[:250, :250]) == labels[:250, :250]).mean() > 0.97
    noisy = np.random.default_rng(0).normal(rgb, 6).clip(0, 255).astype(np.uint8)
    fit = fit_components(SHIPPED, [Patch(noisy, np.ones((512, 512), bool))], GLASS)
    assert (fit.paint(rgb) == labels).mean() > 0.98


def test_the_table_equals_classifying_every_pixel():
    rgb = he().rgb
    fit = fit_components(SHIPPED, [Patch(rgb, he().components > 0)], GLASS)
    assert np.array_equal(fit.paint(rgb).ravel(), fit.classify(rgb.reshape(-1, 3)))


def test_no_patches_and_one_pixel_patches_still_fit():
    dot = Patch(np.full((1, 5, 3), 150, np.uint8), np.ones((1, 5), bool))
    for patches in ([], [dot]):
        assert np.isin(fit_components(SHIPPED, patches, GLASS).paint(glass(size=8)), (2, 3)).all()


@pytest.fixture(scope="module")
def trained():
    return train_components((Example(*four_classes(n, size=96)) for n in range(12)), CLASSES)


def test_a_trained_model_keeps_ten_references_and_serves_another_batch(trained, tmp_path):
    save_model(trained, tmp_path / "m")
    model = load_model(tmp_path / "m", "components")
    assert len(model.references) == 10 and not model.he_only
    rgb, truth = four_classes(50, size=96, gain=(0.85, 0.75, 0.9))
    assert (paint(rgb, model) == truth).mean() > 0.98


@pytest.mark.parametrize("label", [1, 2, 3, 4])
def test_a_trained_model_does_not_cut_one_class_into_all(trained, label):
    rgb, _ = four_classes(50, size=96, shares=np.eye(4)[label - 1])
    assert (paint(rgb, trained) == label).mean() > 0.99


def test_a_trained_model_leaves_out_a_hue_that_it_never_saw(trained):
    rgb, truth = four_classes(50, size=96)
    rgb[:8], truth[:8] = (20, 170, 90), 0
    assert (paint(rgb, trained) == truth).mean() > 0.98


def test_the_classes_of_a_pale_batch_are_not_joined(trained):
    labels = np.arange(4, dtype=np.uint8)
    assert np.array_equal(
        merge_alike(trained.densities / 4, labels, np.ones(4), trained.densities), labels
    )


def test_scribbles_of_one_class_in_each_image_are_enough():
    examples = []
    for label in (1, 2, 3, 4):
        rgb, truth = four_classes(label, size=96)
        scribbles = np.full_like(truth, 255)
        scribbles[4::16, 4::8] = np.where(truth == label, label, 255)[4::16, 4::8]
        examples.append(Example(rgb, scribbles))
    rgb, truth = four_classes(50, size=96)
    assert (paint(rgb, train_components(examples, CLASSES)) == truth).mean() > 0.98


def test_bad_training_data_is_named():
    rgb, labels = four_classes(0, shares=(0.5, 0.5, 0, 0))
    with pytest.raises(HemalumError, match="'c' has no labelled pixels"):
        train_components([Example(rgb, labels)], CLASSES[:3])
    with pytest.raises(HemalumError, match="do not fit"):
        train_components([Example(rgb, labels[1:])], CLASSES)
    with pytest.raises(HemalumError, match="labels must be 1 to 2"):
        train_components([Example(rgb, labels + 1)], CLASSES[:2])


def test_a_model_whose_arrays_disagree_is_refused():
    wrong = {"hues": np.zeros(3), "histograms": 0 * SHIPPED.histograms, "weights": np.zeros(3)}
    for name, array in wrong.items():
        with pytest.raises(ValueError, match=r"not fit|is empty"):
            dataclasses.replace(SHIPPED, **{name: array})


def test_accuracy_on_the_public_sets(data):
    assert color_accuracy.nuclei_dice(data / "monuseg") >= 0.74
    assert color_accuracy.scanner_agreement(data) >= 0.84
    blood, false_blood, _ = color_accuracy.blood_and_glass(data).values()
    assert blood >= 0.55 and false_blood < 0.03
