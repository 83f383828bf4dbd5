import csv
import json
from functools import cache, partial

import numpy as np
import pytest
import shapely
from PIL import Image

import hemalum
from hemalum.cli import analyze, evaluate
from hemalum.io.annotations import Annotation
from hemalum.io.marks import Mark, MarkFile
from hemalum.metrics.points import match_points
from hemalum.scenes.cells import draw_lymphocytes, draw_membranes
from hemalum.scenes.stained import GLASS, draw_ihc

membranes = cache(partial(draw_membranes, size=640))
HER2 = {
    "0": {"arc": 0},
    "1+": {"arc": 0.18, "dab": 0.4},
    "2+": {"dab": 0.28},
    "3+": {"dab": 1.2},
}


def score(scene, marker="her2", **options):
    return hemalum.score(scene.rgb, mpp=scene.mpp, marker=marker, **options)


def rows(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


def says(result, words):
    return any(words in check for check in result.checks)


@pytest.mark.parametrize("cytoplasm", [0, 0.25])
@pytest.mark.parametrize("expected", HER2)
def test_her2_whatever_the_cytoplasm(expected, cytoplasm):
    result = score(membranes(**HER2[expected], cytoplasm=cytoplasm))
    assert (result.her2, result.counted, result.checks) == (expected, "tumor cells", [])
    assert np.bincount(result.nuclei.grade[result.nuclei.counted]).argmax() == int(expected[0])


def test_her2_near_a_boundary_or_of_other_cells_is_flagged():
    assert says(score(membranes(share=0.1)), "is near the boundary with")
    assert says(score(membranes(dab=0.55)), "intensity is near a boundary")
    assert says(score(membranes(), cells="all"), "defined on tumor cells")


def test_a_nuclear_stain_is_her2_0_and_flagged():
    scene = draw_ihc(size=512, share=0.6, haze=0.05)
    result = score(scene)
    assert result.her2 == "0" and says(result, "looks like a nuclear marker")
    other = score(scene, "ck7", compartment="cytoplasm", positive_cut=0.2)
    assert other.percent_positive < 3 and says(other, "looks like a nuclear marker")


def test_each_compartment_counts_its_own_stain():
    for own, other, stain in [
        ("cytoplasm", "membrane", {"arc": 0, "cytoplasm": 0.5}),
        ("membrane", "cytoplasm", {"dab": 1.0}),
    ]:
        scene = membranes(share=0.5, **stain)
        result = score(scene, "x", compartment=own)
        assert result.positive == pytest.approx(scene.positive.sum(), rel=0.12)
        assert result.figures["grade_2"] > result.positive / 2
        assert score(scene, "x", compartment=other).percent_positive < 5


@pytest.mark.parametrize(("dab", "hidden"), [(0.5, 0.1), (1.0, 0.5), (1.6, 1.0)])
def test_each_lymphocyte_counts_once(dab, hidden):
    scene = draw_lymphocytes(dab=dab, hidden=hidden, size=900)
    numbers = np.flatnonzero(scene.positive) + 1
    true = np.array([np.argwhere(scene.nuclei == n).mean(axis=0)[::-1] for n in numbers])
    result = score(scene, "cd8")
    found = result.nuclei[result.nuclei.grade > 0]
    matched, _ = match_points(true, found[["x", "y"]].to_numpy(), 4 / scene.mpp)
    assert 2 * len(matched) / (len(true) + len(found)) > 0.9
    assert set(found.type) == {"immune"}
    density = len(found) / result.figures["analyzed_area_mm2"]
    assert result.figures["positive_per_mm2"] == pytest.approx(density, rel=1e-3)


def test_stained_share_is_of_the_analyzed_area():
    scene = draw_ihc(size=512, share=0.5, sheet=True)
    brown = np.append(False, scene.positive)[scene.nuclei]
    left = np.indices(brown.shape)[1] < 200
    rgb = np.where(left[..., None], scene.rgb, draw_ihc(size=512, share=0, sheet=True).rgb)
    whole, part = (hemalum.score(rgb, mpp=0.5, within=each) for each in (None, left))
    assert whole.figures["stained_share"] == pytest.approx((brown & left).mean(), rel=0.2)
    assert part.figures["stained_share"] == pytest.approx(brown[left].mean(), rel=0.2)
    assert part.annotations[0]["stained_share"] == part.figures["stained_share"]


def test_glass_has_no_score():
    result = hemalum.score(np.full((200, 200, 3), 240, np.uint8), mpp=0.5, marker="her2")
    assert (result.her2, result.figures["stained_share"], result.cell_outlines) == (None, None, [])


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("her2")
    (folder / "images").mkdir()
    for name, own in zip("abcd", HER2.values(), strict=True):
        Image.fromarray(membranes(**own, cytoplasm=0).rgb).save(folder / "images" / f"{name}.png")
    (folder / "index.csv").write_text("id;mpp;HER2\na;0,5;0\nb;0,5;2+\nc;0,5;2,0\nd;0,5;3\n")
    return folder


def test_the_command_writes_cell_objects_and_pools_groups(dataset, tmp_path):
    listed = "".join(f"{dataset / 'images' / name}.png,one\n" for name in "ad")
    (tmp_path / "list.csv").write_text(f"path,case\n{listed}")
    out = tmp_path / "out"
    analyze.score([str(tmp_path / "list.csv")], out, 0.5, marker="her2", group="case", workers=1)
    (a, d), (group,) = rows(out / "summary.csv"), rows(out / "groups.csv")
    assert (a["her2"], d["her2"], group["her2"]) == ("0", "3+", "3+")
    intense = 100 * int(d["grade_3"]) / (int(a["nuclei"]) + int(d["nuclei"]))
    assert float(group["percent_complete_intense"]) == pytest.approx(intense)
    features = json.loads((out / "d" / "nuclei.geojson").read_text())["features"]
    assert {each["properties"]["objectType"] for each in features} == {"cell"}
    cells, nuclei = (
        [shapely.geometry.shape(each[key]) for each in features]
        for key in ("geometry", "nucleusGeometry")
    )
    assert shapely.is_valid(cells).all()
    held = shapely.area(shapely.intersection(cells, nuclei)) / shapely.area(nuclei)
    assert held.min() > 0.8 and np.median(shapely.area(cells) / shapely.area(nuclei)) > 2
    assert "in the pattern: complete, intense" in (out / "d" / "report.html").read_text("utf-8")
    assert "Wolff et al. 2018" in (out / "methods.md").read_text("utf-8")

    weaker = Mark(Annotation(shapely.box(0, 0, 640, 640), "1+"))
    (out / "d" / "corrections.geojson").write_bytes(MarkFile(None).as_geojson([weaker]))
    analyze.score([str(tmp_path / "list.csv")], out, 0.5, marker="her2", workers=1)
    corrected, (group,) = rows(out / "summary.csv")[1], rows(out / "groups.csv")
    assert corrected["her2"] == group["her2"] == "1+"
    assert corrected["stained_share"] == d["stained_share"]


def test_evaluate_gives_the_confusion_table_and_kappa(dataset, tmp_path, capsys):
    result = hemalum.evaluate("nuclei", dataset)
    assert result.her2_confusion == [[1, 0, 0, 0], [0, 0, 0, 0], [0, 1, 1, 0], [0, 0, 0, 1]]
    assert result.kappa == pytest.approx(0.9)
    evaluate.evaluate("cell-types", dataset, tmp_path)
    assert "HER2 exact in 3 of 4, kappa 0.900" in capsys.readouterr().out
    assert "Confusion of HER2 scores" in (tmp_path / "report.html").read_text("utf-8")


def test_a_control_beside_the_patient_is_flagged_and_workers_change_nothing():
    patient, control = (membranes(**HER2[each], cytoplasm=0).rgb for each in ("0", "3+"))
    both = np.hstack([patient, np.full((640, 640, 3), GLASS, np.uint8), control])
    one, two = (hemalum.score(both, mpp=0.5, marker="her2", margin=20, workers=n) for n in (1, 2))
    assert [piece["her2"] for piece in one.pieces if piece["nuclei"] > 99] == ["0", "3+"]
    assert says(one, "from HER2 0 to 3+") and one.zones[0]["her2"] == "3+"
    assert one.nuclei.equals(two.nuclei) and one.figures == two.figures


@pytest.mark.parametrize("cells", ["tumor", "stromal"])
def test_cells_that_a_lymphocyte_marker_cannot_stain_are_not_scored_as_zero(cells):
    with pytest.raises(hemalum.UsageError, match="--margin or --within"):
        score(draw_lymphocytes(size=256), "cd8", cells=cells)


def test_a_marker_files_categories_apply_to_its_own_cells(tmp_path):
    marker = tmp_path / "p53.toml"
    categories = 'categories = [{name = "few", under = 10}, {name = "many"}]'
    marker.write_text(f'compartment = "nucleus"\n{categories}')
    scene = draw_ihc(size=256, share=0.5)
    assert score(scene, marker).category == "many"
    assert score(scene, "ki67", cells="all").category is None
