from hemalum.io.claims import Claim, claim
from hemalum.io.ledger import hold


def names(folder, *inputs):
    with hold(folder / "out", "score") as ledger:
        claimed = claim(ledger, [Claim(folder / path, row) for path, row in inputs])
        ledger.save()
    return [entry.name for entry in claimed]


def test_regions_of_one_slide_keep_their_names_when_the_list_is_sorted_or_edited(tmp_path):
    (tmp_path / "a.svs").write_text("pixels")
    tumor, margin = ("a.svs", "tumor"), ("a.svs", "margin")
    assert names(tmp_path, tumor, margin) == ["a", "a-2"]
    assert names(tmp_path, margin) == ["a-2"]
    assert names(tmp_path, ("a.svs", "redrawn margin"), tumor) == ["a-2", "a"]


def test_another_patients_file_of_the_same_name_and_size_is_not_taken_for_a_moved_one(tmp_path):
    for folder, pixels in (("first", "0000"), ("second", "0010")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "1.tif").write_text(pixels)
    assert names(tmp_path, ("first/1.tif", "")) == ["1"]
    (tmp_path / "first").rename(tmp_path / "archive")
    assert names(tmp_path, ("second/1.tif", "")) == ["1-2"]
    assert names(tmp_path, ("archive/1.tif", "")) == ["1"]
