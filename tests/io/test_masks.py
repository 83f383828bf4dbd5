import numpy as np
import pytest
import tifffile
from PIL import Image

from hemalum.core.arrays import Box
from hemalum.core.errors import HemalumError
from hemalum.io.masks import open_mask, read_classes

LABELS = (np.arange(70 * 50).reshape(50, 70) // 400 % 3).astype(np.uint8)


def palette(path):
    image = Image.fromarray(LABELS).convert("P")
    image.putpalette([0, 0, 0, 255, 0, 0, 0, 255, 0])
    image.save(path)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("gray.PNG", lambda path: Image.fromarray(LABELS).save(path)),
        ("deep.png", lambda path: Image.fromarray(LABELS.astype(np.uint16)).save(path)),
        ("rgba.png", lambda path: Image.fromarray(LABELS).convert("RGBA").save(path)),
        ("palette.png", palette),
        ("float.tif", lambda path: tifffile.imwrite(path, LABELS.astype(np.float32))),
        ("tiled.tif", lambda path: tifffile.imwrite(path, LABELS, tile=(16, 32), compression=8)),
    ],
)
def test_every_form_gives_the_same_numbers(tmp_path, name, write):
    write(tmp_path / name)
    plane = open_mask(tmp_path / name, (70, 50))
    assert (plane.read(Box(0, 0, 70, 50)) == LABELS).all()
    assert list(plane.census()) == [0, 1, 2]
    with pytest.raises(HemalumError, match=f"{name}: the mask is 70 x 50 .* image is 50 x 70"):
        open_mask(tmp_path / name, (50, 70))


@pytest.mark.parametrize(
    ("indices", "colors", "numbers"),
    [
        ([0, 1], [(255,) * 3, (0, 0, 0)], [255, 0]),  # as an optimizer packs a mask
        ([0, 1], [(255, 0, 0), (0, 0, 0)], [255, 0]),
        ([0, 1, 2], [(0, 0, 0), (1, 1, 1), (255,) * 3], [0, 1, 255]),
        ([0, 1, 2], [(0, 0, 0), (128,) * 3, (255,) * 3], [0, 1, 2]),  # grays to look at
        ([0, 1, 2], [(255,) * 3, (200, 0, 0), (0, 0, 0)], [0, 1, 2]),  # QuPath's
        ([0, 255], [(255 - n,) * 3 for n in range(256)], [0, 255]),  # ImageJ's
    ],
)
def test_a_palette_shows_classes_or_only_packs_a_mask(tmp_path, indices, colors, numbers):
    image = Image.fromarray(np.array([indices], np.uint8))
    image.putpalette(np.ravel(colors).tolist())
    image.save(tmp_path / "a.png")
    plane = open_mask(tmp_path / "a.png", image.size)
    assert plane.read(Box(0, 0, *image.size)).tolist() == [numbers]


def test_masks_whose_numbers_are_unclear_are_refused(tmp_path):
    Image.fromarray(np.eye(3, dtype=np.uint8)[LABELS] * 255).save(tmp_path / "colors.png")
    Image.fromarray(LABELS).save(tmp_path / "lossy.jpg")
    tifffile.imwrite(tmp_path / "soft.tif", LABELS / 4)
    (tmp_path / "cut.png").write_bytes((tmp_path / "colors.png").read_bytes()[:60])
    tifffile.imwrite(tmp_path / "channels.tif", np.stack([LABELS] * 2), imagej=True)
    causes = {
        "channels.tif": "a stack",
        "colors.png": "colors",
        "lossy.jpg": "JPEG",
        "soft.tif": "fractions",
        "cut.png": "read",
    }
    for name, cause in causes.items():
        with pytest.raises(HemalumError, match=f"{name}: .*{cause}"):
            open_mask(tmp_path / name, (70, 50))


def test_class_tables(tmp_path):
    path = tmp_path / "classes.csv"
    for text in ("id,code\n0,fat\n2,007", "My classes\nColor;Name;ID\nred;fat;0\nblue;007;2,0"):
        path.write_text(text)
        assert read_classes(path) == {0: "fat", 2: "007"}
    for text, cause in (("0,fat\n1,bone", "needs a header"), ("id,name\n1,a\n1,b", "twice")):
        path.write_text(text)
        with pytest.raises(HemalumError, match=cause):
            read_classes(path)
