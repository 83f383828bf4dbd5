"""Rendering self-contained pages. Everything from users goes through Jinja's escaping."""

import base64
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from hemalum import __version__
from hemalum.io.files import write_bytes
from hemalum.io.results import CHECK
from hemalum.report import figures


def write_page(path: Path, template: str, **context: Any) -> None:
    """Render one of `templates/`, which extend `base.html`."""
    page = _environment().get_template(template).render(**context)
    write_bytes(path, page.encode(errors="replace"))


def embedded(path: Path) -> str:
    """A JPEG file as a `data:` address, or nothing if it is gone."""
    return jpeg_address(path.read_bytes()) if path.is_file() else ""


def jpeg_address(jpeg: bytes) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()


def _printable(text: str) -> str:
    """Text that XML can hold, which a control code in a file name is not."""
    return "".join(filter(str.isprintable, text))


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hemalum.report"),
        autoescape=True,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(label=figures.label, shown=figures.shown, printable=_printable)
    environment.globals.update(
        version=__version__,
        CHECK=CHECK,
        embedded=embedded,
        headline=figures.headline,
        is_array=figures.is_array,
        facts=figures.facts,
        written=figures.written,
        columns_of=figures.columns_of,
    )
    return environment
