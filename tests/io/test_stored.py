"""Files saved in format 1 keep opening, and keep their meaning. Never regenerate `stored/`."""

import shutil
from pathlib import Path

import pytest

import hemalum
from tests import commands

STORED = Path(__file__).parent / "stored" / "1"


def test_a_region_model_reads_the_same_features():
    regions = hemalum.find_regions(STORED / "he.jpg", STORED / "regions.model", mpp=0.5)
    assert regions.shares == pytest.approx({"class_0": 0.516, "class_1": 0.484}, abs=0.03)


def test_a_components_model_gives_the_same_shares():
    found = hemalum.segment(STORED / "he.jpg", model=STORED / "components.model", mpp=0.5)
    assert list(found.shares.values()) == pytest.approx([0.178, 0.565, 0.224, 0.033], abs=0.02)


def test_a_cell_type_model_keeps_the_same_part_of_the_nuclei():
    every, tumor = (
        hemalum.find_nuclei(STORED / "ihc.jpg", mpp=0.5, within=within).count
        for within in (None, STORED / "cell-types.model")
    )
    assert tumor / every == pytest.approx(89 / 127, abs=0.05)


def test_a_results_folder_keeps_its_rows_when_an_input_is_added(tmp_path):
    folder = shutil.copytree(STORED / "results", tmp_path / "results")
    before, files = commands.summary(folder), commands.contents(folder / "old")
    commands.hemalum("score", STORED / "ihc.jpg", "--mpp", 0.5, "-o", folder)
    after = commands.summary(folder)
    assert list(after) == ["old", "ihc"]
    assert after["old"].items() >= before["old"].items()
    assert commands.contents(folder / "old").items() >= files.items()
