"""The page in Chromium, used as a person would use it."""

import shlex
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from scipy import ndimage

import hemalum
from benchmarks.chromium import drag, on_screen
from hemalum.io.annotations import read_annotations
from hemalum.scenes.stained import draw_ihc
from tests.annotator.editing.test_lossless import BUILT, extent, features, rest
from tests.annotator.serving import he, ihc, pasted, run, serving
from tests.commands import save, summary
from tests.slides.files import write_svs

PATIENCE = 120_000  # ms; the first run compiles kernels
expect.set_options(timeout=PATIENCE)


@pytest.fixture
def visit(browser):
    """Open a link in a tab. Any error in a script, or breach of the page's policy, fails."""
    errors = []

    def open_tab(link):
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on(
            "console", lambda line: "Content Security" in line.text and errors.append(line.text)
        )
        page.goto(link)
        expect(page.locator("#classes")).to_be_visible()
        return page

    with browser.new_context(viewport={"width": 1100, "height": 700}) as context:
        context.set_default_timeout(PATIENCE)
        yield open_tab
    assert not errors


@pytest.fixture
def dataset(tmp_path):
    return tmp_path / "dataset"


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def saved(page):
    expect(page.locator("#saved")).to_have_text("✓ Saved")


def save_model(page):
    """Run each command that the page then shows. Returns their words, and their summary rows."""
    saved(page)
    expect(page.locator("#training .legend")).to_be_visible()
    page.get_by_role("button", name="Save model").dblclick()
    expect(page.locator(".command").first).to_be_visible()
    ran = []
    for command in page.locator(".command").all():
        row = pasted(line := command.locator("code").inner_text())
        if "normalize" not in line.split():
            expect(command.locator("p").first).to_contain_text(figure_of(row))
        ran.append((shlex.split(line), row))
    return ran


def figure_of(row):
    if "percent_positive" in row:
        return f"{float(row['percent_positive']):.1f}% positive"
    shares = {k.removesuffix("_share"): float(v) for k, v in row.items() if k.endswith("_share")}
    return ", ".join(f"{name} {share:.1%}" for name, share in shares.items())


def predicted_share(page, name):
    """Of the labeled pixels that lie over the image."""
    script = """async (name) => {
      const { labels, names } = (await import("/static/training.js")).shownOverlay();
      const named = Array.from(labels, (label) => names[label]).filter(Boolean);
      return named.filter((each) => each === name).length / named.length;
    }"""
    return page.evaluate(script, name)


def deepest(mask):
    y, x = np.unravel_index(
        ndimage.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1].argmax(), mask.shape
    )
    return x + 0.5, y + 0.5


def classes(path):
    return [shape.class_name for shape in read_annotations(path)]


def test_draw_predicts_and_scores_as_the_commands_do(visit, tmp_path, dataset):
    tumor = draw_ihc(size=512, sheet=True, share=0.6).rgb
    stroma = np.clip(ndimage.gaussian_filter(tumor, (12, 1, 0)) * 0.4 + (115, 125, 140), 0, 255)
    slide = tmp_path / "slide.svs"
    write_svs(slide, np.hstack([tumor, stroma.astype(np.uint8)]), mpp="0.5")
    with serving([slide], dataset, mpp=None) as link:
        page = visit(link)
        assert "token" not in page.url
        drag(page, (100, 100), (400, 150), (150, 400))
        page.keyboard.press("2")
        drag(page, (600, 100), (900, 400))
        press(page, "Train")
        expect(page.locator("#training .legend")).to_be_visible()
        shown = page.get_attribute("#training", "data-shown")
        drag(page, (900, 100), (650, 400))
        expect(page.locator("#training")).not_to_have_attribute("data-shown", shown)
        (_, regions), (_, scored) = save_model(page)
        assert predicted_share(page, "Tumor") == pytest.approx(
            float(regions["Tumor_share"]), abs=0.005
        )

    stroke = read_annotations(dataset / "annotations/slide.geojson")[0].geometry
    assert np.reshape(stroke.bounds, (2, 2)).mean(axis=0) == pytest.approx((250, 250), abs=2)
    assert float(scored["analyzed_area_mm2"]) == pytest.approx(0.256**2, rel=0.15)
    assert len(list((dataset / "models").iterdir())) == 1


