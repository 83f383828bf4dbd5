import numpy as np
import pytest
import shapely
from shapely import box

import hemalum
from hemalum.core.arrays import Box
from hemalum.core.errors import HemalumError
from hemalum.pipeline.context import SlideContext
from hemalum.pipeline.within import Scope
from hemalum.scenes.stained import draw_he, draw_ihc
from hemalum.slides.reader import open_slide
from tests.datasets import nests, write_geojson, write_image

LEFT, RIGHT = box(0, 0, 100, 100), box(120, 0, 200, 50)


@pytest.fixture
def resolve(tmp_path):
    with open_slide(write_image(tmp_path / "a.png", nests()[0]), mpp=1) as slide:
        context = SlideContext(slide)
        yield lambda spec, *classes: Scope().given(spec, classes).select(context)


def pixels(selection):
    return int(selection.mask_in(Box(0, 0, 256, 256)).sum())


def test_a_polygon_with_a_hole_counts_exactly_the_centroids_inside(tmp_path):
    rgb = draw_ihc(size=384, sheet=True).rgb
    ring = shapely.Point(190, 180).buffer(150) - box(120.3, 130.7, 240.2, 230.9)
    overlapping = box(10, 10, 150, 120)
    path = write_geojson(tmp_path / "a.geojson", (ring, "Tumor"), (overlapping, "Tumor"))
    every = hemalum.score(rgb, mpp=0.5).nuclei
    inside = [shapely.contains_xy(shape, every.x, every.y) for shape in (ring, overlapping)]
    result = hemalum.score(rgb, mpp=0.5, within=path, cells="all")
    expected = every[inside[0] | inside[1]]
    assert result.nuclei[["x", "y"]].values.tolist() == expected[["x", "y"]].values.tolist()
    assert (inside[0] & inside[1]).any()
    assert [row["nuclei"] for row in result.annotations] == [len(expected), *map(sum, inside)]
    assert result.counted == "nuclei within Tumor of a.geojson"


@pytest.mark.parametrize(
    ("names", "classes", "area"),
    [
        ((None, None), (), 14_000),
        (("Gland", "Gland"), (), 14_000),
        (("tumour", "Stroma"), (), 10_000),
        (("Tumor: Positive", None), (), 10_000),
        (("Tumor", "Stroma"), ("stroma",), 4_000),
        (("Tumor", None), ("Tumor", "Unclassified"), 14_000),
        (("Tumor", "Tumor: Ignore*"), ("Tumor",), 10_000),
        (("Gland", "Region*"), ("Region*",), 4_000),
    ],
)
def test_which_classes_count(resolve, tmp_path, names, classes, area):
    path = write_geojson(tmp_path / "a.geojson", *zip((LEFT, RIGHT), names, strict=True))
    assert pixels(resolve(path, *classes)) == area


def test_starred_classes_are_subtracted(resolve, tmp_path):
    path = write_geojson(tmp_path / "a.geojson", (LEFT, None), (box(50, 50, 150, 150), "Ignore*"))
    selection = resolve(path)
    assert (pixels(selection), selection.description) == (7500, "within a.geojson, less Ignore*")
    assert not selection.touches(Box(30, 30, 10, 10), 2)


@pytest.mark.parametrize(
    ("shapes", "classes", "cause"),
    [
        ([(LEFT, "Fat"), (RIGHT, "Stroma")], (), "--class among: Fat, Stroma"),
        ([(LEFT, "Tumor")], ("Tumor", "Strma"), "no class 'Strma'"),
        ([(box(256, 0, 400, 90), "Tumor")], (), "miss the image.*256 x 256"),
        ([(box(300, 0, 400, 90), "Tumor"), (LEFT, "Fat")], (), "Tumor annotations miss the image"),
        ([(shapely.Point(5, 5), "Tumor")], (), "outlines no area"),
        ([(LEFT, "Tumor"), (LEFT, "Ignore*")], (), "nothing is left"),
        ([], (), "outlines no area"),
    ],
)
def test_annotations_that_select_nothing_clear_are_errors(
    resolve, tmp_path, shapes, classes, cause
):
    with pytest.raises(HemalumError, match=f"a.geojson.*{cause}"):
        resolve(write_geojson(tmp_path / "a.geojson", *shapes), *classes)


def test_what_cannot_be_used_is_named(resolve, tmp_path):
    path = write_geojson(tmp_path / "a.geojson", (LEFT, "Tumor"), (RIGHT.boundary, "Tumor"))
    assert resolve(path).checks == ["Lines in a.geojson enclose no area, and were passed over."]
    with pytest.raises(HemalumError, match=r"a\.qpdata: .*annotations and masks end in \.geojson"):
        resolve(path.rename(tmp_path / "a.qpdata"))


def test_masks(resolve, tmp_path):
    mask = np.zeros((256, 256), np.uint8)
    with pytest.raises(HemalumError, match="empty"):
        resolve(mask)
    mask[:10] = 255
    assert pixels(resolve(mask)) == pixels(resolve(mask > 0)) == 2560
    mask[10:12] = 1
    assert pixels(resolve(mask)) == 512  # beside another number, 255 is unlabeled
    mask[12:15] = 2
    path = write_image(tmp_path / "set" / "masks" / "a.png", mask)
    with pytest.raises(HemalumError, match="among: class_0, class_1, class_2"):
        resolve(path)
    assert pixels(resolve(path, "1", "2")) == 1280
    (tmp_path / "set" / "classes.csv").write_text("id,name\n1,Fat\n2,Tumor\n3,Bone")
    assert pixels(resolve(tmp_path / "set")) == 768
    with pytest.raises(HemalumError, match="Bone has no pixels"):
        resolve(path, "Bone")
    with pytest.raises(HemalumError, match="the mask is 256 x 128"):
        resolve(mask[::2])


