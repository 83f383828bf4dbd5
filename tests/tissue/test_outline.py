import cv2
import numpy as np
import pytest

from hemalum.core.arrays import Box
from hemalum.io.datasets import read_dataset
from hemalum.pipeline.survey import find_tissue
from hemalum.pipeline.tiles import sample_boxes, sample_patches
from hemalum.slides.reader import open_slide
from tests.commands import glass, he, ihc


def survey(rgb):
    slide = open_slide(rgb, mpp=0.5)
    tissue = find_tissue(slide)
    return tissue, tissue.mask_in(slide.bounds())


def beside_glass(scene):
    return np.hstack([scene.rgb, glass(size=len(scene.rgb))])


@pytest.mark.parametrize("noise", [0, 3, 8])
@pytest.mark.parametrize(
    "color",
    [
        (255, 255, 255),
        (240, 240, 240),
        (235, 222, 238),
        (205, 225, 208),
        (150, 146, 135),
        (240, 220, 170),
        (180, 205, 240),
    ],
)
def test_blank_glass_has_no_tissue(color, noise):
    tissue, mask = survey(glass(color, noise=noise))
    assert not mask.any()
    assert tissue.glass == pytest.approx(color, rel=0.07)


def test_uneven_light_is_not_tissue():
    y, x = np.indices((512, 512)) / 256 - 1
    shaded = glass((235, 232, 220)) * (1 - 0.12 * (x**2 + y**2))[..., None]
    assert not survey(shaded.astype(np.uint8))[1].any()


@pytest.mark.parametrize("scene", [he(size=512), ihc(size=512, counterstain=0.08, share=0)])
def test_the_section_is_found_and_the_glass_is_not(scene):
    tissue, mask = survey(beside_glass(scene))
    assert mask[:, :512][scene.nuclei > 0].mean() > 0.96
    assert not mask[:, 540:].any()
    assert tissue.glass == pytest.approx((243, 242, 245), abs=1.5)


def test_tissue_with_no_glass_is_not_taken_for_background():
    tissue, mask = survey(he(size=256, sheet=True).rgb)
    assert mask.all()
    assert tissue.glass == pytest.approx((243, 242, 245), rel=0.06)


def test_fat_is_tissue():
    rgb = glass(size=1024)
    for at in range(200, 801, 150):
        rgb[at : at + 3, 200:803] = rgb[200:803, at : at + 3] = (228, 205, 225)
    assert survey(rgb)[1][210:790, 210:790].mean() > 0.98


@pytest.mark.parametrize("level", [0, 255])
def test_padding_is_neither_tissue_nor_the_glass_color(level):
    tinted = (ihc(size=512).rgb * np.array([0.92, 0.9, 0.86])).astype(np.uint8)
    alone, alone_mask = survey(tinted)
    padded, mask = survey(np.pad(tinted, ((0, 300), (0, 200), (0, 0)), constant_values=level))
    assert padded.glass == pytest.approx(alone.glass, abs=1)
    assert not mask[530:].any() and not mask[:, 530:].any()
    assert (mask[:512, :512] == alone_mask).mean() > 0.97


@pytest.mark.parametrize("pen", [(30, 150, 110), (25, 45, 170), (25, 25, 28), (225, 30, 40)])
def test_pen_on_glass_is_left_out(pen):
    rgb = beside_glass(he(size=512))
    cv2.line(rgb, (700, 0), (820, 512), pen, 170)
    assert not survey(rgb)[1][:, 560:].any()


@pytest.mark.parametrize("pen", [(30, 150, 110), (25, 45, 170), (25, 25, 28)])
def test_pen_over_tissue_is_left_out(pen):
    rgb = ihc(size=768, sheet=True).rgb.copy()
    rgb[:, 300:480] = rgb[:, 300:480] * (np.array(pen) / 255)
    mask = survey(rgb)[1]
    assert mask[:, 304:476].mean() < 0.05
    assert mask[:, :270].all() and mask[:, 510:].all()


@pytest.mark.parametrize(
    ("draw", "density"), [(ihc, (0.04, 0.35, 0.3)), (ihc, (0.4, 0.4, 0.38)), (he, (0.08, 0.8, 0.7))]
)
def test_a_translucent_stroke_is_left_out(draw, density):
    rgb = beside_glass(draw(size=768, sheet=True))
    rgb[300:480] = rgb[300:480] * 10 ** -np.array(density)
    mask = survey(rgb)[1][:, :760]
    assert mask[300:480].mean() < 0.1
    assert mask[:260].all() and mask[520:].all()


