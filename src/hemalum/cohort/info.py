"""`info`: what a file says of itself."""

from hemalum.cohort.inputs import Input
from hemalum.core.errors import HemalumError
from hemalum.io.results import printable
from hemalum.pipeline.job import Row
from hemalum.slides.reader import open_slide


def describe(item: Input) -> Row:
    """An input's size, levels and pixel size, or why it does not open."""
    row: Row = {"name": printable(item.path.stem), "path": printable(item.path)}
    row |= {"scene": item.scene} if item.scene else {}
    try:
        if item.problem:
            raise HemalumError(item.problem)
        with open_slide(item.path, mpp=item.mpp, scene=item.scene) as slide:
            return row | {
                "status": "ok",
                "format": slide.format,
                "width": slide.width,
                "height": slide.height,
                "levels": [level._asdict() for level in slide.levels],
                "mpp": slide.mpp,
                "mpp_source": slide.mpp_source,
                "offset": list(slide.offset),
            }
    except HemalumError as error:
        return row | {"status": "failed", "message": printable(str(error))}
