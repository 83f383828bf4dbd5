import pickle

import numpy as np
import pytest
from PIL import Image
from skimage.color import rgb2lab

import hemalum
from benchmarks import color_accuracy
from benchmarks.color_accuracy import color_error
from hemalum.color.target import METHODS
from tests.color.plain import COLORS, four_classes
from tests.commands import glass, he, ihc

SCENE = he(size=512)
each_method = pytest.mark.parametrize("method", METHODS)


def restained(rgb, powers=(1.5, 1.3, 1.7), lamp=(0.95, 0.93, 0.96)):
    """The same tissue from another lab: denser stains, under another lamp."""
    return (245 * (rgb / 245) ** powers * lamp).round().clip(0, 255).astype(np.uint8)


def largest_change(before, after):
    return np.abs(after.astype(int) - before).max()


@each_method
def test_another_labs_colors_come_back_to_the_target(method):
    other = restained(SCENE.rgb)
    after = hemalum.Normalizer.fit(SCENE.rgb, method=method)(other)
    assert after.dtype == np.uint8 and after.shape == other.shape
    assert color_error(after, SCENE.rgb) < color_error(other, SCENE.rgb) / 3


@each_method
def test_an_image_is_already_normalized_to_itself(method):
    after = hemalum.Normalizer.fit(SCENE.rgb, method=method)(SCENE.rgb)
    # Macenko drops whatever lies outside the plane of two stains.
    assert color_error(after, SCENE.rgb) < (1.5 if method == "macenko" else 0.3)


@each_method
def test_a_blank_tile_stays_as_it_is(method):
    normalize = hemalum.Normalizer.fit(method=method)
    for color, noise in ((255, 0), (240, 3), ((236, 226, 238), 4), ((230, 225, 200), 0), (0, 0)):
        tile = glass(color, 128, noise)
        assert np.array_equal(normalize(tile), tile)


@each_method
def test_glass_beside_tissue_stays_glass_and_does_not_enter_the_fit(method):
    normalize = hemalum.Normalizer.fit(method=method)
    wide = np.hstack([SCENE.rgb, *[np.tile(SCENE.rgb[:32, :32], (16, 16, 1))] * 2])
    after = normalize(wide)
    lightness, *chroma = rgb2lab(after[::8, 600::8]).mean(axis=(0, 1))
    assert lightness > 93 and np.hypot(*chroma) < 6
    assert color_error(after[:, :512], normalize(SCENE.rgb)) < 0.5


@each_method
def test_black_padding_stays_black(method):
    padded = np.pad(restained(SCENE.rgb), ((100, 0), (0, 0), (0, 0)), constant_values=3)
    assert (hemalum.Normalizer.fit(method=method)(padded)[:100] == 3).all()


def test_a_slides_table_takes_any_patch_as_openslide_gives_it():
    table = hemalum.Normalizer.fit().for_slide(SCENE.rgb)
    dust = SCENE.rgb[..., [1, 1, 1]]
    assert np.array_equal(table(Image.fromarray(dust).convert("RGBA")), table(dust))


@each_method
def test_a_target_with_no_glass_leaves_the_glass_alone(method):
    target = four_classes(0, size=256, shares=(0.3, 0.7, 0, 0))[0]
    after = hemalum.Normalizer.fit(target, method=method)(SCENE.rgb)
    assert largest_change(SCENE.rgb[:24, :24], after[:24, :24]) <= 2


@pytest.mark.parametrize(("label", "shares"), [(1, (0, 0.8, 0.2, 0)), (4, (0.3, 0.5, 0.2, 0))])
def test_a_class_that_the_target_lacks_stays_while_the_others_move(label, shares):
    rgb, labels = four_classes(0, size=256, noise=4)
    powers = 1.5, 1.3, 1.1  # denser, and no redder: a flat scarlet would be blood
    target = restained(four_classes(1, size=256, noise=4, shares=shares)[0], powers, 1)
    after = hemalum.Normalizer.fit(target)(rgb)
    assert largest_change(COLORS[label - 1], after[labels == label].mean(axis=0)) < 3
    assert largest_change(restained(COLORS[1], powers, 1), after[labels == 2].mean(axis=0)) < 5


def test_a_tile_of_only_stroma_gets_no_nuclei():
    stroma = four_classes(0, size=256, shares=(0, 1, 0, 0))[0]
    after = hemalum.Normalizer.fit(SCENE.rgb)(stroma)
    assert after.std(axis=(0, 1)).max() < 1.5 * stroma.std(axis=(0, 1)).max()
    assert after[..., 0].mean() > SCENE.rgb[SCENE.components == 2][:, 0].mean() - 10


def test_blended_shifts_draw_no_edge_where_hard_shifts_do():
    ramp = np.linspace(COLORS[0], COLORS[1], 300).round().astype(np.uint8)
    steps = {}
    for method in ("classes", "zarella"):
        after = hemalum.Normalizer.fit(method=method).for_slide(restained(SCENE.rgb))(ramp)
        steps[method] = largest_change(after[:-1], after[1:])
    assert steps["classes"] <= 3 and steps["zarella"] > 10


def test_zarella_with_a_users_classifier_is_the_published_functions(tmp_path):
    rgb, labels = four_classes(0, size=256, noise=3, shares=(0.25, 0.5, 0.05, 0.2))
    matrix = hemalum.train_classifier(rgb, labels, 3, 1, 2, 4, ksvm=200)
    hemalum.save_classifier(tmp_path / "c.mat", matrix)
    expected = hemalum.color_normalize(rgb, None, hemalum.color_classify(rgb, matrix))
    for model in (matrix, tmp_path / "c.mat"):
        after = hemalum.Normalizer.fit(method="zarella", model=model)(rgb)
        assert largest_change(expected, after) <= 1


