import json
import math
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
import shapely
from roifile import ROI_TYPE, ImagejRoi

from hemalum.core.errors import HemalumError
from hemalum.io.annotations import read_annotations
from hemalum.slides.reader import open_slide
from tests.datasets import write_geojson
from tests.slides.scanners import write_scn

SQUARE = [(0, 0), (100, 0), (100, 100), (0, 100)]
HOLE = [(20, 20), (60, 20), (60, 60), (20, 60)]
ISLAND = [(30, 30), (40, 30), (40, 40), (30, 40)]
CROPPED = SimpleNamespace(format="mirax", offset=(10, 20))


@pytest.fixture
def read(tmp_path):
    def read(name, text, **options):
        (tmp_path / name).write_text(text if isinstance(text, str) else json.dumps(text))
        return read_annotations(tmp_path / name, **options)

    return read


def region(vertices, kind=0, negative=0):
    listed = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in vertices)
    return f'<Region Type="{kind}" NegativeROA="{negative}"><Vertices>{listed}</Vertices></Region>'


def imagescope(**layers):
    parts = (
        f'<Annotation Name="{n}"><Regions>{r}</Regions></Annotation>' for n, r in layers.items()
    )
    return f"<Annotations>{''.join(parts)}</Annotations>"


def asap(**groups):
    parts = (
        f'<Annotation Type="Polygon" PartOfGroup="{group}"><Coordinates>'
        + "".join(f'<Coordinate Order="{i}" X="{x},0" Y="{y}"/>' for i, (x, y) in enumerate(ring))
        + "</Coordinates></Annotation>"
        for group, ring in groups.items()
    )
    return f"<ASAP_Annotations><Annotations>{''.join(parts)}</Annotations></ASAP_Annotations>"


@pytest.mark.parametrize(
    ("classification", "name"),
    [
        ({"name": "Tumor", "colorRGB": -1}, "Tumor"),
        ({"names": ["Tumor", "Positive"]}, "Tumor: Positive"),
        ("Tumor", "Tumor"),
        (None, ""),
    ],
)
def test_qupath_of_any_version(read, classification, name):
    feature = {
        "type": "Feature",
        "geometry": {"type": "Polygon", "coordinates": [SQUARE, HOLE]},
        "properties": {"classification": classification, "measurements": {"a": math.nan}},
    }
    for form in (feature, [feature], {"type": "FeatureCollection", "features": [feature]}):
        (annotation,) = read("a.GEOJSON", form)
        assert (annotation.geometry.area, annotation.class_name) == (8400, name)


def test_a_cell_is_its_nucleus(read):
    outlines = [{"type": "Polygon", "coordinates": [ring]} for ring in (SQUARE, HOLE)]
    cell = dict(zip(("geometry", "nucleusGeometry"), outlines, strict=True))
    (annotation,) = read("a.json", [{"type": "Feature", "id": "PathCellObject", **cell}])
    assert (annotation.geometry.area, annotation.detection) == (1600, True)


def test_outlines_that_cross_themselves_keep_all_they_enclose(read):
    bow = [(0, 0), (100, 100), (100, 0), (0, 100)]
    areas = [a.geometry for a in read("a.xml", imagescope(T=region(bow) + region(SQUARE + HOLE)))]
    assert shapely.is_valid(areas).all()
    assert areas[0].area == 5000
    assert areas[1].contains(shapely.Point(40, 40))  # enclosed twice


def test_imagescope_holes_islands_ellipses_and_rulers(read):
    layer = region(SQUARE) + region(HOLE, negative=1) + region(ISLAND)
    other = region([(200, 0), (240, 20)], 2) + region([(0, 0), (9, 9)], 4) + region(HOLE, 1)
    found = read("a.xml", imagescope(Tumor=layer, Stroma=other))
    assert [a.class_name for a in found] == ["Tumor", "Tumor", "Stroma", "Stroma"]
    assert [a.geometry.area for a in found] == pytest.approx([8400, 100, 200 * np.pi, 1600], 1e-3)


def test_a_layer_of_negative_regions_cuts_the_others(read):
    (tumor,) = read("a.xml", imagescope(Tumor=region(SQUARE), Holes=region(HOLE, negative=1)))
    assert tumor.geometry.area == 8400


@pytest.mark.parametrize("groups", [("Tumor", "Exclusion"), ("_0", "_2")])
def test_asap_exclusions_and_the_uncropped_corner(read, groups):
    text = asap(**dict(zip(groups, (SQUARE, HOLE), strict=True)))
    (tumor,) = read("a.xml", text, slide=CROPPED)
    assert (tumor.geometry.area, tumor.geometry.bounds) == (8400, (-10, -20, 90, 80))


