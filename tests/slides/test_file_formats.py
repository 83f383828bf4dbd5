"""One picture, saved in the ways that people save it."""

import io

import cv2
import imagecodecs
import numpy as np
import openslide
import pytest
import tifffile
from PIL import Image, ImageCms, ImageOps

from hemalum.core.errors import HemalumError
from hemalum.slides.reader import open_slide
from tests.slides.files import picture, whole, write_dicom, write_mirax, write_svs

RGB = picture(384, 256)
WIDE = RGB.astype(np.uint16)
PLANES = RGB.transpose(2, 0, 1)
OPAQUE = np.dstack([RGB, np.full(RGB.shape[:2], 255, np.uint8)])
COLORS, INDICES = np.unique(RGB.reshape(-1, 3), axis=0, return_inverse=True)
INDICES = INDICES.reshape(RGB.shape[:2]).astype(np.uint8)
PALETTE = np.pad(COLORS.T.astype(np.uint16) * 257, ((0, 0), (0, 256 - len(COLORS))))
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("LAB")).tobytes()


def pillow(mode="RGB", **options):
    def save(path):
        image = Image.fromarray(INDICES if mode == "P" else RGB)
        if mode == "P":
            image.putpalette(COLORS.tobytes())
        image.convert(mode).save(path, **options)

    return save


def tiff(data=RGB, photometric="rgb", **options):
    return lambda path: tifffile.imwrite(path, data, photometric=photometric, **options)


def png(data):
    return lambda path: path.write_bytes(imagecodecs.png_encode(data))


LOSSLESS = {
    "é à space.PNG": pillow(),
    "palette.png": pillow("P"),
    "alpha.png": pillow("RGBA"),
    "profile.png": pillow(icc_profile=PROFILE),
    "16.png": png(WIDE * 257),
    "12.png": png(WIDE * 16),
    "12-alpha.png": png(np.dstack([WIDE * 16, OPAQUE[..., 3] * np.uint16(257)])),
    "png-named.tif": pillow(format="PNG"),
    "tiff-named.jpg": pillow(format="TIFF"),
    "a.bmp": pillow(),
    "a.webp": pillow(lossless=True),
    "a.jp2": pillow(),
    "cmyk.tif": pillow("CMYK"),
    "pillow-palette.tif": pillow("P"),
    "packbits.tif": pillow(compression="packbits"),
    "Ünï code.TIF": tiff(),
    "profile.tif": tiff(iccprofile=PROFILE, tile=(64, 64)),
    "strips.tif": tiff(rowsperstrip=7, compression="lzw", predictor=True),
    "tiles.tif": tiff(tile=(80, 112), compression="zlib", bigtiff=True),
    "planar.tif": tiff(PLANES, planarconfig="separate"),
    "planar-strips.tif": tiff(PLANES, planarconfig="separate", rowsperstrip=9, compression="zstd"),
    "planar.ome.tif": tiff(PLANES, planarconfig="separate", tile=(96, 96)),
    "channels.ome.tif": tiff(
        PLANES[::-1],
        "minisblack",
        metadata={"axes": "CYX", "Channel": {"Name": ["Blue", "Green", "Red"]}},
    ),
    "imagej-48.tif": tiff(
        PLANES * np.uint16(257),
        "minisblack",
        imagej=True,
        metadata={"axes": "CYX", "Labels": ["Red", "Green", "Blue"]},
    ),
    "jpeg2000.tif": tiff(tile=(128, 128), compression="jpeg2000", compressionargs={"level": 0}),
    "palette.tif": tiff(INDICES, "palette", colormap=PALETTE),
    "alpha.tif": tiff(OPAQUE, extrasamples=["unassalpha"]),
    "unused-sample.tif": tiff(OPAQUE * np.uint8([1, 1, 1, 0]), extrasamples=["unspecified"]),
    "16-big-endian.tif": tiff(WIDE << 8, byteorder=">"),
    "14.tif": tiff(WIDE << 6),
    "12.tif": tiff(np.rint(RGB * (4095 / 255)).astype(np.uint16), tile=(32, 32)),
    "8-in-16.tif": tiff(WIDE),
    "float.tif": tiff(RGB / np.float32(255)),
    "a.svs": lambda path: write_svs(path, RGB, factors=(), compression="zlib"),
    "a.mrxs": lambda path: write_mirax(path, RGB),
    "dicom": lambda path: write_dicom(path, RGB, factors=(1,)),
}


