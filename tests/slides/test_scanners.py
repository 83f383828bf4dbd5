"""Each scanner's own layout gives the picture that was scanned, and never its label."""

import cv2
import pytest
import tifffile

from hemalum.core.errors import HemalumError
from hemalum.slides.reader import open_slide
from tests.slides.files import picture, whole, write_dicom
from tests.slides.scanners import (
    TILE,
    shrunk,
    whole_tiles,
    write_bif,
    write_ndpi,
    write_philips,
    write_scn,
    write_vms,
)

RGB = cv2.resize(picture(256, 200), None, None, 4, 4)
SCANNERS = {
    "a.ndpi": (write_ndpi, "hamamatsu", (0, 0)),
    "a.scn": (write_scn, "leica", (1003, 2001)),
    "a.bif": (write_bif, "ventana", (0, 0)),
    "a.tiff": (write_philips, "philips", (0, 0)),
}


def error(slide, rgb, downsample):
    expected = whole(rgb, downsample)[:-1, :-1]
    found = slide.read(slide.bounds(downsample), downsample)[: len(expected), : expected.shape[1]]
    return cv2.absdiff(found, expected).mean()


@pytest.mark.parametrize("name", SCANNERS)
def test_pixels_size_bounds_and_pyramid(tmp_path, name):
    write, vendor, offset = SCANNERS[name]
    with open_slide(write(tmp_path / name, RGB)) as slide:
        assert (slide.format, slide.mpp, slide.offset) == (vendor, 0.25, offset)
        assert (slide.width, slide.height) == (1024, 896 if vendor == "philips" else 800)
        assert 4 in [level.downsample for level in slide.levels]
        assert max(error(slide, RGB, downsample) for downsample in (1, 2.03, 4, 8)) < 1.5


@pytest.mark.parametrize("share", [0.02, 0.5])
@pytest.mark.parametrize("name", SCANNERS)
def test_a_cut_off_slide_is_not_read_as_its_first_page(tmp_path, name, share):
    path = SCANNERS[name][0](tmp_path / name, RGB)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(HemalumError, match="cut off"):
        whole(path)


@pytest.mark.parametrize("name", SCANNERS)
def test_one_bad_tile_fails(tmp_path, name):
    path = SCANNERS[name][0](tmp_path / name, RGB)
    data, middle = path.read_bytes(), path.stat().st_size // 2
    path.write_bytes(data[:middle] + bytes(500) + data[middle + 500 :])
    with pytest.raises(HemalumError, match="damaged"):
        whole(path)


def test_a_vms_folder_is_one_slide(tmp_path):
    write_vms(tmp_path / "a.vms", RGB)
    with open_slide(tmp_path) as slide:
        assert (slide.format, slide.mpp, len(slide.files)) == ("hamamatsu", 0.25, 5)
        assert max(error(slide, RGB, downsample) for downsample in (1, 2.03, 4)) < 1.5


def test_glass_between_scanned_regions_is_white(tmp_path):
    second = RGB[:300, :400]
    both = whole(write_scn(tmp_path / "a.scn", second, others=[(second, (1603, 2101))]))
    assert both.shape == (400, 1000, 3)
    assert (both[:, 400:600] == 255).all()
    assert cv2.absdiff(both[100:, 600:], second).mean() < 1
    sparse = whole(write_philips(tmp_path / "a.tiff", second, skip=[(1, 0)]))
    assert (sparse[:TILE, TILE : 2 * TILE] == 255).all()


def test_a_fluorescence_scn_is_not_read_as_its_brightfield_macro(tmp_path):
    with pytest.raises(HemalumError, match="LEICA"):
        whole(write_scn(tmp_path / "a.scn", RGB, light="fluorescence"))


def test_levels_that_were_padded_to_whole_tiles_stay_in_place(tmp_path):
    rgb = whole_tiles(RGB[:600, :600])
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        for factor in (1, 2, 4):
            tiff.write(whole_tiles(shrunk(rgb, factor)), tile=(TILE, TILE), metadata=None)
    write_dicom(tmp_path / "dicom", RGB[:576, :448], factors=(1, 2, 4), philips=True)
    for name, scanned in (("a.tif", rgb), ("dicom", RGB[:576, :448])):
        with open_slide(tmp_path / name) as slide:
            assert [level.downsample for level in slide.levels] == [1, 2, 4]
            assert error(slide, scanned, 2) < 1 > error(slide, scanned, 4)