def test_examples_and_clusters_show_what_segment_gives(visit, tmp_path, dataset):
    image, truth = save(tmp_path / "he.png", he().rgb), he().components
    with serving([image], dataset) as link:
        page = visit(link)
        page.get_by_role("tab", name="Examples").click()
        for number in (1, 2, 3):
            drag(page, deepest(truth == number))
            expect(page.locator("#panel input[type=range]")).to_have_count(number)
        page.get_by_label("Weight of nuclei").fill("1")
        expect(page.locator("#panel")).to_have_attribute("data-shown", "0.5,1,1")
        page.keyboard.press("Control+z")
        expect(page.get_by_label("Weight of nuclei")).to_have_value("0")
        ((words, row),) = save_model(page)
        assert predicted_share(page, "nuclei") == pytest.approx(
            float(row["nuclei_share"]), abs=1e-5
        )

        page.get_by_role("tab", name="Clusters").click()
        press(page, "Find color clusters")
        for number, name in {1: "lumen", 3: "stroma", 5: "cytoplasm", 10: "nuclei"}.items():
            page.get_by_label(f"Cluster {number}", exact=True).select_option(name)
        assert save_model(page)[0][1]["status"] == "ok"
        page.get_by_label("Kind of model").select_option("components")
        ((_, row),) = save_model(page)
        assert predicted_share(page, "stroma") == pytest.approx(
            float(row["stroma_share"]), abs=1e-5
        )

    labels = hemalum.segment(image, model=words[-3]).labels
    assert (labels == truth)[(truth > 0) & (truth < 4)].mean() > 0.85