@each_method
def test_normalizers_and_slide_tables_are_small_pickles(method):
    normalize = hemalum.Normalizer.fit(method=method)
    table, whole = normalize.for_slide(SCENE.rgb), normalize(SCENE.rgb)
    assert len(pickle.dumps(normalize)) < 10_000 and len(pickle.dumps(table)) < 10_000
    assert np.array_equal(pickle.loads(pickle.dumps(normalize))(SCENE.rgb), whole)
    patch = np.s_[200:264, 100:164]
    assert np.array_equal(pickle.loads(pickle.dumps(table))(SCENE.rgb[patch]), whole[patch])


def test_other_pixel_types_and_odd_sizes_are_taken(tmp_path):
    normalize, rgb = hemalum.Normalizer.fit(), SCENE.rgb[100:301, 100:303]
    opaque = np.dstack([rgb, np.full(rgb.shape[:2], 255, np.uint8)])
    Image.fromarray(rgb).save(tmp_path / "a.png")
    for same in (tmp_path / "a.png", opaque, rgb / 255, rgb.astype(np.uint16) * 257):
        assert np.array_equal(normalize(same), normalize(rgb))
    assert normalize(rgb[:1, :1]).shape == (1, 1, 3)


def test_a_small_piece_on_a_large_slide_is_found():
    slide = np.tile(SCENE.rgb[:32, :32], (96, 128, 1))
    slide[2048:2560, 512:1024] = SCENE.rgb
    normalize = hemalum.Normalizer.fit()
    assert color_error(normalize.for_slide(slide)(SCENE.rgb), normalize(SCENE.rgb)) < 1


def test_ihc_needs_a_method_and_a_target_that_suit_it():
    brown, blue = ihc(size=256).rgb, ihc(size=256, share=0).rgb
    for options in ({}, {"method": "reinhard"}, {"target": SCENE.rgb, "method": "zarella"}):
        with pytest.raises(hemalum.HemalumError, match="looks like IHC"):
            hemalum.Normalizer.fit(**options)(brown)
    with pytest.raises(hemalum.HemalumError, match=r"the target: .*IHC"):
        hemalum.Normalizer.fit(brown)
    faded = np.where(SCENE.components[..., None] == 2, np.uint8([205, 194, 186]), np.uint8(235))
    for patch in (blue, faded):
        assert np.array_equal(hemalum.Normalizer.fit()(patch), patch)
    after = hemalum.Normalizer.fit(brown, method="macenko")(restained(brown))
    assert color_error(after, brown) < color_error(restained(brown), brown) / 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        *(({"target": glass(), "method": method}, "target is blank") for method in METHODS),
        ({"method": "vahadane"}, "no method is named"),
        ({"model": np.ones((3, 4))}, "a model is for the method zarella"),
        ({"method": "zarella", "model": "components"}, "color-classifier model is needed"),
    ],
)
def test_a_wrong_fit_names_the_cause(options, cause):
    with pytest.raises(hemalum.HemalumError, match=cause):
        hemalum.Normalizer.fit(**options)


def test_accuracy_on_two_scanners(data):
    figures = color_accuracy.normalization_errors(data, "classes")
    assert figures["own field"] <= 3.4 and figures["another field"] <= 3.5
    assert abs(figures["contrast"] - 1) <= 0.25 and figures["crop"] <= 3
    assert np.mean(color_accuracy.crop_errors(data, "monuseg", "classes")) <= 3


@each_method
def test_several_targets_give_colors_between_their_own(method):
    pale, dark = restained(SCENE.rgb, (0.8, 0.8, 0.8), 1), restained(SCENE.rgb, (1.3, 1.3, 1.3), 1)
    light, both, heavy = (
        hemalum.Normalizer.fit(target, method=method)(SCENE.rgb).mean()
        for target in (pale, [pale, dark], dark)
    )
    assert both == pytest.approx((light + heavy) / 2, abs=(light - heavy) / 6)


def test_a_batch_is_normalized_as_its_images_would_be_alone():
    normalize = hemalum.Normalizer.fit(np.stack([SCENE.rgb, restained(SCENE.rgb)]))
    batch = np.stack([SCENE.rgb[128:256, 128:256], restained(SCENE.rgb)[256:384, :128]])
    alone = [normalize(image) for image in batch]
    assert np.array_equal(normalize(batch), alone) and np.array_equal(normalize(list(batch)), alone)
    assert normalize(batch[:0]).shape == (0, 128, 128, 3)
    table = normalize.for_slide(SCENE.rgb)
    assert np.array_equal(table(batch / 255), table(batch))


def test_a_bad_one_among_several_targets_is_named():
    with pytest.raises(hemalum.HemalumError, match="target 2 of 2 is blank"):
        hemalum.Normalizer.fit([SCENE.rgb, glass()])
    with pytest.raises(hemalum.UsageError, match="empty"):
        hemalum.Normalizer.fit([])


def test_pale_tissue_is_stained_and_eosin_alone_gets_no_violet(data):
    normalize = hemalum.Normalizer.fit()
    pale = np.array(Image.open(data / "tnbc/images/01_3.png").convert("RGB"))
    assert np.mean(normalize(pale)[..., 1] > 215) < 0.15
    amount = -np.log10(pale[..., 2:] / 245) * 4
    eosin = (243 * 10 ** -(amount * (0.15, 0.9, 0.35))).astype(np.uint8)
    red, _, blue = np.moveaxis(normalize(eosin).astype(int), -1, 0)
    assert np.mean(blue > red + 5) < 0.002