@pytest.mark.parametrize("density", [(0.25, 0.07, 0.13), (0.35, 0.22, 0.04), (0.3, 0.3, 0.3)])
def test_a_faint_stroke_over_real_tissue_is_left_out(data, density):
    (path,) = (data / "monuseg/images").glob("TCGA-A7-A13F*")
    rgb = np.hstack([cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)[::2, ::2], glass(size=500)])
    rgb[160:340] = rgb[160:340] * 10 ** -np.array(density)
    mask = survey(rgb)[1][:, :490]
    assert mask[160:340].mean() < 0.05
    assert mask[:120].all() and mask[380:].all()


@pytest.mark.parametrize("name", ["monuseg", "adp-tissue", "bcdata", "tmarker-cores"])
def test_real_tissue_and_blood_are_not_ink(data, name):
    for sample in read_dataset(data / name).samples:
        with open_slide(sample.image, mpp=sample.mpp) as slide:
            assert find_tissue(slide).ink.mean() < 0.02, sample.name


def test_dim_tissue_is_not_judged_against_a_scale_bar():
    rgb = (he(size=512, sheet=True).rgb * 0.75).astype(np.uint8)
    alone = survey(rgb)[0].glass
    rgb[460:500, 360:500] = 255
    assert survey(rgb)[0].glass == pytest.approx(alone, abs=3)


def test_a_white_frame_is_not_the_glass_of_a_field_that_shows_none():
    rgb = (he(size=512, sheet=True).rgb * 0.7).astype(np.uint8)
    framed, mask = survey(np.pad(rgb, ((60, 60), (60, 60), (0, 0)), constant_values=255))
    assert framed.glass == pytest.approx(survey(rgb)[0].glass, abs=3)
    assert mask[70:560, 70:560].all() and not framed.sampled[:8].any()


def test_the_dim_rim_of_a_soft_field_stop_is_left_out():
    radius = np.hypot(*np.indices((768, 768)) - 384)
    light = 1 / (1 + np.exp((radius - 340) / 8))
    mask = survey((he(size=768, sheet=True).rgb * light[..., None] + 4).astype(np.uint8))[1]
    assert mask[light < 0.2].mean() < 0.02 and mask[light > 0.98].all()


def test_a_dark_counterstain_is_not_ink():
    assert survey(ihc(size=512, sheet=True, counterstain=2.0, share=0).rgb)[1].all()


def test_dust_and_the_coverslip_edge_are_left_out():
    rgb = beside_glass(he(size=512))
    for x, y, color in [(700, 100, (40, 40, 40)), (800, 400, (120, 90, 60)), (650, 300, (90,) * 3)]:
        cv2.circle(rgb, (x, y), 9, color, -1)
    rgb[:, 950:962] = 110
    assert not survey(rgb)[1][:, 560:].any()


def test_loose_cells_count_when_they_are_the_specimen():
    rgb = glass()
    spots = [(80, 90), (400, 120), (250, 300), (90, 430), (420, 440)]
    for spot in spots:
        cv2.circle(rgb, spot, 9, (70, 80, 160), -1)
    mask = survey(rgb)[1]
    assert all(mask[y, x] for x, y in spots)


def test_separate_pieces_are_numbered_and_sampled():
    core = ihc(size=512).rgb
    slide = open_slide(np.hstack([core, glass(), core]), mpp=0.5)
    tissue = find_tissue(slide)
    thirds = np.array_split(tissue.pieces, 3, axis=1)
    assert [np.unique(third).tolist() for third in thirds] == [[0, 1], [0], [0, 2]]
    boxes = sample_boxes(slide, tissue, size=64, count=6)
    assert {box.x < 768 for box in boxes} == {True, False}
    assert all(tissue.touches(box) for box in boxes)
    assert boxes == sample_boxes(slide, tissue, size=64, count=6)
    covered = sum(patch.tissue.sum() for patch in sample_patches(slide, tissue))
    assert covered == tissue.enlarge(tissue.sampled, slide.bounds()).sum()


def test_a_real_slide_loses_its_dust_and_keeps_its_pale_fragments(data):
    with open_slide(data / "formats/slides/luna-1065626.svs") as slide:
        tissue = find_tissue(slide)
    assert tissue.pieces.max() == 4
    assert 0.25 < tissue.mask.sum() * (tissue.downsample * slide.mpp / 1000) ** 2 < 0.3
    assert tissue.touches(Box(8100, 7200, 50, 50))
    assert not tissue.touches(Box(0, 0, 2000, 10000))