def test_points_start_from_the_command_and_teach_cell_types(visit, tmp_path, dataset):
    image = save(tmp_path / "ihc.png", ihc().rgb)
    with serving([image], dataset) as link:
        page = visit(link)
        page.keyboard.press(".")
        press(page, "Mark the nuclei here")
        result = hemalum.score(image, mpp=0.5)
        expect(page.locator("#count")).to_have_text(
            f"{result.percent_positive:.1f}% positive of {result.count}"
        )
        found = pd.read_csv(dataset / "points/ihc.csv")
        first, second = found[["x", "y"]].to_numpy()[[len(found) // 2, -1]]
        page.mouse.click(*on_screen(page, first)[0], button="right")
        drag(page, second, (20, 700))
        page.keyboard.press("3")
        drag(page, (30, 30))
        page.keyboard.press("b")
        drag(page, (200, 300), (560, 300))
        press(page, "Train")
        ((words, row),) = save_model(page)

    points = pd.read_csv(dataset / "points/ihc.csv")
    assert len(points) == len(found)
    assert not ((points.x == first[0]) & (points.y == first[1])).any()
    assert points[["x", "y"]].to_numpy()[-2:].ravel() == pytest.approx([20, 700, 30, 30], abs=2)
    assert (points["class"] == "Stromal").sum() > 3
    assert words[2:5] == [str(image), "--mpp", "0.5"] and "cell-types-1" in row["counted"]
    assert 0.95 < hemalum.evaluate("nuclei", dataset).means["point_f1"] < 1


def test_the_score_follows_the_areas_and_is_that_of_its_command(visit, tmp_path, dataset):
    def shown():
        saved(page)
        row = pasted(page.locator("#panel code").inner_text())
        expect(page.locator("#score")).to_contain_text(figure_of(row))
        expect(page.locator("#score")).to_contain_text(f"of {row['nuclei']},")
        return int(row["nuclei"])

    with serving([save(tmp_path / "ihc.png", ihc().rgb)], dataset) as link:
        page = visit(link)
        drag(page, (150, 250), (250, 250))
        page.keyboard.press("2")
        drag(page, (200, 400), (500, 400))
        page.get_by_role("tab", name="Score").click()
        for corner in [(100, 200), (600, 200), (600, 600), (100, 600), (100, 200)]:
            drag(page, corner)
        whole = shown()
        page.keyboard.press("r")
        page.keyboard.down("Alt")
        drag(page, (50, 150), (350, 650))
        page.keyboard.up("Alt")
        assert 0 < shown() < 0.7 * whole
        page.keyboard.press("Control+z")
        expect(page.locator("#score")).to_contain_text(f"of {whole},")
    assert classes(dataset / "annotations/ihc.geojson") == ["Tumor", "Stroma"]


def test_a_review_shows_what_the_command_then_gives(visit, tmp_path, dataset):
    def shown():
        saved(page)
        expect(page.locator("#published")).to_contain_text("In summary.csv")
        row = summary(tmp_path / "er")["ihc"]
        expect(page.locator("#score")).to_contain_text(figure_of(row))
        expect(page.locator("#score")).to_contain_text(f"of {row['nuclei']},")
        return row

    image = save(tmp_path / "ihc.png", ihc().rgb)
    for marker in ("ki67", "er"):
        run("score", image, "--mpp", 0.5, "--marker", marker, "-o", tmp_path / marker)
    table = pd.read_csv(tmp_path / "er/ihc/nuclei.csv").query("x > 300")
    cell = table.query("grade == 0 and y > 200").iloc[5]
    with serving([image], dataset, results=[tmp_path / "ki67", tmp_path / "er"]) as link:
        page = visit(link)
        page.get_by_label("Results").select_option(label="er")
        expect(page.locator("#panel")).to_contain_text("Allred")
        page.keyboard.press("1")
        drag(page, (1, 1), (767, 1), (767, 767), (1, 767))
        press(page, "Positive")
        drag(page, (cell.x, cell.y))
        page.keyboard.press("9")
        page.keyboard.press("r")
        drag(page, (1, 1), (300, 767))
        row = shown()
        assert (int(row["nuclei"]), int(row["positive"])) == (len(table), sum(table.grade > 0) + 1)
        expect(page.get_by_role("checkbox", name="Tumor outline")).to_be_checked()
        page.keyboard.press("Control+z")
        assert int((row := shown())["nuclei"]) > len(table)
        page.keyboard.press("3")
        drag(page, (1, 1), (200, 767))
        row = shown()
        press(page, "Train")
        ((words, _),) = save_model(page)
    run("score", image, "--mpp", 0.5, "--marker", "er", "-o", tmp_path / "er")
    assert summary(tmp_path / "er")["ihc"] == row and "er" in words
    assert summary(tmp_path / "ki67")["ihc"]["reviewed"] == "False"
    run("train", "cell-types", tmp_path / "er", "-o", tmp_path / "own.model")
    assert (tmp_path / "own.model").read_bytes() == Path(words[-3]).read_bytes()


def test_results_are_inspected_at_the_right_scale(visit, tmp_path, dataset):
    image, other = (
        save(tmp_path / "ihc.png", ihc().rgb),
        save(tmp_path / "b.png", ihc().rgb[::4, ::4]),
    )
    run("score", image, "--mpp", 0.5, "-o", tmp_path / "scored")
    nucleus = pd.read_csv(tmp_path / "scored/ihc/nuclei.csv").iloc[100]
    with serving([image, other], dataset, results=[tmp_path / "scored"]) as link:
        page = visit(link)
        expect(page.get_by_role("checkbox", name="Nuclei", exact=True)).to_be_checked()
        drag(page, (nucleus.x, nucleus.y))
        expect(page.locator("#nucleus dd").first).to_have_text(str(nucleus.id))
        expect(page.locator("#nucleus h2")).to_contain_text(nucleus["class"].capitalize())
        page.keyboard.press("d")
        expect(page.get_by_role("checkbox", name="Nuclei", exact=True)).not_to_be_checked()

        for name in ("ihc", "b"):  # both fill the view, so only the scale bar tells them apart
            page.locator("#images").get_by_text(name, exact=True).click()
            expect(page.locator("#panel p").first).to_be_visible()
            (left, _), (right, _) = on_screen(
                page, (0, 0), (float(page.inner_text("#scale").split()[0]) / 0.5, 0)
            )
            assert page.locator("#scale i").bounding_box()["width"] == pytest.approx(
                right - left, abs=1
            )


def test_a_second_tab_and_a_stopped_server_lose_no_stroke(visit, tmp_path, dataset):
    image, path = save(tmp_path / "a.png", ihc().rgb), dataset / "annotations/a.geojson"
    with serving([image], dataset) as link:
        first, second = visit(link), visit(link)
        drag(first, (100, 300))
        saved(first)
        second.keyboard.press("2")
        drag(second, (300, 300))
        expect(second.get_by_role("alert")).to_contain_text("changed in another tab")
        assert classes(path) == ["Tumor"]
        press(second, "Load those, and add mine")
        saved(second)
        assert classes(path) == ["Tumor", "Stroma"]

    drag(second, (500, 300))
    expect(second.locator("#saved")).to_have_text("Not saved")
    with serving([image], dataset, port=urlsplit(link).port) as link:
        visit(link)
        press(second, "Try again")
        press(second, "Load those, and add mine")
        saved(second)
    assert classes(path) == ["Tumor", "Stroma", "Stroma"]


def test_two_tabs_keep_each_other_s_examples_and_clusters(visit, tmp_path, dataset):
    with serving([save(tmp_path / "a.png", he().rgb)], dataset) as link:
        first, second = visit(link), visit(link)
        first.get_by_role("tab", name="Clusters").click()
        press(first, "Find color clusters")
        first.get_by_label("Cluster 1", exact=True).select_option("lumen")
        for page, key in ((first, "1"), (second, "2")):
            page.get_by_role("tab", name="Examples").click()
            page.keyboard.press(key)
            drag(page, (100 * int(key), 300))
            expect(page.locator("#panel input[type=range]")).to_have_count(1)
            saved(first)
        press(second, "Load those, and add mine")
        expect(second.locator("#panel input[type=range]")).to_have_count(2)
        second.get_by_role("tab", name="Clusters").click()
        expect(second.get_by_label("Cluster 1", exact=True)).to_have_value("lumen")


def test_a_qupath_file_is_edited_only_where_aimed_and_outlasts_a_move(visit, tmp_path):
    def listed(page):
        swatches = page.locator("#classes .swatch").evaluate_all(
            "s => s.map(e => e.style.background)"
        )
        return page.locator("#classes .name").all_inner_texts(), swatches

    path = tmp_path / "old/dataset/annotations/a.geojson"
    path.parent.mkdir(parents=True)
    path.write_bytes(BUILT)
    write_svs(tmp_path / "old/a.svs", he().rgb, mpp="0.5")
    with serving([tmp_path / "old/a.svs"], tmp_path / "old/dataset") as link:
        page = visit(link)
        names, colors = shown = listed(page)
        assert colors[names.index("Tumor")] == "rgb(1, 2, 3)" and len(set(colors)) == len(names)
        page.keyboard.press(str(names.index("Tumor") + 1))
        drag(page, (150, 150), (150, 50))
        page.keyboard.press("e")
        drag(page, (90, 100), (290, 100))
        expect(page.locator("#toast")).to_contain_text("locked")
        page.keyboard.press("m")
        drag(page, (250, 150))
        press(page, "Unlock this shape")
        page.keyboard.press("p")
        page.keyboard.down("Alt")
        drag(page, (250, 60), (330, 60), (330, 205), (250, 205))
        page.keyboard.up("Alt")
        saved(page)
    before, after = features(BUILT), features(path.read_bytes())
    assert list(map(rest, after)) == list(map(rest, before))
    assert [old == new for old, new in zip(before, after, strict=True)].count(False) == 2
    assert extent(after[3]).bounds[2] == pytest.approx(250, abs=2)

    moved = (tmp_path / "old").rename(tmp_path / "new")
    with serving([moved / "a.svs"], moved / "dataset") as link:
        page = visit(link)
        expect(page.locator("#images")).to_contain_text("✓")
        assert listed(page) == shown


def test_a_small_window_shows_what_matters_and_undone_strokes_leave_no_trace(
    visit, tmp_path, dataset
):
    with serving([save(tmp_path / "a.png", he().rgb)], dataset) as link:
        page = visit(link)
        page.set_viewport_size({"width": 1000, "height": 500})
        stage = page.locator("#stage").bounding_box()
        page.keyboard.press("m")
        assert page.locator("#stage").bounding_box() == stage
        page.keyboard.press("b")
        page.locator("#stage").click()
        expect(page.locator("#training")).to_contain_text("Draw a second class")
        expect(page.locator("#images")).to_contain_text("✓")
        page.keyboard.press("Control+z")
        expect(page.locator("#images")).not_to_contain_text("✓")
        page.keyboard.press("t")
        expect(page.get_by_text("Nothing is marked yet.")).to_be_in_viewport(ratio=1)

        page.get_by_label("What the model finds").select_option("nuclei")
        expect(page.locator("#classes .name")).to_have_text(["Nucleus", "Background"])
        page.get_by_role("button", name="Background").hover()
        page.mouse.down()
        page.keyboard.press("Escape")  # which draws the panel again, as a finished training does
        page.mouse.up()
        expect(page.get_by_role("button", name="Background")).to_have_attribute(
            "aria-pressed", "true"
        )


def test_markup_in_names_stays_text_through_undo_redo_and_reload(visit, tmp_path, dataset):
    name, kind = "<img src=x id=made>&amp;", '<b id="made">"Tumor"</b>'
    with serving([save(tmp_path / f"{name}.png", he().rgb)], dataset) as link:
        page = visit(link)
        page.get_by_placeholder("New class").fill(kind)
        page.keyboard.press("Enter")
        expect(page.locator("#classes .name").last).to_have_text(kind)
        drag(page, (100, 200), (300, 200))
        saved(page)
        page.keyboard.press(".")
        page.keyboard.press("Control+z")
        expect(page.get_by_role("tab", selected=True)).to_have_text("Draw")
        page.keyboard.press("Control+Shift+z")
        saved(page)
        page.reload()
        expect(page.locator("#classes .name").last).to_have_text(kind)
        expect(page.locator("#images .name")).to_have_text(name)
        assert page.locator("#made").count() == 0
    assert classes(dataset / f"annotations/{name}.geojson") == [kind]
