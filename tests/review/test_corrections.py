"""Corrections beside a result reach its tables, and agree with a plain count of `nuclei.csv`."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

import hemalum
from hemalum.core.raster import fill, spans_of
from hemalum.io.annotations import Annotation
from hemalum.io.cell_arrays import read_cell_arrays
from hemalum.io.marks import Mark, MarkFile
from hemalum.io.results import read_record
from hemalum.review.cells import Corrector
from hemalum.review.recount import recount
from tests import commands
from tests.annotator.serving import ihc, run
from tests.commands import glass, rows, save, summary

WHOLE, LEFT = shapely.box(0, 0, 768, 768), shapely.box(0, 0, 384, 768)
OVERLAPPING = [(shapely.box(40, 40, 500, 700), "Tumor"), (shapely.box(300, 90, 740, 600), "Tumor")]


def marks(shapes):
    return [Mark(Annotation(*shape)) for shape in shapes]


def draw(path, *shapes):
    path.write_bytes(MarkFile(None).as_geojson(marks(shapes)))
    return path


class Scored:
    """A results folder of one image."""

    def __init__(self, folder, image, *options):
        self.folder, self.image, self.options = folder, image, options
        self.own = folder / image.stem

    def run(self, *more):
        command, *options = self.options
        run(command, self.image, "--mpp", 0.5, *options, *more, "-o", self.folder)
        return summary(self.folder)[self.image.stem]

    def correct(self, *shapes):
        draw(self.own / "corrections.geojson", *shapes)
        return self.run()

    @property
    def nuclei(self):
        return pd.read_csv(self.own / "nuclei.csv")

    @property
    def corrector(self):
        return Corrector(read_cell_arrays(self.own), read_record(self.own))


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("review")
    scored = Scored(folder / "out", save(folder / "a.png", ihc().rgb), "score")
    scored.run()
    return scored


@pytest.fixture
def scored(first, tmp_path):
    return Scored(shutil.copytree(first.folder, tmp_path / "out"), first.image, "score")


@pytest.fixture(scope="module")
def within(first):
    areas = draw(first.folder.parent / "areas.geojson", *OVERLAPPING)
    options = "score", "--cells", "tumor", "--within", areas, "--margin", 30
    scored = Scored(first.folder.parent / "within", first.image, *options)
    scored.run()
    return scored


@pytest.mark.parametrize(
    "options", [["score"], ["score", "--tma", "--margin", 40], ["nuclei"], None]
)
def test_with_no_corrections_a_recount_is_the_command_s_own(options, within, tmp_path):
    scored = within
    if options:
        rgb = np.hstack([ihc().rgb[:, :512], glass(size=768)[:, :300], ihc().rgb[:, 256:]])
        scored = Scored(tmp_path / "out", save(tmp_path / "two.png", rgb), *options)
        scored.run()
    corrector = scored.corrector
    again = recount(corrector, corrector.corrected(()))
    assert again["figures"].pop("reviewed") and len(again["pieces"]) > bool(options)
    again["figures"] = {k: v for k, v in again["figures"].items() if "uncorrected" not in k}
    assert sorted(again.pop("checks")) == sorted(corrector.record["checks"])
    assert again == {key: corrector.record[key] for key in again}


def test_any_corrections_give_the_figures_of_a_plain_count(within):
    corrector, table = within.corrector, within.nuclei
    places = st.tuples(st.integers(0, 768), st.integers(0, 768)).map(lambda p: np.add(p, 0.123))
    areas = st.lists(places, min_size=3, max_size=5).map(
        lambda p: shapely.multipoints(p).convex_hull
    )
    cells = st.sampled_from(list(shapely.points(table.x, table.y)))
    names = "Tumor", "Immune cells", "stroma", "Positive", "Negative", "2+", "Tumor: 3+", "Ignore*"

    @settings(max_examples=25)
    @given(st.lists(st.tuples(areas.filter(shapely.area) | cells, st.sampled_from(names))))
    def check(shapes):
        plain = table.assign(kept=True)
        for shape, name in shapes:
            met = shapely.intersects_xy(shape, table.x, table.y)
            if name == "Ignore*":
                plain.loc[met, "kept"] = False
            if kind := {"Tu": "tumor", "Im": "immune", "st": "stromal"}.get(name[:2]):
                plain.loc[met, "type"] = kind
            grades = {"Positive": table.grade.clip(1), "Negative": 0, "2+": 2, "Tumor: 3+": 3}
            plain["grade"] = np.where(met, grades.get(name, plain.grade), plain.grade)
        now = recount(corrector, corrector.corrected(marks(shapes)), quick=True)
        parts = [area for area, _ in OVERLAPPING]
        parts.insert(0, shapely.union_all(parts))
        for row, area in zip([now["figures"], *now["annotations"][1:]], parts, strict=True):
            own = plain[plain.kept & shapely.intersects_xy(area, plain.x, plain.y)]
            grades = own.grade[own.type == "tumor"]
            assert (row["nuclei"], row["positive"]) == (len(grades), (grades > 0).sum())
            assert row["h_score"] == (pytest.approx(100 * grades.mean()) if len(grades) else None)
            assert row["immune_cells"] == (own.type == "immune").sum()

    check()


def test_an_excluded_area_gives_what_within_gives_without_it(within, tmp_path):
    cut = shapely.Point(380, 330).buffer(170), "Ignore*"
    areas = draw(tmp_path / "areas.geojson", *OVERLAPPING, cut)
    wanted = hemalum.score(within.image, mpp=0.5, cells="tumor", within=areas, margin=30)
    now = recount(within.corrector, within.corrector.corrected(marks([cut])))
    for row, other in zip(
        [now["figures"], *now["annotations"], *now["zones"]],
        [wanted.figures, *wanted.annotations, *wanted.zones],
        strict=True,
    ):
        for key in ("nuclei", "positive", "analyzed_area_mm2", "positive_per_mm2"):
            assert row[key] == pytest.approx(other[key], rel=1e-3)


def test_corrections_reach_the_tables_and_survive_a_rerun_that_finds_other_nuclei(scored):
    before, table = scored.run(), scored.nuclei
    assert before["reviewed"] == "False"
    cell = table[(table.grade == 0) & (table.x > 420)].iloc[3]
    row = scored.correct((WHOLE, "Tumor"), (LEFT, "Ignore*"), (shapely.Point(cell.x, cell.y), "3+"))
    right = table[table.x > 384]
    assert (int(row["nuclei"]), int(row["positive"])) == (len(right), (right.grade > 0).sum() + 1)
    assert row["reviewed"] == "True" and row["nuclei_uncorrected"] == before["nuclei"]
    assert row["percent_positive_uncorrected"] == before["percent_positive"]
    assert rows(scored.folder / "pieces.csv")[0]["nuclei"] == row["nuclei"]
    for page in (scored.folder, scored.own):
        assert f"{float(row['percent_positive']):.1f}%" in (page / "report.html").read_text()
    loaded = hemalum.load_results(scored.folder).nuclei
    assert loaded.counted.sum() == len(right) and loaded.grade[loaded.id == cell.id].item() == 3

    again = scored.run("--mpp", 0.47)
    right = scored.nuclei[scored.nuclei.x > 384]
    assert not scored.nuclei.x.equals(table.x)
    assert (int(again["nuclei"]), int(again["positive"])) == (len(right), sum(right.grade > 0) + 1)

    (scored.own / "corrections.geojson").unlink()
    assert scored.run("--mpp", 0.47)["reviewed"] == "False"
    assert "Reviewed" not in (scored.own / "report.html").read_text()
    assert not (scored.own / "corrected.csv").exists()


def test_the_tumor_and_the_rule_of_too_little_tumor_follow_the_corrections(scored):
    row = scored.correct((WHOLE, "Stromal"))
    assert "too little tumor" in row["message"] and not row["category"]
    row = scored.correct((WHOLE, "Stromal"), (LEFT, "Tumor"))
    assert "too little tumor" not in row["message"] and row["counted"] == "tumor cells"
    assert int(row["nuclei"]) == (scored.nuclei.x < 384).sum()
    half = float(row["analyzed_area_mm2"]) / 2
    assert float(row["tumor_area_mm2"]) == pytest.approx(half, rel=0.2)


def test_what_cannot_be_applied_is_said(scored):
    row = scored.correct((shapely.Point(1, 1), "Tumor"), (LEFT, "Necrosis"))
    assert "No nucleus lies at 1 of" in row["message"] and "Necrosis" in row["message"]
    path = scored.own / "corrections.geojson"
    draw(path, (LEFT, "Ignore*"))
    of_another = json.dumps(json.loads(path.read_text()) | {"image": "0"})
    for text, cause in ((of_another, "of another image"), ("{", "damaged")):
        path.write_text(text)
        row = scored.run()
        assert row["reviewed"] == "False" and row["flag"] and cause in row["message"]
        assert path.read_text() == text


def test_corrected_types_train_a_model_that_gives_them_elsewhere(tmp_path):
    """A sheet of cells lies beside scattered ones, and the upper half of each is corrected."""
    rgb = np.hstack([commands.ihc(size=512, sheet=sheet).rgb for sheet in (True, False)])
    scored, model = Scored(tmp_path / "out", save(tmp_path / "a.png", rgb), "score"), tmp_path / "m"
    scored.run()
    boxes = shapely.box([0, 512, 0], [0, 0, 256], [512, 1024, 1024], [256, 256, 512])
    scored.correct(*zip(boxes, ("Stromal", "Tumor", "Ignore*"), strict=True))
    run("train", "cell-types", scored.folder, "-o", model)
    area = draw(tmp_path / "lower.geojson", (boxes[2], "Tumor"))
    options = "score", "--within", model, "--within", area
    again = Scored(tmp_path / "again", scored.image, *options)
    again.run()
    typed = again.nuclei
    assert (typed.type == "stromal").groupby(typed.x < 512).mean().diff()[True] > 0.4

    again.correct((shapely.box(0, 0, 1024, 512), "Tumor"))
    parts = rows(again.folder / "annotations.csv")
    assert [int(part["nuclei"]) for part in parts] == [len(typed)] * 3
    (note,) = hemalum.train("cell-types", again.folder).notes
    assert f"where it did with {(typed.type == 'tumor').sum()}." in note


def test_spans_are_the_pixels_of_their_labels():
    labels = np.random.default_rng(0).integers(0, 4, (9, 7)).repeat(2, axis=1)
    assert (fill(spans_of(labels, 5), labels.shape, np.arange(1, 6)) == labels).all()
