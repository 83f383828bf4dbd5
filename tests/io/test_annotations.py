import gzip
import json
import math
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
import shapely
from roifile import ROI_OPTIONS, ROI_TYPE, ImagejRoi, roiwrite

from hemalum.core.errors import HemalumError
from hemalum.io.annotations import read_annotations
from hemalum.io.datasets import stem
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
        ("a.roi", "Iout", "damaged"),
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


def feature(ring, *, z=0, **properties):
    geometry = {"type": "Polygon", "coordinates": [[*ring, ring[0]]], "plane": {"z": z, "t": 0}}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def areas(annotations):
    return [annotation.geometry.area for annotation in annotations]


@pytest.mark.parametrize("kind", [{"objectType": "tmaCore"}, {"object_type": "tma_core"}])
def test_a_core_counts_only_where_nothing_was_drawn(read, kind):
    drawn, ignored = feature(HOLE), feature(ISLAND, classification={"name": "Ignore*"})
    assert areas(read("a.geojson", [feature(SQUARE, **kind), drawn])) == [1600]
    assert areas(read("a.geojson", [feature(SQUARE, **kind, childObjects=[drawn])])) == [1600]
    assert areas(read("a.geojson", [feature(SQUARE, **kind), ignored])) == [10_000, 100]


def test_only_the_first_plane_that_was_drawn_on_counts(read, tmp_path):
    assert areas(read("a.geojson", [feature(SQUARE, z=1), feature(HOLE)])) == [1600]
    assert areas(read("a.geojson", [feature(SQUARE, z=3), feature(HOLE, z=2)])) == [1600]
    rois = [ImagejRoi.frompoints(ring, z=z, name=str(z)) for z, ring in enumerate((HOLE, SQUARE))]
    roiwrite(tmp_path / "RoiSet.zip", rois)
    assert areas(read_annotations(tmp_path / "RoiSet.zip")) == [1600]


def test_packed_geojson(tmp_path, monkeypatch):
    text = json.dumps([feature(HOLE)]).encode()
    (tmp_path / "a.geojson.gz").write_bytes(gzip.compress(text))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.geojson", text)
    for name in ("a.geojson.gz", "a.zip"):
        assert areas(read_annotations(tmp_path / name)) == [1600]
        assert stem(tmp_path / name) == "a"
    with zipfile.ZipFile(tmp_path / "a.zip", "a") as archive:
        archive.writestr("another slide.geojson", text)
    (tmp_path / "cut.gz").write_bytes(gzip.compress(text)[:-9])
    (tmp_path / "bomb.gz").write_bytes(gzip.compress(bytes(2 << 20)))
    monkeypatch.setattr("hemalum.io.annotations.read.MAX_BYTES", 1 << 20)
    for name, cause in (("a.zip", "several"), ("cut.gz", "damaged"), ("bomb.gz", "limit of 1 MB")):
        with pytest.raises(HemalumError, match=cause):
            read_annotations(tmp_path / name)


def test_halo(read):
    def region(kind, ring, ends=0, negative=0):
        vertices = "".join(f'<V X="{x}" Y="{y}"/>' for x, y in ring)
        said = f'Type="{kind}" HasEndcaps="{ends}" NegativeROA="{negative}"'
        return f"<Region {said}><Vertices>{vertices}</Vertices></Region>"

    regions = region("Rectangle", SQUARE[::2]) + region("Polygon", HOLE, negative=1)
    regions += region("Ruler", HOLE[:2]) + region("Polygon", ISLAND, ends=1)
    layer = f'<Annotation Name="Tumor"><Regions>{regions}</Regions></Annotation>'
    found = read("a.annotations", f"<Annotations>{layer}</Annotations>")
    assert [(a.class_name, a.geometry.area) for a in found] == [("Tumor", 8400), ("Tumor", 0)]


def test_an_imagej_spline_is_its_curve(tmp_path):
    roi = ImagejRoi.frompoints(SQUARE)
    roi.roitype, roi.options = ROI_TYPE.POLYGON, roi.options | ROI_OPTIONS.SPLINE_FIT
    roi.tofile(tmp_path / "a.roi")
    (curve,) = (a.geometry for a in read_annotations(tmp_path / "a.roi"))
    # A periodic cubic through a square's corners bulges by 3/16 of a side, and covers 1.525 of it.
    assert curve.bounds == pytest.approx((-18.75, -18.75, 118.75, 118.75))
    assert curve.area == pytest.approx(15_250, rel=1e-3)


def test_points_may_spell_a_class_two_ways_and_end_in_a_total(read):
    (points,) = read("a.csv", "x,y,class\n1,2,Tumor\n3,4,TUMOR\n")
    assert (points.class_name, len(points.geometry.geoms)) == ("Tumor", 2)
    assert len(read("a.csv", "x,y\n1,2\n3,4\nTotal,6\n")[0].geometry.geoms) == 2
