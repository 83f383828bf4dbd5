import pytest

from hemalum.cohort.inputs import Input, gather_inputs
from hemalum.core.errors import UsageError

CLEAN = "path,mpp,patient\nimages/a.png,0.25,007\nimages/b c.png,,Ünal\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "path;mpp;patient\nimages/a.png;0,25;007\nimages/b c.png;;Ünal\n",
        "Path, MPP, patient\nimages/a.png, 0.25, 007\n\n,,\nimages/b c.png, , Ünal\n",
        "Ki-67 study,,\n" + CLEAN,
        CLEAN + "Total,0.25,2\n",
        CLEAN + "\n,,TOTAL: 2\n",
        CLEAN.replace("/", "\\"),
        'path,mpp,within,patient\n"images/a.png",0.25,NA,007\n"images/b c.png",NA,NA,Ünal\n',
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "list.csv").write_text(text, encoding="utf-8", newline="")
    assert gather_inputs([tmp_path / "list.csv"], mpp=0.5) == [
        Input(tmp_path / "images/a.png", 0.25, (), {"patient": "007"}),
        Input(tmp_path / "images/b c.png", 0.5, (), {"patient": "Ünal"}),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file\na.png\n", "column path"),
        ("path\n", "no rows"),
        ("path,mpp\na.png,40x\n", "line 2: mpp is '40x'"),
        ("path,mpp\na.png,0\n", "line 2: mpp is 0"),
    ],
)
def test_a_bad_list_names_its_fault(tmp_path, text, cause):
    (tmp_path / "list.csv").write_text(text)
    with pytest.raises(UsageError, match=cause):
        gather_inputs([tmp_path / "list.csv"])


def test_an_accent_finds_its_file_however_it_is_stored(tmp_path):
    (image := tmp_path / "Mu\u0308ller.png").touch()
    (tmp_path / "list.txt").write_text("path\nM\u00fcller.png\n", encoding="utf-8")
    assert gather_inputs([tmp_path / "list.txt"])[0].path.samefile(image)


def test_a_workbook_is_refused_with_advice(tmp_path):
    (tmp_path / "list.xlsx").write_bytes(b"PK\3\4\x14\0\xe6\x9a")
    with pytest.raises(UsageError, match="save it as 'CSV UTF-8'"):
        gather_inputs([tmp_path / "list.xlsx"])


def test_a_slide_named_twice_is_one_input_unless_its_rows_differ(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len(gather_inputs(["a.png", tmp_path / "a.png", "./a.png"])) == 1
    (tmp_path / "list.csv").write_text("path,within\na.png,one.json\na.png,two.json\n")
    found = [item.within for item in gather_inputs(["list.csv"])]
    assert found == [(str(tmp_path / "one.json"),), (str(tmp_path / "two.json"),)]


@pytest.mark.parametrize(
    "options", [{"mpp": 0}, {"mpp": float("nan")}, {"within": ["nowhere.json"]}]
)
def test_wrong_options(options):
    with pytest.raises(UsageError):
        gather_inputs(["a.png"], **options)
