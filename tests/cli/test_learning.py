import numpy as np
import tifffile

from tests.commands import hemalum, rows, summary
from tests.datasets import nest_dataset, write_image

NAME = "=<b>tumor</b>"


def test_train_then_map_and_evaluate(tmp_path):
    dataset, model = nest_dataset(tmp_path / "set", 3), tmp_path / "my.zip"
    (dataset / "classes.csv").write_text(f"id,name\n0,stroma\n1,{NAME}")
    assert (
        "Held out 1 of 3 groups: Dice 0.9"
        in hemalum("train", "regions", dataset, "-o", model).stdout
    )

    image = dataset / "images" / "0.png"
    hemalum("regions", image, "--model", model, "--within", model, "--mpp", 1, "-o", tmp_path / "r")
    labels = tifffile.imread(tmp_path / "r" / "0" / "regions.ome.tif")
    assert np.unique(labels).tolist() == [1, 255]
    assert summary(tmp_path / "r")["0"][f"'{NAME}_area_px"] == str((labels == 1).sum())

    write_image(dataset / "masks" / "2.png", np.zeros((5, 5), np.uint8))
    done = hemalum("evaluate", "regions", dataset, "--model", model, "-o", tmp_path / "e", status=1)
    assert "2.png: the mask is 5 x 5" in done.stderr
    first, _, last = rows(tmp_path / "e" / "evaluation.csv")
    assert (first["name"], float(first["dice"]) > 0.9, last["dice"]) == ("0", True, "")
    page = (tmp_path / "e" / "report.html").read_text()
    assert "<b>" not in page
    assert page.count("<img") == 4

    done = hemalum("evaluate", "nuclei", dataset, "--model", model, "-o", tmp_path / "e", status=2)
    assert "my.zip: a regions model" in done.stderr
    done = hemalum("evaluate", "nuclei", dataset, "-o", tmp_path / "r", status=2)
    assert "another command" in done.stderr
