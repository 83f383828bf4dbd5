import numpy as np
import pytest
import shapely

import hemalum
from hemalum.core.errors import UsageError
from hemalum.learn import nucleus_truth
from hemalum.metrics.objects import object_scores
from hemalum.metrics.pixels import dice
from hemalum.scenes.stained import draw_he, draw_ihc
from tests.datasets import nest_dataset, nests, scene_dataset, write_geojson, write_image


@pytest.fixture(scope="module")
def scene():
    return draw_ihc(size=256, sheet=True)


@pytest.fixture(scope="module")
def found(scene):
    return hemalum.score(scene.rgb, mpp=0.5)


def test_figures_are_those_of_the_commands_results(tmp_path, scene, found, monkeypatch):
    monkeypatch.setattr(nucleus_truth.NucleusTruth.tiles, "__defaults__", (100,))
    means = hemalum.evaluate("nuclei", scene_dataset(tmp_path, [scene], ("masks", "points"))).means
    expected = object_scores(scene.nuclei, found.labels)[:4]
    assert [means[name] for name in ("dice", "f1", "pq", "aji")] == pytest.approx(expected, 1e-5)
    error = abs(
        found.percent_positive - scene.positive[np.unique(scene.nuclei)[1:] - 1].mean() * 100
    )
    assert means["percent_error"] == pytest.approx(error, abs=1e-4)


def test_the_products_own_outlines_and_points_are_a_perfect_truth(tmp_path, scene, found):
    found.save(tmp_path)
    for folder, name in (("annotations", "nuclei.geojson"), ("points", "nuclei.csv")):
        dataset = scene_dataset(tmp_path / folder, [scene], ())
        (dataset / folder).mkdir()
        (tmp_path / name).rename(dataset / folder / name.replace("nuclei", "0"))
        means = hemalum.evaluate("nuclei", dataset).means
        assert (means["point_f1"], means["percent_error_all_nuclei"]) == (1, 0)
        assert means.get("pq", 1) > 0.99


def test_only_the_marked_field_counts(tmp_path, scene):
    points = scene_dataset(tmp_path, [scene], "points") / "points" / "0.csv"
    left = [row for row in points.read_text().split()[1:] if float(row.split(",")[0]) < 128]
    points.write_text("\n".join(["x,y,class,width,height", *left]))
    assert hemalum.evaluate("nuclei", tmp_path).means["precision"] < 0.65
    points.write_text(points.read_text() + "\n0,0,Region*,128,256")
    assert hemalum.evaluate("nuclei", tmp_path).means["precision"] > 0.85


def test_brushed_regions_beside_points_are_not_nuclei(tmp_path, scene):
    before = hemalum.evaluate("nuclei", scene_dataset(tmp_path, [scene], "points")).means
    dabs = (shapely.box(9, 9, 40, 40), "Tumor"), (shapely.box(60, 9, 90, 40), "Background")
    write_geojson(tmp_path / "annotations" / "0.geojson", *dabs)
    assert hemalum.evaluate("nuclei", tmp_path).means == before


def test_a_pathologists_percentage_is_a_truth(tmp_path, scene, found):
    scene_dataset(tmp_path, [scene], ())
    (tmp_path / "index.csv").write_text("id,mpp,pathologist_percent_positive\n0,0.5,90")
    means = hemalum.evaluate("nuclei", tmp_path).means
    assert means["percent_error"] == pytest.approx(90 - found.percent_positive)
    assert "point_f1" not in means


def test_255_is_a_nucleus_and_one_bad_mask_costs_one_image(tmp_path, scene):
    scene_dataset(tmp_path, [scene] * 3)
    write_image(tmp_path / "masks" / "1.png", np.where(scene.nuclei == 9, 255, 0).astype(np.uint8))
    write_image(tmp_path / "masks" / "2.png", np.zeros((8, 8), np.uint8))
    result = hemalum.evaluate("nuclei", tmp_path)
    assert result.table.status.tolist() == ["ok", "ok", "failed"]
    assert result.rows[1]["true_nuclei"] == 1
    assert "2.png: the mask is 8 x 8" in result.rows[2]["message"]
    assert [row["name"] for row, _ in result.worst] == ["1", "0"]


def test_classes_pair_by_name_and_unlabeled_pixels_do_not_count(tmp_path):
    model = hemalum.train("regions", nest_dataset(tmp_path / "a", 1, "annotations")).model
    rgb, mask, outline = nests(0)
    labels = hemalum.find_regions(rgb, model, mpp=1).labels
    folder = nest_dataset(tmp_path / "b", 1)
    truth = np.array([9, 4], np.uint8)[mask]
    truth[:, :128] = 255
    write_image(folder / "masks" / "0.png", truth)
    (folder / "classes.csv").write_text("id,name\n4,tumor\n9,other")
    result = hemalum.evaluate("regions", folder, model=model)
    assert result.means["dice"] == pytest.approx(dice(mask[:, 128:], labels[:, 128:] == 1), 1e-5)
    assert result.confusion.total() == 128 * 256
    write_geojson(
        tmp_path / "a" / "annotations" / "0.geojson",
        (outline, "Fat"),
        (shapely.box(0, 0, 9, 9), "Tumor"),
    )
    assert (
        "no class 'Fat'"
        in hemalum.evaluate("regions", tmp_path / "a", model=model).rows[0]["message"]
    )
    with pytest.raises(UsageError, match="a regions model was given"):
        hemalum.evaluate("nuclei", folder, model=model)


def test_a_model_knows_its_training_images_and_their_stain(tmp_path):
    scenes = [draw_ihc(size=256, seed=seed) for seed in range(2)]
    first = scene_dataset(tmp_path / "a", scenes[:1], "points", marked=lambda area: area > 32)
    trained = hemalum.train("cell-types", first, hold_out=False)
    trained.save(tmp_path / "a.model")
    renamed = scene_dataset(tmp_path / "b", scenes[::-1], "points")
    result = hemalum.evaluate("cell-types", renamed, model=tmp_path / "a.model")
    assert [bool(row["message"]) for row in result.rows] == [False, True]
    assert "trained on 1 of these 2 images" in " ".join(result.notes)
    for rgb, flagged in ((scenes[1].rgb, False), (draw_he(size=256).rgb, True)):
        checks = hemalum.find_nuclei(rgb, mpp=0.5, within=trained.model).checks
        assert any("trained on H-DAB" in check for check in checks) == flagged


def test_the_shipped_types_are_judged_under_other_peoples_names(tmp_path):
    scene = draw_he(size=384)
    cells = hemalum.find_nuclei(scene.rgb, mpp=0.5).nuclei
    cells["class"] = np.where(cells.type == "tumor", "Epithelial", "Other")
    folder = scene_dataset(tmp_path, [scene], "points")
    cells[["x", "y", "class"]].to_csv(folder / "points" / "0.csv", index=False)
    result = hemalum.evaluate("cell-types", folder)
    assert result.means["accuracy"] == result.tumor_accuracy == result.means["point_f1"] == 1