def test_a_folder_is_searched_by_stem_and_the_image_is_not_its_own_mask(resolve, tmp_path):
    write_geojson(tmp_path / "b.geojson", (RIGHT, "Tumor"))
    with pytest.raises(HemalumError, match="no annotations or mask named a"):
        resolve(tmp_path)
    write_geojson(tmp_path / "a.geojson", (LEFT, "Tumor"))
    selection = resolve(tmp_path, "Tumor", "DCIS")
    assert (pixels(selection), selection.checks) == (10_000, ["a.geojson has no class DCIS."])


def test_a_group_of_asap_includes_the_groups_inside_it(resolve, tmp_path):
    def drawn(shape, group):
        ring = "".join(f'<Coordinate X="{x}" Y="{y}"/>' for x, y in shape.exterior.coords)
        return f'<Annotation Type="Polygon" PartOfGroup="{group}">{ring}</Annotation>'

    parents = {"Tumor": "None", "Invasive": "Tumor", "Solid": "Invasive", "Fat": "Fat"}
    groups = "".join(f'<Group Name="{a}" PartOfGroup="{b}"/>' for a, b in parents.items())
    shapes = drawn(LEFT, "Solid") + drawn(RIGHT, "Fat")
    (path := tmp_path / "a.xml").write_text(
        f"<ASAP_Annotations>{shapes}{groups}</ASAP_Annotations>"
    )
    for classes in ((), ("tumor",), ("Invasive",), ("Solid",)):
        assert pixels(resolve(path, *classes)) == 10_000
    assert pixels(resolve(path, "Fat")) == 4000


@pytest.mark.parametrize("typed", ["NÉCROSE", "ne\u0301crose ", "Ｎécrose"])
def test_a_class_is_the_same_in_any_case_or_unicode_form(resolve, tmp_path, typed):
    path = write_geojson(tmp_path / "a.geojson", (LEFT, "Nécrose"), (RIGHT, "Fat"))
    mask = write_image(
        tmp_path / "m.png", np.arange(256, dtype=np.uint8)[:, None].repeat(256, 1) % 4
    )
    (tmp_path / "classes.csv").write_text("id,name\n1,Ne\u0301crose\n2,Fat\n", encoding="utf-8")
    assert (pixels(resolve(path, typed)), pixels(resolve(mask, typed))) == (10_000, 128**2)


def test_a_datasets_pixel_size_is_used_and_a_saved_result_is_not_overwritten(tmp_path):
    rgb = draw_ihc(size=128).rgb
    first, second = write_image(tmp_path / "a.png", rgb), write_image(tmp_path / "b.png", rgb[::-1])
    write_geojson(tmp_path / "set/annotations/a.geojson", (LEFT, "Tumor"))
    (tmp_path / "set/index.csv").write_text("id,mpp\na,0.45\n")
    result, out = hemalum.score(first, within=tmp_path / "set"), tmp_path / "out"
    assert (result.mpp, result.mpp_source) == (0.45, "option")
    for _ in range(2):
        result.save(out)
    saved = (out / "nuclei.csv").read_bytes()
    for other in (hemalum.find_nuclei(second, mpp=0.5), hemalum.segment(nests()[0])):
        with pytest.raises(hemalum.UsageError, match=r"holds the result of .*a\.png"):
            other.save(out)
    assert (out / "nuclei.csv").read_bytes() == saved


def test_several_apply_together_and_each_takes_its_own_class(resolve, tmp_path):
    drawn = write_geojson(tmp_path / "b.geojson", (LEFT, "Core"), (RIGHT, "Edge"))
    mask = np.zeros((256, 256), np.uint8)
    mask[:30] = 1
    for both in ([drawn, mask], (mask, drawn)):
        selection = resolve(both, "Edge")
        assert pixels(selection) == 80 * 30
        assert all(
            inside.sum() == 80 * 30 for *_, inside in selection.part_masks(Box(0, 0, 256, 256))
        )
    with pytest.raises(HemalumError, match="nothing given to --within has the class 'Egde'"):
        resolve([drawn, mask], "Core", "Egde")


def test_an_outline_and_a_model_of_types_both_apply():
    rgb, types = draw_he(size=512).rgb, hemalum.load_model("cell-types")
    every, half = hemalum.find_nuclei(rgb, mpp=0.5).nuclei, box(0, 0, 256, 512)
    result = hemalum.find_nuclei(rgb, mpp=0.5, within=[half, types])
    assert len(result.nuclei) == (every.x < 256).sum() > result.count
    assert result.count == ((every.x < 256) & (every.type == "tumor")).sum()
    assert result.counted.startswith("nuclei within the given outline and classed as tumor")
    with pytest.raises(HemalumError, match="only one cell-types model"):
        hemalum.find_nuclei(rgb, mpp=0.5, within=[types, types])


def test_outlines_with_nothing_in_common_are_an_error():
    scene = draw_ihc(size=256)
    with pytest.raises(HemalumError, match="no area in common"):
        hemalum.score(scene.rgb, mpp=0.5, within=[box(0, 0, 100, 256), box(100, 0, 256, 256)])