@pytest.mark.parametrize("name", LOSSLESS)
def test_every_lossless_form_gives_the_same_pixels(tmp_path, name):
    LOSSLESS[name](tmp_path / name)
    for downsample in (1, 2.03):
        assert np.array_equal(whole(tmp_path / name, downsample), whole(RGB, downsample))


@pytest.mark.parametrize(
    "array", [OPAQUE, RGB / 255, RGB * 1.0, WIDE * 257, RGB.astype(int), Image.fromarray(RGB)]
)
def test_arrays_of_any_type_give_the_same_pixels(array):
    assert np.array_equal(whole(array), RGB)


YCBCR = np.asarray(Image.fromarray(RGB).convert("YCbCr"))


def aperio_jpeg2000(path):
    tile = imagecodecs.jpeg2k_encode(YCBCR, 0, codecformat="j2k", mct=False)
    layout = {"shape": RGB.shape, "dtype": "uint8", "tile": RGB.shape[:2], "compression": 33003}
    tiff(iter([tile]), description="Aperio ", metadata=None, **layout)(path)


LOSSY = {
    "photo.JPG": pillow(quality=95),
    "progressive.jpeg": pillow(quality=95, progressive=True),
    "cmyk.jpg": pillow("CMYK", quality=95),
    "ycbcr.tif": tiff(YCBCR, "ycbcr", subsampling=(1, 1)),
    "ycbcr-jpeg.tif": tiff(tile=(112, 112), compression="jpeg"),
    "rgb-jpeg.tif": tiff(compression="jpeg", compressionargs={"outcolorspace": "rgb"}),
    "libtiff-jpeg.tif": pillow(compression="jpeg", quality=95),
    "libtiff-ycbcr-jpeg.tif": pillow("YCbCr", compression="jpeg", quality=95),
    "planar-jpeg.tif": tiff(PLANES, planarconfig="separate", tile=(64, 64), compression="jpeg"),
    "ycbcr-jpeg2000.svs": aperio_jpeg2000,
}


@pytest.mark.parametrize("name", LOSSY)
def test_lossy_forms_keep_true_colors(tmp_path, name):
    LOSSY[name](tmp_path / name)
    for downsample in (1, 2):
        assert cv2.absdiff(whole(tmp_path / name, downsample), whole(RGB, downsample)).mean() < 3


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_is_applied(tmp_path, suffix, orientation):
    image, path = Image.fromarray(RGB[:40, :70]), tmp_path / f"a.{suffix}"
    image.getexif()[274] = orientation
    image.save(path, exif=image.getexif(), **({} if suffix == "tif" else {"quality": 99}))
    assert cv2.absdiff(whole(path), np.asarray(ImageOps.exif_transpose(image))).mean() < 3


def test_transparent_and_unscanned_areas_are_white(tmp_path):
    expected, rgba = RGB.copy(), OPAQUE.copy()
    expected[:128, 128:256], rgba[:128, 128:256] = 255, 0
    Image.fromarray(rgba).save(tmp_path / "a.png")
    tiff(rgba, extrasamples=["assocalpha"])(tmp_path / "alpha.tif")
    tiles = (
        None if (x, y) == (128, 0) else RGB[y : y + 128, x : x + 128]
        for y in (0, 128)
        for x in (0, 128, 256)
    )
    tiff(tiles, shape=RGB.shape, dtype="uint8", tile=(128, 128))(tmp_path / "sparse.tif")
    write_mirax(tmp_path / "a.mrxs", RGB, skip=[(1, 0)])
    for name in ("a.png", "alpha.tif", "sparse.tif", "a.mrxs"):
        assert np.array_equal(whole(tmp_path / name), expected), name
    assert whole(np.full((1, 1, 4), (200, 100, 200, 51), np.uint8)).tolist() == [[[244, 224, 244]]]


def test_a_slide_is_cropped_to_its_bounds_as_in_qupath(tmp_path):
    skip = [(0, 0), (0, 1), (1, 0), (2, 0)]
    with open_slide(write_mirax(tmp_path / "a.mrxs", RGB, skip=skip)) as slide:
        assert (slide.offset, slide.mpp, slide.format) == ((128, 128), 0.25, "mirax")
        assert np.array_equal(slide.read(slide.bounds()), RGB[128:, 128:])


