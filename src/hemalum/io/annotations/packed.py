"""Annotations in a ZIP or gzip file, as QuPath and ImageJ's ROI Manager save them."""

import gzip
import zipfile
from pathlib import Path, PurePosixPath

_MEMBERS = (".roi", ".geojson", ".json")


def unpack(path: Path, max_bytes: int) -> list[tuple[PurePosixPath, bytes]]:
    """The name and content of each annotation file in an archive."""
    too_large = ValueError(f"it unpacks past the limit of {max_bytes >> 20} MB")
    if path.suffix.lower() == ".gz":
        with gzip.open(path) as file:
            if len(data := file.read(max_bytes + 1)) > max_bytes:
                raise too_large
        return [(PurePosixPath(path.stem), data)]
    with zipfile.ZipFile(path) as archive:
        names = [(entry, PurePosixPath(entry.filename)) for entry in archive.infolist()]
        # Hidden names are the twins that macOS adds to an archive.
        entries = [(e, n) for e, n in names if n.suffix.lower() in _MEMBERS and n.name[0] != "."]
        if not entries:
            raise ValueError("the archive holds no .roi or GeoJSON file; unpack any other first")
        if sum(name.suffix.lower() != ".roi" for _, name in entries) > 1:
            raise ValueError("it holds several GeoJSON files; unpack it, and give the folder")
        if sum(entry.file_size for entry, _ in entries) > max_bytes:
            raise too_large
        if {e.compress_type for e, _ in entries} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
            raise ValueError("unknown compression")
        return [(name, archive.open(entry).read(entry.file_size)) for entry, name in entries]
