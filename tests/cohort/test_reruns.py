"""Whatever happens to a study between runs, its tables are a fresh run's, and nothing is lost."""

import csv
import itertools
import os
import random
import shutil
from contextlib import contextmanager, suppress

import pytest

from hemalum.core.errors import UsageError
from tests.cohort.study import paint, run
from tests.commands import rows


@pytest.fixture(autouse=True)
def _no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)


def column(table, name):
    return {key: row[name] for key, row in table.items()}


def resave(path, table, **style):
    with path.open("w", newline="", encoding=style.pop("encoding", "utf-8")) as file:
        writer = csv.DictWriter(file, list(table[0]), **style)
        writer.writeheader()
        writer.writerows(table)


class Killed(BaseException):
    pass


@contextmanager
def killed_after(steps):
    """From that many changes to the disk on, none succeeds, as if the process were gone."""
    count = itertools.count()

    def fatal(call):
        def guarded(*arguments, **options):
            if next(count) >= steps:
                raise Killed
            return call(*arguments, **options)

        return guarded

    with suppress(Killed), pytest.MonkeyPatch.context() as patch:
        for name in ("rename", "replace", "unlink", "rmdir"):
            patch.setattr(os, name, fatal(getattr(os, name)))
        yield


class Study:
    """Slides that each have a tint of their own, and what a user has noted of them."""

    def __init__(self, root, seed):
        self.root, self.out, self.random = root, root / "out", random.Random(seed)
        self.listed = seed % 2
        self.slides, self.patients, self.notes = {}, {}, {}  # by path, and the notes by tint
        self.tints = itertools.count(1)
        self.settled = set()  # tints that the last finished run saw
        (root / "outlines").mkdir()
        self.add()

    def free_path(self):
        places = [self.root / "in" / d / f"{n}.png" for d in ("x", "y") for n in "abcd"]
        return self.random.choice([p for p in places if p not in self.slides] or [None])

    def any_path(self):
        return self.random.choice(sorted(self.slides))

    def put(self, path, tint):
        self.slides[paint(path, tint)] = tint

    def add(self):
        if path := self.free_path():
            self.put(path, next(self.tints))

    def edit(self):
        self.put(self.any_path(), next(self.tints))

    def rename(self):
        if new := self.free_path():
            new.parent.mkdir(exist_ok=True)
            self.slides[new] = self.slides.pop(old := self.any_path())
            old.rename(new)

    def swap(self):
        first, second = self.any_path(), self.any_path()
        tints = self.slides[first], self.slides[second]
        self.put(first, tints[1])
        self.put(second, tints[0])

    def remove(self):
        if len(self.slides) > 1:
            del self.slides[path := self.any_path()]
            if not self.listed or self.random.random() < 0.5:
                path.unlink()

    def fix_row(self):
        self.patients[self.any_path()] = self.random.randrange(100)

    def outline(self):
        path = self.any_path()
        folder = self.root / "outlines" / self.random.choice(["", path.parent.name])
        folder.mkdir(exist_ok=True)
        (folder / f"{path.stem}.geojson").write_text("o" * next(self.tints))

    def note(self):
        if (self.out / "summary.csv").exists():
            table = rows(self.out / "summary.csv")
            self.random.shuffle(table)
            for row in table:
                row.setdefault("note", "")
                if row["tint"] and int(row["tint"]) in self.settled:
                    row["note"] = self.notes[row["tint"]] = f"seen {self.random.random():.3f}"
            resave(self.out / "summary.csv", table)

    def call(self, out):
        source = self.root / "in"
        if self.listed:
            listed = [{"path": p, "patient": self.patients.get(p)} for p in sorted(self.slides)]
            resave(source := self.root / "list.csv", listed)
        for path in self.slides if self.random.random() < 0.5 and out == self.out else ():
            (mirror := self.root / "outlines" / path.parent.name).mkdir(exist_ok=True)
            (mirror / f"{path.stem}.geojson").touch()
        return run(out, source, within=[self.root / "outlines"])

    def kill(self):
        self.settled = set()
        with killed_after(self.random.randrange(40)):
            self.call(self.out)

    def rerun(self):
        table, fresh = self.call(self.out), self.root / "fresh"
        shutil.rmtree(fresh, ignore_errors=True)
        self.call(fresh)
        for name in ("summary.csv", "pieces.csv"):
            assert self.by_path(self.out, name) == self.by_path(fresh, name)
        for name, row in table.items():
            assert name.split("-")[0] == row["path"][-5]
            if row["tint"]:
                assert (self.out / f"{name}.txt").read_text() == row["tint"]
                if row["tint"] in self.notes:
                    assert row["note"] == self.notes[row["tint"]]
        self.settled = set(self.slides.values())
        # A slide that is gone hands its notes on to one that takes its place.
        self.notes = {tint: n for tint, n in self.notes.items() if int(tint) in self.settled}

    def by_path(self, out, name):
        """Which of two namesakes is `a-2` depends on which came first."""
        paths = {row["name"]: row["path"] for row in rows(out / "summary.csv")}
        table = rows(out / name) if (out / name).exists() else []
        return [
            [paths[v] if k == "name" else v for k, v in row.items() if k != "note"] for row in table
        ]


