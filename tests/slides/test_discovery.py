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
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    assert names(tmp_path) == wanted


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
