"""Stained slides to numbers on an ordinary CPU. For research, not diagnosis."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Each public name and its module. They load on first use, so that the command starts at once.
_EXPORTS = {
    "HemalumError": "errors",
    "UsageError": "errors",
    "segment": "jobs.segment",
    "Components": "jobs.segment",
    "find_nuclei": "jobs.nuclei",
    "NucleiResult": "jobs.nuclei",
    "score": "jobs.score",
    "ScoreResult": "jobs.score",
    "Normalizer": "jobs.normalizer",
    "SlideColors": "jobs.normalizer",
    "colorassign_manual": "cluster_window",
    "train_classifier": "color.assignment",
    "color_classify": "color.assignment",
    "color_normalize": "color.assignment",
    "load_classifier": "formats.matlab",
    "save_classifier": "formats.matlab",
    "find_regions": "jobs.regions",
    "Regions": "jobs.regions",
    "train": "jobs.train",
    "Training": "jobs.train",
    "evaluate": "jobs.evaluate",
    "Evaluation": "jobs.evaluate",
    "read_annotations": "formats.annotations",
    "Box": "arrays",
    "open_slide": "slides.reader",
    "load_model": "formats.models",
    "save_model": "formats.models",
}
__all__ = ["__version__"]
__all__ += _EXPORTS

if TYPE_CHECKING:
    from hemalum.arrays import Box as Box
    from hemalum.cluster_window import colorassign_manual as colorassign_manual
    from hemalum.color.assignment import color_classify as color_classify
    from hemalum.color.assignment import color_normalize as color_normalize
    from hemalum.color.assignment import train_classifier as train_classifier
    from hemalum.errors import HemalumError as HemalumError
    from hemalum.errors import UsageError as UsageError
    from hemalum.formats.annotations import read_annotations as read_annotations
    from hemalum.formats.matlab import load_classifier as load_classifier
    from hemalum.formats.matlab import save_classifier as save_classifier
    from hemalum.formats.models import load_model as load_model
    from hemalum.formats.models import save_model as save_model
    from hemalum.jobs.evaluate import Evaluation as Evaluation
    from hemalum.jobs.evaluate import evaluate as evaluate
    from hemalum.jobs.normalizer import Normalizer as Normalizer
    from hemalum.jobs.normalizer import SlideColors as SlideColors
    from hemalum.jobs.nuclei import NucleiResult as NucleiResult
    from hemalum.jobs.nuclei import find_nuclei as find_nuclei
    from hemalum.jobs.regions import Regions as Regions
    from hemalum.jobs.regions import find_regions as find_regions
    from hemalum.jobs.score import ScoreResult as ScoreResult
    from hemalum.jobs.score import score as score
    from hemalum.jobs.segment import Components as Components
    from hemalum.jobs.segment import segment as segment
    from hemalum.jobs.train import Training as Training
    from hemalum.jobs.train import train as train
    from hemalum.slides.reader import open_slide as open_slide


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'hemalum' has no attribute {name!r}")
    return getattr(importlib.import_module(f"hemalum.{_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