def test_labels_and_macros_are_never_the_image(tmp_path):
    write_svs(tmp_path / "a.svs", RGB)
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as writer:
        red = np.full((512, 768, 3), (255, 0, 0), np.uint8)
        writer.write(red, metadata={"Name": "macro image", "PhysicalSizeX": 20})
        writer.write(RGB, metadata={"Name": "20x", "PhysicalSizeX": 0.5})
        writer.write(red[::4, ::4], metadata={"Name": "label"}, tile=(64, 64))
    for name, levels, mpp in (("a.svs", 2, 0.25), ("a.ome.tif", 1, 0.5)):
        with open_slide(tmp_path / name) as slide:
            assert (slide.width, len(slide.levels), slide.mpp) == (384, levels, mpp)
            assert all(slide.read(slide.bounds(d), d).min() > 0 for d in (2, 4, 8))


def test_brightfield_qptiff(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.qptiff") as writer:
        for kind, step, tile in (
            ("FullResolution", 1, (64, 64)),
            ("Thumbnail", 8, None),
            ("ReducedResolution", 2, (64, 64)),
            ("Overview", 1, None),
            ("Label", 3, None),
        ):
            tag = "PerkinElmer-QPI-ImageDescription"
            writer.write(
                RGB[::step, ::step],
                description=f"<{tag}><ImageType>{kind}</ImageType></{tag}>",
                software="PerkinElmer-QPI",
                resolution=(20000 / step, 20000 / step),
                resolutionunit="centimeter",
                tile=tile,
                metadata=None,
            )
    with open_slide(tmp_path / "a.qptiff") as slide:
        assert (slide.format, slide.mpp, len(slide.levels)) == ("qptiff", 0.5, 2)
        assert np.array_equal(slide.read(slide.bounds()), RGB)


def ome(**sizes):
    return tiff(ome=True, metadata=sizes)


@pytest.mark.parametrize(
    ("save", "mpp"),
    [
        (tiff(), None),
        *[(tiff(resolution=(dpi, dpi)), None) for dpi in (25.4, 72, 96, 350, 1200)],
        *[(pillow(format=kind, dpi=(300, 300)), None) for kind in ("PNG", "JPEG", "BMP")],
        (tiff(resolution=(40000, 40000), resolutionunit="none"), None),
        (tiff(resolution=(40000, 40000), resolutionunit="centimeter"), 0.25),
        (pillow(format="PNG", dpi=(50800, 50800)), 0.5),
        (tiff(imagej=True, resolution=(4, 4), metadata={"unit": "um"}), 0.25),
        (tiff(imagej=True, resolution=(2, 2), metadata={"unit": "micrometres"}), 0.5),
        (tiff(imagej=True, resolution=(1, 1), metadata={"unit": "pixel"}), None),
        (ome(PhysicalSizeX=0.3, PhysicalSizeY=0.3), 0.3),
        (ome(PhysicalSizeX=250, PhysicalSizeXUnit="nm"), 0.25),
        (ome(PhysicalSizeX=0.25, PhysicalSizeY=250, PhysicalSizeYUnit="nm"), 0.25),
        (ome(PhysicalSizeX=1, PhysicalSizeXUnit="mm"), None),
        (ome(PhysicalSizeX=1, PhysicalSizeXUnit="pixel"), None),
        (ome(PhysicalSizeX=352.7778), None),
        (lambda path: write_svs(path, RGB, mpp="0,2527"), 0.2527),
        (lambda path: write_svs(path, RGB, mpp=".5"), 0.5),
        (lambda path: write_svs(path, RGB, mpp="0"), None),
    ],
)
def test_only_a_microscopes_pixel_size_is_believed(tmp_path, save, mpp):
    save(tmp_path / "a.tif")
    with open_slide(tmp_path / "a.tif") as slide:
        assert slide.mpp == pytest.approx(mpp)


def test_oblong_pixels_are_refused_unless_overridden(tmp_path):
    ome(PhysicalSizeX=0.25, PhysicalSizeY=0.5)(tmp_path / "a.tif")
    with pytest.raises(HemalumError, match="not square"):
        open_slide(tmp_path / "a.tif")
    with open_slide(tmp_path / "a.tif", mpp=0.25) as slide:
        assert slide.mpp == 0.25


@pytest.mark.parametrize(
    ("name", "size", "mpp"),
    [
        ("CMU-1-Small-Region.svs", (2220, 2967), 0.499),
        ("luna-1065626.svs", (11952, 10249), 0.5026),
        ("CropBreastSlide.tiff", (2033, 1525), None),
        ("boxes.tiff", (300, 250), None),
        ("panimg-valid_tiff.tif", (205, 205), None),
        ("instanseg-HE_example.tif", (1380, 1484), 0.5),
        ("kidney-48-5.tif", (1493, 901), None),
        ("qupath-cells.ome.tif", (93, 131), 0.25),
        ("dicom_boxes", (16, 16), 0.499),
        ("dicom_camelyon_jpeg", (1152, 700), 28.97),
    ],
)
def test_real_files_match_another_reader(data, name, size, mpp):
    with open_slide(data / "formats/slides" / name) as slide:
        assert (slide.width, slide.height) == size
        assert slide.mpp == (mpp and pytest.approx(mpp, rel=1e-3))
        box = slide.bounds(3)._replace(x=size[0] // 3, y=size[1] // 3, width=min(500, size[0] // 2))
        if openslide.OpenSlide.detect_format(slide.path):
            other = np.asarray(openslide.OpenSlide(slide.path).read_region(box[:2], 0, box[2:]))
        else:
            other = np.asarray(Image.open(slide.path))[box.slices]
        assert cv2.absdiff(slide.read(box), other[..., :3].copy()).max() <= 1


@pytest.mark.parametrize(
    ("name", "cause"), [("qupath-cells-gray16.tif", "color"), ("dicom_pathml", "DICOM")]
)
def test_real_files_that_are_refused(data, name, cause):
    with pytest.raises(HemalumError, match=cause):
        open_slide(data / "formats/slides" / name)


@pytest.mark.parametrize("compression", ["zlib", "jpeg"])
def test_a_sparse_tiff_is_cropped_to_its_tiles_as_openslide_crops_it(tmp_path, compression):
    rgb, path = picture(500, 500), tmp_path / "a.tif"
    with tifffile.TiffWriter(path) as writer:
        writer.write(rgb, tile=(128, 128), compression=compression, metadata=None)
        half = cv2.resize(rgb, (250, 250), interpolation=cv2.INTER_AREA)
        writer.write(half, tile=(128, 128), subfiletype=1, metadata=None)
    with tifffile.TiffFile(path, mode="r+") as file:
        counts = file.pages[0].tags["TileByteCounts"]
        counts.overwrite([n * (i >= 8 and i % 4 > 0) for i, n in enumerate(counts.value)])
    with open_slide(path) as slide:
        assert (*slide.offset, slide.width, slide.height) == (128, 256, 372, 244)
        for view, step in ((slide, 1), (slide, 2), (slide.full_resolution_only(), 4)):
            expected = cv2.resize(rgb[256:, 128:], None, None, 1 / step, 1 / step, cv2.INTER_AREA)
            assert cv2.absdiff(view.read(view.bounds(step), step), expected).mean() < 2


@pytest.mark.parametrize(
    ("stored", "tag", "marked"),
    [
        (stored, tag, marked)
        for stored in ("rgb", "ycbcr", "subsampled")
        for tag in ("rgb", "ycbcr")
        for marked in ("rgb", "ycbcr", None)
        if stored in (tag, marked, "subsampled")
    ],
)
def test_jpeg_tiles_keep_true_colors_if_anything_tells_them(tmp_path, stored, tag, marked):
    rgb, file = RGB[:256, :256], io.BytesIO()
    half = 2 * (stored == "subsampled")
    Image.fromarray(rgb).save(file, "JPEG", quality=95, keep_rgb=stored == "rgb", subsampling=half)
    body = file.getvalue()[file.getvalue().index(b"\xff\xdb") :]
    body = body.replace(b"R\x11\0G\x11\0B\x11\0", b"\1\x11\0\2\x11\0\3\x11\0")
    body = body.replace(b"\3R\0G\0B\0", b"\3\1\0\2\0\3\0")
    marker = {
        "rgb": b"\xff\xee\0\x0eAdobe\0d\0\0\0\0\0",
        "ycbcr": b"\xff\xe0\0\x10JFIF\0\1\1\0\0\1\0\1\0\0",
    }.get(marked, b"")
    stream = iter([b"\xff\xd8" + marker + body])
    options = {"shape": rgb.shape, "dtype": "uint8", "tile": (256, 256), "compression": "jpeg"}
    tifffile.imwrite(path := tmp_path / "a.tif", stream, **options)
    with tifffile.TiffFile(path, mode="r+") as written:
        written.pages[0].tags["PhotometricInterpretation"].overwrite(2 if tag == "rgb" else 6)
    assert cv2.absdiff(whole(path), rgb).mean() < 3
