import cv2
import numpy as np
import pytest
import tifffile

import hemalum
from hemalum.core.errors import HemalumError
from hemalum.io.tma_map import read_tma_map
from hemalum.pipeline.pieces import TissueArray, name_pieces
from hemalum.pipeline.survey import find_tissue
from tests import commands
from tests.commands import ihc, rows, summary


def build_array(path, cores, pitch):
    """Lay cores, by (row, column), on a grid tilted by 3 degrees."""
    size = (np.max(list(cores), axis=0) + 1.5) * pitch
    glass = next(iter(cores.values()))[:20, :20].mean(axis=(0, 1))
    slide = np.empty((*size.astype(int), 3), np.uint8)
    slide[:] = glass.round()
    for (row, column), core in cores.items():
        center = (column + 1j * row) * pitch * np.exp(1j * np.radians(3)) + (0.8 + 0.6j) * pitch
        top, left = int(center.imag) - len(core) // 2, int(center.real) - core.shape[1] // 2
        slide[top : top + len(core), left : left + core.shape[1]] = core
    tifffile.imwrite(path, slide, tile=(512, 512))


def broken(core):
    """The same tissue in two halves, 60 µm apart."""
    middle = core.shape[1] // 2
    gap = np.broadcast_to(core[0, 0], (len(core), 120, 3))
    return np.hstack([core[:, :middle], gap, core[:, middle:]])


def test_cores_are_named_joined_to_their_map_and_never_pooled(tmp_path):
    places = [(0, 0), (0, 1), (0, 2), (1, 0), (1, 2), (2, 1), (2, 2)]
    scenes = {place: ihc(size=512, share=0.1 * (n + 1)) for n, place in enumerate(places)}
    build_array(tmp_path / "tma.tif", {place: scene.rgb for place, scene in scenes.items()}, 700)
    (tmp_path / "map.csv").write_text("p1;p2;p3\np4;p5;p6\n;p8;=p9\n")
    options = "--mpp", 0.5, "--tma-map", tmp_path / "map.csv", "-o", tmp_path / "out"
    commands.hemalum("score", tmp_path / "tma.tif", *options)
    cores = {row["piece"]: row for row in rows(tmp_path / "out/pieces.csv")}
    assert list(cores) == [letter + digit for letter in "ABC" for digit in "123"]
    for (row, column), scene in scenes.items():
        found = float(cores["ABC"[row] + str(column + 1)]["percent_positive"])
        assert found == pytest.approx(scene.percent_positive, abs=2)
    missing = cores["B2"]
    assert (missing["status"], missing["sample"], missing["percent_positive"]) == (
        "missing",
        "p5",
        "",
    )
    assert cores["C3"]["sample"] == "'=p9"
    whole = summary(tmp_path / "out")["tma"]
    assert (whole["cores"], whole["missing_cores"]) == ("7", "2")
    assert whole["percent_positive"] == whole["h_score"] == whole["hotspot_percent"] == ""


def test_an_array_that_lies_upside_down_is_flagged_by_its_empty_place(tmp_path):
    core = ihc(size=512).rgb
    build_array(tmp_path / "tma.tif", dict.fromkeys(list(np.ndindex(2, 3))[1:], core), 700)
    with hemalum.open_slide(tmp_path / "tma.tif", mpp=0.5) as slide:
        tissue = find_tissue(slide)
    for last, first, count in (("f", "", 0), ("", "a", 1)):
        (tmp_path / "map.csv").write_text(f",1,2,3\nA,{first},b,c\nB,d,e,{last}\n")
        checks = name_pieces(tissue, 0.5, TissueArray(read_tma_map(tmp_path / "map.csv"))).checks
        assert len(checks) == count
    assert "tissue at B3" in checks[0]


def test_real_cores_score_as_they_do_alone(data, tmp_path):
    paths = sorted((data / "tmarker-cores/images").iterdir())
    images = [cv2.imread(str(path))[..., ::-1] for path in paths]
    images = [
        cv2.resize(each, None, fx=0.46, fy=0.46, interpolation=cv2.INTER_AREA) for each in images
    ]
    names = ["A1", "A2", "A4", "B1", "B3", "B4"]
    cores = {("AB".index(n[0]), int(n[1]) - 1): each for n, each in zip(names, images, strict=True)}
    cores[1, 2] = broken(cores[1, 2])
    build_array(tmp_path / "tma.tif", cores, 1900)
    commands.hemalum("score", tmp_path / "tma.tif", "--mpp", 0.5, "--tma", "-o", tmp_path / "out")
    found = {row["piece"]: row for row in rows(tmp_path / "out/pieces.csv")}
    assert [name for name, row in found.items() if row["status"] == "missing"] == ["A3", "B2"]
    for name, path in zip(names, paths, strict=True):
        alone = hemalum.score(path, mpp=0.23).percent_positive_all
        assert float(found[name]["percent_positive_all"]) == pytest.approx(alone, abs=2.5)


@pytest.mark.parametrize(
    "text",
    [
        "x,y\nz,007\n",
        "Block 7,,\n,1,2\nA,x,y\nB,z,007\n",
        ",,01,02,notes\n\n,A,x,y,torn\n \n,B,z,007,\nCut in May,,,,\n",
        "Block 7\nCore;sample\na1;x\nA-2;y\nB01;z\nB2;007\n",
        "core,position,sample\n1,A1,x\n2,A2,y\n1,B1,z\n2,B2,007\n",
        "Row,Column,sample\nA,1,x\nA,2,y\nB,1,z\nB,2,007\n",
        "row,col,sample\n1,1,x\n1,2,y\n2,1,z\n2,2,007\n",
    ],
)
def test_forms_of_a_map(tmp_path, text):
    (tmp_path / "map.csv").write_text(text)
    found = read_tma_map(tmp_path / "map.csv")
    assert found.shape == (2, 2)
    samples = {name: columns["sample"] for name, columns in found.cores.items()}
    assert samples == {"A1": "x", "A2": "y", "B1": "z", "B2": "007"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Block 7,,\na,b,c\nd,e,f\n", "where row A begins"),
        ("1,2\nx,y\nz,w\n", "where row A begins"),
        ("A,x,y\nB,z,w\n", "where row A begins"),
        (",A,B\n1,x,y\n2,z,w\n", "where row A begins"),
        ("row,column,id\n0,1,x\n", "line 2: row and column is '0 1', which is not a position"),
        ("core,id\nA1,x\nA1,y\n", "line 3: A1 is listed twice"),
        ("core,id\nfirst,x\n", "not a position"),
        ("spot,id\nA1,x\nA2,y\n", "name the column"),
    ],
)
def test_a_map_that_could_misname_patients_is_refused(tmp_path, text, cause):
    (tmp_path / "map.csv").write_text(text)
    with pytest.raises(HemalumError, match=cause):
        read_tma_map(tmp_path / "map.csv")