def test_qupath_already_counts_from_the_cropped_corner(tmp_path):
    path = write_geojson(tmp_path / "a.geojson", (shapely.Polygon(SQUARE), None))
    assert read_annotations(path, slide=CROPPED)[0].geometry.bounds == (0, 0, 100, 100)


def test_imagescope_shows_a_leica_slide_turned(read, tmp_path):
    rgb = np.full((256, 512, 3), (240, 200, 220), np.uint8)
    rgb[16:64, 320:480] = 40
    write_scn(tmp_path / "a.scn", rgb)
    rows, columns = np.nonzero(np.rot90(rgb, -1)[..., 0] == 40)
    corners = (columns.min(), rows.min()), (columns.max() + 1, rows.max() + 1)
    with open_slide(tmp_path / "a.scn") as slide:
        (tumor,) = read("a.xml", imagescope(Tumor=region(corners, 1)), slide=slide)
    assert tumor.geometry.bounds == pytest.approx((320, 16, 480, 64), abs=1)


def test_imagej_selections(tmp_path):
    path = [0, 0, 0, 1, 99, 0, 1, 99, 99, 1, 0, 99, 4, 0, 9, 9, 1, 19, 9, 1, 19, 19, 1, 9, 19, 4]
    composite = ImagejRoi(roitype=ROI_TYPE.RECT, shape_roi_size=len(path), right=99, bottom=99)
    composite.multi_coordinates = np.array(path, np.float32)
    rois = [
        ImagejRoi.frompoints(HOLE, name="gland"),
        ImagejRoi(roitype=ROI_TYPE.OVAL, left=10, top=10, right=50, bottom=30),
        ImagejRoi(roitype=ROI_TYPE.RECT, left=10, top=10, right=50, bottom=30, group=2),
        composite,
    ]
    with zipfile.ZipFile(tmp_path / "RoiSet.zip", "w") as archive:
        for number, roi in enumerate(rois):
            archive.writestr(f"{number}.roi", roi.tobytes())
        archive.writestr("__MACOSX/._0.roi", "not a selection")
    found = read_annotations(tmp_path / "RoiSet.zip")
    assert [a.geometry.area for a in found] == pytest.approx([1600, 200 * np.pi, 800, 9701], 1e-3)
    assert (found[0].name, found[2].class_name) == ("gland", "Group 2")
    rois[0].tofile(tmp_path / "one.roi")
    assert read_annotations(tmp_path / "one.roi") == found[:1]


def test_points_as_a_spreadsheet_saves_them(read):
    clean = read("a.csv", "x,y,class\n1.5,2,positive\n3,4,negative\n")
    assert read("b.csv", "Field 1\nX; Y; Class\n1,5; 2; positive\n;;\n3; 4; negative") == clean
    assert shapely.get_coordinates(clean[0].geometry).tolist() == [[1.5, 2]]
    assert {a.class_name for a in read("c.csv", "x,y,class\n1,2,Tumor\n3,4,tumour")} == {"Tumor"}


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.geojson", '{"type": "Feat', "damaged"),
        ("a.geojson", '{"a": 1}', "'type' is missing"),
        ("a.geojson", '{"type": "Point", "coordinates": [1, NaN]}', "not a position"),
        ("a.geojson", "[" * 100_000, "damaged"),
        ("a.xml", "<svg/>", "not the XML of"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY b "c">]><Annotations>&b;</Annotations>', "Forbidden"),
        ("a.roi", "Iout", "too short"),
        ("a.zip", "text", "damaged"),
        ("a.qpdata", "", "must end in"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_file_is_named_with_the_cause(read, name, text, cause):
    with pytest.raises(HemalumError, match=f"{name}: .*{cause}"):
        read(name, text)


@pytest.mark.parametrize(
    ("name", "areas", "points"),
    [
        ("qupath/dlup-qupath05.geojson", 3, 0),
        ("qupath/lmd-Single_cells.geojson", 128, 3),
        ("qupath/lmd-TD_01.geojson", 6, 3),
        ("qupath/luna-legacy-cells.geojson", 1, 0),
        ("qupath/qupath-polygon.geojson", 1, 0),
        ("qupath/wsireg-polygons.geojson", 3, 0),
        ("aperio_xml/wsitools-example.xml", 7, 3),
        ("asap_xml/camelyon16-tumor_009.xml", 6, 0),
        ("asap_xml/camelyon16-tumor_085.xml", 50, 0),
        ("imagej/cellcounter-cells.xml", 0, 65),
    ],
)
def test_real_files(data, name, areas, points):
    found = read_annotations(data / "formats" / name)
    assert all(a.geometry.is_valid for a in found)
    assert sum(a.dimensions == 2 for a in found) == areas
    assert sum(len(a.geometry.geoms) for a in found if a.dimensions == 0) == points
