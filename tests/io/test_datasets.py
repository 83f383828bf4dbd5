import pytest

from hemalum.core.errors import HemalumError, UsageError
from hemalum.io.datasets import DatasetIndex, read_dataset


@pytest.fixture
def folder(tmp_path):
    for name in ("images/a.png", "images/b.1.ome.tif", "images/c.svs", "images/Thumbs.db"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    for name in ("masks/A.PNG", "masks/._a.png", "points/b.1.csv", "annotations/c.svs.geojson"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    return tmp_path


def names(dataset):
    return [sample.name for sample in dataset.samples]


def test_truth_is_matched_by_stem(folder):
    found = {s.name: [path.name for path in s.labels] for s in read_dataset(folder).samples}
    assert found == {"a": ["A.PNG"], "b.1": ["b.1.csv"], "c": ["c.svs.geojson"]}


def test_splits_and_groups(folder):
    rows = "ID;Group;MPP;Split\na;007;0,25;Train\nb.1;;;testA\nc.svs;007;;val\ngone;;;\n"
    (folder / "index.csv").write_text(rows)
    dataset = read_dataset(folder)
    assert [(s.group, s.mpp) for s in dataset.samples] == [
        ("007", 0.25),
        ("b.1", None),
        ("007", None),
    ]
    assert (names(dataset.for_training()), names(dataset.for_testing())) == (["a"], ["b.1"])
    assert names(dataset.for_testing("all")) == ["a", "b.1", "c"]
    assert "gone" in dataset.notes[0]
    assert "007 is in two splits" in dataset.for_training().notes[-1]
    with pytest.raises(UsageError, match="choose all, testa, train, val"):
        dataset.for_testing("holdout")


def test_slides_may_stay_where_they_are(folder):
    (folder / "elsewhere").mkdir()
    (folder / "elsewhere" / "c.svs").touch()
    (folder / "index.csv").write_text("id,path\nc,images/c.svs\nc-2,elsewhere/c.svs\n")
    twin = read_dataset(folder).samples[1]
    assert (twin.image, twin.labels) == (folder / "elsewhere" / "c.svs", [])
    assert DatasetIndex(folder).name_of(twin.image) == "c-2"
    with pytest.raises(HemalumError, match="another slide named c"):
        DatasetIndex(folder).name_of(folder / "third" / "c.svs")


@pytest.mark.parametrize(
    ("index", "cause"),
    [
        ("id,mpp\na,0", "line 2: mpp is 0"),
        ("id\na\na", "line 3: a is listed twice"),
        ("id\nz", "no id is the stem"),
        ("id,path\nz,z.svs", "line 2: there is no file"),
    ],
)
def test_a_wrong_index_names_the_cause(folder, index, cause):
    (folder / "index.csv").write_text(index)
    with pytest.raises(HemalumError, match=f"index.csv.*{cause}"):
        read_dataset(folder)


def test_two_masks_for_one_image_are_ambiguous(folder):
    (folder / "masks" / "a.tif").touch()
    with pytest.raises(HemalumError, match="the same stem"):
        read_dataset(folder)


def test_a_copied_image_is_told_from_its_listed_namesake(folder):
    for name, content in (("one/a.png", ""), ("two/a.png", "other")):
        (folder / name).parent.mkdir()
        (folder / name).write_text(content)
    (folder / "index.csv").write_text("id,path\na,\na-2,two/a.png\n")
    assert [DatasetIndex(folder).name_of(folder / n / "a.png") for n in ("one", "two")] == [
        "a",
        "a-2",
    ]


def test_a_group_is_one_patient_in_any_letter_case(folder):
    (folder / "index.csv").write_text("id,group\na,Pat1\nc,PAT1\nTotal,2\n")
    assert [sample.group for sample in read_dataset(folder).samples] == ["Pat1", "Pat1"]
