import pytest

from hemalum import UsageError
from hemalum.core.marker import MARKERS, Category, Marker
from hemalum.io.markers import choose_marker

TEXT = """name = "PD-L1 é"
compartment = "membrane"
cells = "tumor"
grade_cuts = [0.2, 1]
categories = [{name = "none", under = 1}, {name = "low", up_to = 49.5}, {name = "high"}]
"""
BANDS = Category("none", 1, False), Category("low", 49.5), Category("high")
MARKER = Marker("PD-L1 é", "membrane", "tumor", grade_cuts=(0.2, 1), categories=BANDS)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it(tmp_path, encoding):
    typed = TEXT.replace('"membrane"', '"Membrane"').replace("grade_cuts", "Grade-Cuts")
    (tmp_path / "a.TOML").write_text(typed, encoding, newline="\r\n")
    assert choose_marker(str(tmp_path / "a.TOML")) == MARKER == Marker.from_json(MARKER.to_json())


def test_names_and_options(tmp_path):
    assert choose_marker("HER-2") == choose_marker("her2", "membrane") == MARKERS["her2"]
    assert choose_marker(None) == MARKERS["ki67"]
    assert choose_marker(None, "membrane") == Marker("marker", "membrane")
    assert choose_marker("er", "cytoplasm") == Marker("er", "cytoplasm", "tumor")
    assert choose_marker("p53", "nucleus", 0.2) == Marker("p53", positive_cut=0.2)
    (tmp_path / "her2.toml").write_text('compartment = "membrane"\ngrade_cuts = [0.1, 0.5]')
    assert choose_marker(tmp_path / "her2.toml") == choose_marker("her2", grade_cuts=(0.1, 0.5))
    with pytest.raises(UsageError, match="--compartment"):
        choose_marker("p53")
    with pytest.raises(UsageError, match="cannot be read"):
        choose_marker("gone.toml")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('compartment = "membrane"', "", "needs a compartment"),
        ('"membrane"', '"golgi"', "one of nucleus, cytoplasm, membrane"),
        ('"membrane"', "membrane", "not valid TOML.*line 2"),
        ("cells", "cell", "no key 'cell'"),
        ("[0.2, 1]", '["0.2", "1"]', "write grade_cuts like this"),
        ("[0.2, 1]", "[1, 0.2]", "two rising"),
        ("[0.2, 1]", "[nan, 1]", "two rising"),
        ("49.5", "0.5", "must rise"),
        ("up_to", "upto", "under or up_to"),
        ("PD-L1", "=1+1", "starts with a letter"),
        ('cells = "tumor"', 'scores = ["cps"]', "one of allred"),
        ('cells = "tumor"', "#" * 70_000, "too large"),
    ],
    ids=lambda text: text[:20],
)
def test_a_wrong_file_names_the_cause(tmp_path, old, new, cause):
    (tmp_path / "a.toml").write_text(TEXT.replace(old, new), "utf-8")
    with pytest.raises(UsageError, match=f"a.toml: .*{cause}"):
        choose_marker(tmp_path / "a.toml")
