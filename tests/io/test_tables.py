import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hemalum.core.errors import HemalumError
from hemalum.io.tables import read_grid, read_table, write_table


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "list.csv").write_bytes(text.encode(encoding))
        return tmp_path / "list.csv"

    return save


@pytest.mark.parametrize(
    "text",
    [
        "path,mpp,case\né.svs,0.25,007\nb.svs,,8\n",
        "\ufeffPath ; MPP ; case\r\né.svs; 0,25; 007\r\n\r\nb.svs;;8\r\n;;\r\n",
        "Study 4, all slides\n\npath\tmpp\tcase\t\né.svs\t2.5E-01\t007\t\nb.svs\t\t8\t",
        'sep=;\r"path";"mpp";"case"\r"é.svs";"0,25";"007"\r"b.svs";"";"8"',
        'case, mpp, path\n007, "0,25", é.svs\n   \n8, , b.svs\n',
    ],
)
def test_spreadsheet_forms_read_like_the_clean_file(saved, text):
    table = read_table(saved(text), "path")
    assert table.text("path") == ["é.svs", "b.svs"]
    assert table.numbers("mpp") == [0.25, None]
    assert table.records(without=["path", "mpp"]) == [{"case": "007"}, {"case": "8"}]
    assert table.text("within") == ["", ""]


def test_a_list_of_one_column_keeps_commas_in_names(saved):
    assert read_table(saved("path\na, b.svs\nc.svs\n"), "path").text("path")[0] == "a, b.svs"


@pytest.mark.parametrize(
    ("text", "value"),
    [("x,y\n1.234,5", 1.234), ("x;y\n1,234;5", 1.234), ("x;y\n1.234;5.5", 1.234)],
)
def test_three_decimals_where_the_file_shows_its_decimal_mark(saved, text, value):
    assert read_table(saved(text), "x").numbers("x") == [value]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x;y\n1.234;5,5", "line 2: x is '1.234', which could be 1.234 or 1234"),
        ('x,y\n"1,234",5', "could be 1.234 or 1234"),
        ("x,y\n1,5,2,5", "line 2: more values than"),
        ("x,y\n1,2\nNaN,3", "line 3: x is 'NaN', which is not a number"),
        ("x,y\n1e999,3", "not a number"),
        ("x,y\n,3", "line 2: x is empty"),
        ("x,X\n1,2", "two columns are named"),
        ('x,y\n1,"2\n3,4\n', "line 2: check the quotation marks"),
        ("a,b\n1,2", "no header row with the column x"),
        ("", "no header row"),
    ],
)
def test_ambiguous_or_wrong_files_name_the_cause(saved, text, cause):
    with pytest.raises(HemalumError, match=f"list.csv.*{cause}"):
        read_table(saved(text), "x").required_numbers("x")


def test_other_encodings_are_refused_with_the_fix(saved):
    with pytest.raises(HemalumError, match="CSV UTF-8"):
        read_table(saved("path\né.svs", "cp1252"), "path")


def test_a_grid_keeps_its_gaps(saved):
    grid = read_grid(saved("007;;b, c;\n;;;\nd\n;;;\n"))
    assert grid == [["007", "", "b, c"], ["", "", ""], ["d", "", ""]]


def test_written_text_is_no_formula_and_numbers_stay_numbers(tmp_path):
    rows = [{"=h": "=1+1", "n": -2.5, "t": "-3"}, {"=h": " @x", "n": np.float32("nan"), "u": None}]
    write_table(tmp_path / "t.csv", rows)
    with (tmp_path / "t.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [
            ["'=h", "n", "t", "u"],
            ["'=1+1", "-2.5", "-3", ""],
            ["' @x", "", "", ""],
        ]


@given(st.lists(st.text('ab=+-@,;\t"\n é1').map(str.strip), min_size=1, max_size=4))
def test_text_survives_writing_and_reading(tmp_path_factory, cells):
    path = tmp_path_factory.mktemp("table") / "t.csv"
    write_table(path, [{"id": 1, "text": cell} for cell in cells])
    assert read_table(path, "id").text("text") == cells
