import pandas as pd

from experiments.color.__main__ import run


def test_the_reduced_study_shows_the_main_effect_and_repeats_exactly(data, tmp_path):
    for name in ("first", "second"):
        run(data, tmp_path / name, reduced=True)
    tables = sorted((tmp_path / "first").glob("*.csv"))
    assert len(tables) == 7 and len(list((tmp_path / "first").glob("*.png"))) == 3
    for table in tables:
        assert table.read_bytes() == (tmp_path / "second" / table.name).read_bytes()
    pairs = pd.read_csv(tmp_path / "first" / "color-pairs.csv").query("level == 'L2'")
    dice = pairs.groupby("normalization").nuclei_dice
    assert set(dice.size()) == {12}
    assert dice.mean()["color-map"] > dice.mean()["none"] + 0.1
