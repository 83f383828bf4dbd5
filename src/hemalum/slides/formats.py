"""The files that hold slides, and what to do about those that cannot be read."""

PHOTOS = (".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".webp", ".jp2")
TIFFS = (".tif", ".tiff", ".btf", ".tf2", ".tf8")
_SCANS = (
    *(".svs", ".qptiff", ".ndpi", ".mrxs", ".scn", ".bif", ".vms", ".vmu", ".svslide", ".czi"),
    *(".dcm", ".dicom"),
)

_BIO_FORMATS = "convert it with Bio-Formats (bfconvert IN OUT.ome.tif), or export it from QuPath"
_VIEWER = "export it as SVS or OME-TIFF from the scanner's software"
_EDITOR = "export it as PNG from an image editor"
# Each is listed as an input, so that it fails in plain sight.
_UNREADABLE = {
    ".vsi": ("Olympus VSI", _BIO_FORMATS),
    ".oir": ("Olympus OIR", _BIO_FORMATS),
    ".lif": ("Leica LIF", _BIO_FORMATS),
    ".nd2": ("Nikon ND2", _BIO_FORMATS),
    ".zvi": ("Zeiss ZVI", _BIO_FORMATS),
    ".ims": ("Imaris IMS", _BIO_FORMATS),
    ".isyntax": ("Philips iSyntax", "convert it with isyntax2raw, or export it as TIFF"),
    ".i2syntax": ("Philips i2Syntax", _VIEWER),
    ".avs": ("Argos AVS", _VIEWER),  # those that OpenSlide knows are read
    ".kfb": ("KFBIO KFB", _VIEWER),
    ".sdpc": ("Sqray SDPC", _VIEWER),
    ".mds": ("Motic MDS", _VIEWER),
    ".mdsx": ("Motic MDSX", _VIEWER),
    ".tmap": ("UNIC TMAP", _VIEWER),
    ".tron": ("Intemedic TRON", _VIEWER),
    ".zyp": ("Winmedic ZYP", _VIEWER),
    ".vmic": ("PreciPoint VMIC", _VIEWER),
    ".ozx": ("zipped OME-Zarr", "unpack it"),
    ".heic": ("HEIC", _EDITOR),
    ".avif": ("AVIF", _EDITOR),
    ".jxl": ("JPEG XL", _EDITOR),
}
SUFFIXES = frozenset([*PHOTOS, *TIFFS, *_SCANS, *_UNREADABLE])


def refusal(suffix: str) -> str | None:
    """Why files that end so cannot be read, and the way round it."""
    known = _UNREADABLE.get(suffix)
    return known and f"this {known[0]} file ({suffix}) cannot be read; {known[1]}"
