import os

from hemalum.io.claims import Claim, claim
from hemalum.io.ledger import hold
from hemalum.io.results import to_json
from hemalum.slides.discovery import find_slides
from hemalum.slides.reader import open_slide
from tests.slides.files import picture, write_dicom, write_mirax


def names(folder):
    return [path.relative_to(folder).as_posix() for path in find_slides(folder)]


def test_only_images_are_found_in_natural_order(tmp_path):
    wanted = ["a.vsi", "case 2.JPG", "case 10.svs", "sub/é.ome.tif", "x.vms"]
    others = [
        *(".hidden.png", "._case 2.JPG", "Thumbs.db", "notes.txt", "README", "list.csv"),
        *(".cache/a.png", "__MACOSX/a.png", "out/.hemalum/lock", "out/normalized.png"),
        *("old/result.json", "old/components.ome.tif", "x_0.jpg", "x_macro.jpg"),
        *("case 10_Label.jpg", "case 10.svs.thumb.png"),
    ]
    for name in wanted + others:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "x.vms").write_text("[Slide]\r\nImageFile=x_0.jpg\r\nMacroImage=x_macro.jpg\r\n")
    (tmp_path / "old/result.json").write_bytes(to_json({"format": 1}))
    (tmp_path / "sub/result.json").write_text('{"by": "another program"}')
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    assert names(tmp_path) == wanted


def test_slides_are_still_found_after_results_were_written_among_them(tmp_path):
    (tmp_path / "é").mkdir()
    (slide := tmp_path / "é/a.png").touch()
    with hold(slide.parent, "segment") as ledger:
        claim(ledger, [Claim(slide)])
        ledger.save()
    assert find_slides(tmp_path) == [slide]


def test_a_folder_that_may_not_be_opened_is_listed_and_stops_nothing(tmp_path, monkeypatch):
    for name in ("lost+found", "private"):
        (tmp_path / name).mkdir(mode=0)
    (tmp_path / "NOTES").touch(mode=0)
    (tmp_path / "a.png").touch()
    tmp_path.chmod(0o755)
    monkeypatch.chdir(tmp_path)
    user = os.geteuid()
    os.seteuid(user or 65534)  # root may open anything
    try:
        found = find_slides(".")
    finally:
        os.seteuid(user)
    assert [path.name for path in found] == ["a.png", "private"]


def test_a_dicom_series_is_one_slide(tmp_path):
    write_dicom(tmp_path, picture(), series="1.2.3", name="a{factor}.dcm")
    write_dicom(tmp_path, picture(), series="1.2.4", name="1.2.4.{factor}")
    assert names(tmp_path) == ["1.2.4.1", "a1.dcm"]
    with open_slide(tmp_path / "a2.dcm") as slide:
        assert (slide.width, slide.mpp, len(slide.levels)) == (300, 0.5, 2)
        assert {file.name for file in slide.files} == {"a1.dcm", "a2.dcm"}


def test_a_mirax_slide_is_one_slide_also_by_its_folder(tmp_path):
    index = write_mirax(tmp_path / "case.1.mrxs", picture())
    (tmp_path / "case.1/preview.jpg").touch()
    assert find_slides(tmp_path) == find_slides(tmp_path / "case.1") == [index]
    with open_slide(tmp_path / "case.1") as slide:
        assert slide.path == index
        assert tmp_path / "case.1/Data0000.dat" in slide.files