@pytest.mark.parametrize("seed", range(int(os.environ.get("HEMALUM_SEEDS", 8))))
def test_any_order_of_changes_ends_in_the_tables_of_a_fresh_run(tmp_path, seed):
    study = Study(tmp_path, seed)
    steps = ("add", "edit", "rename", "swap", "remove", "fix_row", "outline", "note", "kill")
    for step in study.random.choices([*steps, "add", "kill", "rerun", "rerun"], k=40):
        getattr(study, step)()
    study.rerun()


@pytest.mark.parametrize("steps", range(1, 45, 3))
def test_notes_and_files_follow_swapped_slides_through_a_kill(tmp_path, steps):
    out, first, second = tmp_path / "out", tmp_path / "in/a.png", tmp_path / "in/b.png"
    paint(first, 1), paint(second, 2)
    table = run(out, tmp_path / "in")
    resave(out / "summary.csv", [row | {"note": row["tint"]} for row in table.values()])
    (out / "a/mine").touch()
    paint(first, 2), paint(second, 1)
    with killed_after(steps):
        run(out, tmp_path / "in")
    table = run(out, tmp_path / "in")
    assert column(table, "note") == column(table, "tint") == {"a": "2", "b": "1"}
    assert list(out.glob("*/mine")) == [out / "b/mine"]


def test_a_fixed_list_has_one_row_for_each_slide_and_what_it_drops_can_come_back(tmp_path):
    out, listed = tmp_path / "out", tmp_path / "list.csv"
    for tint, name in enumerate(("a", "b", "rescan/a")):
        paint(tmp_path / f"{name}.png", tint)
    listed.write_text("path,patient\na.png,1\na.png,2\n")
    assert list(run(out, listed)) == ["a", "a-2"]
    listed.write_text("path,patient\na.png,1\nb.png,2\n")
    assert column(run(out, listed), "patient") == {"a": "1", "b": "2"}
    (out / "a/mine").touch()
    listed.write_text("path,patient\nrescan/a.png,1\nb.png,2\n")
    assert column(run(out, listed), "tint") == {"a": "2", "b": "1"}
    assert list(out.glob("*/mine")) == [out / "a-dropped/mine"]
    assert column(run(out, tmp_path / "a.png"), "tint") == {"a": "2", "b": "1", "a-2": "0"}
    assert list(out.glob("*/mine")) == [out / "a-2/mine"]


def test_a_renamed_slide_has_one_row_under_its_new_name(tmp_path):
    out = tmp_path / "out"
    run(out, paint(tmp_path / "a.png", 1), paint(tmp_path / "b.png", 2))
    table = run(out, (tmp_path / "a.png").rename(tmp_path / "c.png"))
    assert column(table, "tint") == {"c": "1", "b": "2"}
    assert {path.name for path in out.glob("[abc]*")} == {"b", "b.txt", "c", "c.txt"}


