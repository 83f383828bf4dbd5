"""Every `sh` and `python` example in the manual runs as written, and what it names exists."""

import inspect
import json
import pkgutil
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile

import hemalum
from tests.cli.test_tma import build_array
from tests.commands import he, ihc, rows, save

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL = ROOT / "docs/tutorial.md"
SIZE = 512


def examples(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def write_slide(path, rgb):
    path.parent.mkdir(exist_ok=True)
    description = "Aperio Image Library\n|MPP = 0.5"
    tifffile.imwrite(path, rgb, tile=(256, 256), description=description, metadata=None)


def write_areas(path, **areas):
    features = [
        {
            "type": "Feature",
            "geometry": {
                "type": "Polygon",
                "coordinates": [[[a, 0], [b, 0], [b, 500], [a, 500], [a, 0]]],
            },
            "properties": {"objectType": "annotation", "classification": {"name": name}},
        }
        for name, (a, b) in areas.items()
    ]
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))


def write_datasets(folder):
    for seed in range(3):
        scene, marked = he(size=SIZE, seed=seed), ihc(size=SIZE, seed=seed)
        purple = (scene.rgb[..., 2] > scene.rgb[..., 0] - 15) & np.isin(scene.components, (1, 2))
        masks = {
            "tumor-set": purple.astype(np.uint8),
            "stain-set": np.where(scene.components, scene.components, 3).astype(np.uint8),
            "nuclei-set": scene.nuclei.astype(np.uint16),
        }
        for name, mask in masks.items():
            save(folder / name / f"images/{seed}.png", scene.rgb)
            save(folder / name / f"masks/{seed}.png", mask)
        save(folder / f"cell-set/images/{seed}.png", marked.rgb)
        lines = ["x,y,class"]
        for number, positive in enumerate(marked.positive, 1):
            y, x = np.nonzero(marked.nuclei == number)
            if len(x) > 150:
                lines.append(
                    f"{x.mean():.1f},{y.mean():.1f},{'positive' if positive else 'negative'}"
                )
        (folder / "cell-set/points").mkdir(exist_ok=True)
        (folder / f"cell-set/points/{seed}.csv").write_text("\n".join(lines))
    for name in (*masks, "cell-set"):
        (folder / name / "index.csv").write_text("id,group,mpp\n0,a,0.5\n1,b,0.5\n2,c,0.5\n")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The files that examples may name."""
    folder = tmp_path_factory.mktemp("manual")
    for seed, name in enumerate("abc"):
        write_slide(folder / f"ki67/{name}.svs", ihc(size=SIZE, seed=seed).rgb)
        write_areas(folder / f"outlines/{name}.geojson", Tumor=(0, 300), Stroma=(300, 500))
    for seed, name in enumerate(["he/a.svs", "he/b.svs", "he.svs"]):
        write_slide(folder / name, he(size=SIZE, seed=seed).rgb)
    write_slide(folder / "core.svs", ihc(size=SIZE).rgb)
    save(folder / "he.png", he(size=SIZE, seed=1).rgb)
    save(folder / "target.png", he(size=SIZE, seed=2).rgb)
    save(folder / "photo.png", ihc(size=SIZE).rgb)
    write_areas(folder / "tumor.geojson", Tumor=(0, 400))
    cores = dict.fromkeys([(0, 0), (0, 1), (0, 2), (1, 0), (1, 2)], ihc(size=SIZE).rgb)
    build_array(folder / "array.svs", cores, 700)
    write_slide(folder / "array.svs", tifffile.imread(folder / "array.svs"))
    tables = re.findall(r"```text\n(.*?)```", (ROOT / "docs/cohorts.md").read_text(), re.DOTALL)
    for name, text in zip(("study.csv", "map.csv"), tables, strict=True):
        (folder / name).write_text(text)
    write_datasets(folder)
    return folder


def run_examples(page, folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    names = {"__name__": "__main__"}
    for language, code in examples(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            done = subprocess.run(["sh", "-e"], input=code, text=True, capture_output=True)
            assert done.returncode == 0, code + done.stderr


@pytest.mark.parametrize(
    "page", [p for p in PAGES if examples(p) and p != TUTORIAL], ids=lambda page: page.name
)
def test_examples_run(page, files, tmp_path, monkeypatch):
    run_examples(page, shutil.copytree(files, tmp_path / "work"), monkeypatch)


def test_the_tutorial_finds_its_three_faults_in_three_commands(tmp_path, monkeypatch):
    assert sum(code.count("\n") for _, code in examples(TUTORIAL)) == 3
    run_examples(TUTORIAL, tmp_path, monkeypatch)
    groups = {row["group"]: row for row in rows(tmp_path / "results/groups.csv")}
    assert groups["P09"]["flag"] == "check" and "P09-b" in groups["P09"]["message"]
    assert [row["name"] for row in rows(tmp_path / "agreement/unmatched.csv")] == ["P13"]
    pairs = rows(tmp_path / "agreement/pairs.csv")
    assert [row["name"] for row in pairs if abs(float(row["difference"])) > 10] == ["P06"]
    assert float(rows(tmp_path / "agreement/agreement.csv")[0]["icc"]) > 0.95
    assert (tmp_path / "agreement/charts/percent_positive-scatter.svg").is_file()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_tests_exist(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
    sources = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    for name in re.findall(r"\b(test_\w+)`", text):
        assert f"def {name}(" in sources, name
    for name in re.findall(r"\b([\w/]+\.py)::", text):
        assert (ROOT / "tests" / name).exists(), name
    for name in re.findall(r"\| `(\w+(?:\.\w+){2,})`", text * page.name.startswith("methods")):
        assert pkgutil.resolve_name(f"hemalum.{name}")
    for name in re.findall(r"\b((?:tests|src|training|benchmarks)/[\w/]+\.py)", text):
        assert (ROOT / name).exists(), name


@pytest.mark.parametrize("name", sorted(set(hemalum.__all__) - {"__version__"}))
def test_public_names_are_documented_and_typed(name):
    assert inspect.getdoc(getattr(hemalum, name))
    assert f"::: hemalum.{name}\n" in (ROOT / "docs/reference.md").read_text()
    assert f"import {name} as {name}" in Path(hemalum.__file__).with_suffix(".pyi").read_text()
