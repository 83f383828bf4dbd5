"""One input from its file to its published results: the unit of work here and on a cluster."""

import math
import shutil
from dataclasses import dataclass
from pathlib import Path

import cv2

from hemalum import __version__
from hemalum.cohort.inputs import Input
from hemalum.core.errors import HemalumError, UsageError
from hemalum.io.files import DISK_ERRORS, explained
from hemalum.io.folder_tables import renamed
from hemalum.io.results import Record, printable, publish, staging, stamps
from hemalum.pipeline.job import Job, Outcome, Picture, Row, Run, Task
from hemalum.pipeline.scale_bar import with_scale_bar
from hemalum.slides.reader import Slide, open_slide


@dataclass(frozen=True)
class WorkItem:
    """An input, where its results go, and the settings that they answer."""

    input: Input
    folder: Path
    settings: Row
    request: str
    fingerprint: str | None
    areas: list[Path]  # the files that `--within` comes to


@dataclass(frozen=True)
class Failure:
    message: str
    wrong_call: bool = False
    ends_run: bool = False  # every other input would meet it too


TOO_LARGE = Failure("too large for one core")


def process(job: Job, work: WorkItem, run: Run, max_pixels: float = math.inf) -> Failure | None:
    """Run a job on one input. Whatever goes wrong comes back as one line."""
    try:
        with open_slide(work.input.path, mpp=work.input.mpp, scene=work.input.scene) as slide:
            if slide.width * slide.height > max_pixels:
                return TOO_LARGE
            _process(job, work, slide, run)
    except HemalumError as error:
        return Failure(_line(error), wrong_call=isinstance(error, UsageError))
    except MemoryError:
        return Failure("ran out of memory; try fewer --workers")
    except OSError as error:
        output = work.folder.parent
        # Libraries report a short write without its error number.
        if error.errno in DISK_ERRORS or shutil.disk_usage(output).free < 2**20:
            return Failure(f"cannot write to {output}: {error.strerror or error}", ends_run=True)
        return Failure(_line(explained(error)))
    except Exception as error:
        return Failure(f"unexpected {type(error).__name__}: {_line(error)}")
    return None


def _process(job: Job, work: WorkItem, slide: Slide, run: Run) -> None:
    item, name = work.input, work.folder.name
    with staging(work.folder) as staged:
        read = [*slide.files, *work.settings.get("reads", ()), *work.areas]
        # Stamped first, so that a file still being copied is redone next time.
        sources = stamps(read)
        outcome = job.run(slide, Task(name, staged, item.within, run))
        mpp, estimated = outcome.estimated_mpp or slide.mpp, bool(outcome.estimated_mpp)
        pictures = [with_scale_bar(each, mpp, estimated=estimated) for each in outcome.pictures]
        record = {
            "version": __version__,
            "command": job.command,
            "name": name,
            "path": printable(item.path),
            "scene": item.scene,
            "fingerprint": work.fingerprint,
            **_findings(slide, outcome),
            "settings": work.settings,
            "model": work.settings.get("model"),
            "pictures": [_save(p, staged, n) for n, p in enumerate(pictures)],
            "request": work.request,
            "sources": sources,
        }
        if outcome.pictures:
            _save_thumbnail(outcome.pictures[0], staged)
        publish(staged, work.folder, record, {Path(path).resolve() for path in read})


def _findings(slide: Slide, outcome: Outcome) -> Record:
    return {
        "width": slide.width,
        "height": slide.height,
        "offset": list(slide.offset),
        "mpp": outcome.estimated_mpp or slide.mpp,
        "mpp_source": "estimated" if outcome.estimated_mpp else slide.mpp_source,
        "figures": outcome.figures,
        "checks": outcome.checks,
        **outcome.details,
        "pieces": [_joined(row) for row in outcome.pieces],
        "annotations": outcome.annotations,
        "zones": outcome.zones,
    }


def _joined(piece: Row) -> Row:
    """A piece's row, with the columns of an array's map after its name."""
    own = {key: value for key, value in piece.items() if key != "map"}
    return {"piece": own["piece"]} | renamed(piece.get("map", {}), [*own, "name"], "map_") | own


def _save(picture: Picture, folder: Path, number: int) -> Row:
    name = f"pictures/{number + 1}.jpg"
    _write_jpeg(folder / name, picture.rgb)
    return {"file": name, "caption": picture.caption, "legend": picture.legend}


def _save_thumbnail(picture: Picture, folder: Path) -> None:
    height, width = picture.rgb.shape[:2]
    size = [max(1, round(side * 96 / max(height, width))) for side in (width, height)]
    small = cv2.resize(picture.rgb, size, interpolation=cv2.INTER_AREA)
    _write_jpeg(folder / "pictures" / "thumbnail.jpg", small)


def _write_jpeg(path: Path, rgb: cv2.typing.MatLike) -> None:
    # Full color resolution keeps one-pixel outlines their color.
    sampling = (cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444)
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(cv2.imencode(".jpg", bgr, (cv2.IMWRITE_JPEG_QUALITY, 85, *sampling))[1].data)


def _line(error: Exception | str) -> str:
    return printable(" ".join(str(error).splitlines()))