def test_added_columns_survive_as_a_spreadsheet_saves_them(tmp_path):
    out = tmp_path / "out"
    run(out, paint(tmp_path / "007.png", 1), paint(tmp_path / "1-2.png", 2))
    mangled = {"007": "7", "1-2": "02-Jan"}
    table = [
        {"Grade": f"G{row['tint']}; é"} | row | {"name": mangled[row["name"]], "patient": "P"}
        for row in rows(out / "summary.csv")[::-1]
    ]
    resave(out / "summary.csv", table, delimiter=";", encoding="utf-8-sig")
    saved = (out / "summary.csv").read_bytes()
    pieces = rows(out / "pieces.csv")[:2]
    resave(out / "pieces.csv", [row | {"name": "7", "kind": row["piece"]} for row in pieces])
    (tmp_path / "list.csv").write_text("path,patient\n007.png,A\n1-2.png,B\nc.png,C\n")
    paint(tmp_path / "c.png", 3)
    for _ in range(2):
        table = run(out, tmp_path / "list.csv")
        assert column(table, "Grade") == {"007": "G1; é", "1-2": "G2; é", "c": ""}
        assert (table["007"]["patient"], table["007"]["user_patient"]) == ("A", "P")
        assert [row["kind"] for row in rows(out / "pieces.csv")] == ["1", "2", "", "", "", ""]
    assert [path.read_bytes() for path in out.glob(".hemalum/edited/*summary.csv")] == [saved]
    (tmp_path / "list.csv").write_text("path\n007.png\n")
    assert "patient" not in run(out, tmp_path / "list.csv")["007"]


def test_a_table_that_cannot_be_read_back_stops_the_run_and_stays(tmp_path):
    out, slide = tmp_path / "out", paint(tmp_path / "a.png", 1)
    resave(out / "summary.csv", [run(out, slide)["a"] | {"note": "é"}], encoding="cp1252")
    with pytest.raises(UsageError, match="save it as 'CSV UTF-8'"):
        run(out, slide)
    assert b"\xe9" in (out / "summary.csv").read_bytes()


def test_a_file_added_to_the_within_folder_redoes_its_slide(tmp_path):
    out, slide, outlines = tmp_path / "out", paint(tmp_path / "a.png", 1), tmp_path / "outlines"
    (outlines / "annotations").mkdir(parents=True)
    assert "named a" in run(out, slide, within=[outlines])["a"]["message"]
    for name in ("a.svs.xml", "a.png.xml", "a.geojson", "annotations/a.geojson"):
        (outlines / name).write_text(name)
        assert run(out, slide, within=[outlines])["a"]["outline"] == name.replace("a.svs.xml", "")
    (outlines / "annotations/a.xml").touch()
    assert "same stem" in run(out, slide, within=[outlines])["a"]["message"]


def test_namesakes_are_matched_by_their_folders_or_refused(tmp_path):
    out, outlines = tmp_path / "out", tmp_path / "outlines"
    first, second = paint(tmp_path / "in/x/a.png", 1), paint(tmp_path / "in/y/a.png", 2)
    (outlines / "y").mkdir(parents=True)
    (outlines / "a.geojson").write_text("top")
    assert run(out, first, within=[outlines])["a"]["outline"] == "top"
    assert "ambiguous" in run(out, second, within=[outlines])["a-2"]["message"]
    table = run(out, tmp_path / "in", within=[outlines])
    assert ["ambiguous" in row["message"] and row["tint"] for row in table.values()] == ["", ""]
    (outlines / "y/a.geojson").write_text("y")
    table = run(out, tmp_path / "in", within=[outlines])
    assert column(table, "outline") == {"a": "top", "a-2": "y"}


def test_a_datasets_index_gives_the_pixel_size_unless_the_option_does(tmp_path):
    slide, dataset = paint(tmp_path / "a.png", 1), tmp_path / "set"
    (dataset / "annotations").mkdir(parents=True)
    (dataset / "annotations/a.geojson").touch()
    for stated, option, expected in (("0.3", None, "0.3"), ("0.4", None, "0.4"), ("0.4", 1, "1")):
        (dataset / "index.csv").write_text(f"id,mpp\nA,{stated}\n")
        assert run(tmp_path / "out", slide, within=[dataset], mpp=option)["a"]["mpp"] == expected
