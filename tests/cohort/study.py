"""A cohort run in this process, of a job that costs nothing and depends on all that it is given."""

from pathlib import Path
from unittest import mock

import numpy as np

from hemalum.cohort import runner
from hemalum.cohort.inputs import gather_inputs
from hemalum.cohort.process import process
from hemalum.io.label_folder import LabelFolder
from hemalum.io.summary import read_results, write_summary
from hemalum.pipeline.job import Outcome, Run
from tests.commands import save, summary


class Tint:
    command, beside, columns = "tint", (".txt",), ("tint", "outline")

    def settings(self):
        return {}

    def run(self, slide, task):
        tint = int(slide.read(slide.bounds())[0, 0, 0])
        files = [
            LabelFolder(spec).file_for(slide.path, slide.scene) if spec.is_dir() else spec
            for spec in map(Path, task.within)
        ]
        (task.folder.parent / f"{task.name}.txt").write_text(str(tint))
        figures = {"tint": tint, "outline": "".join(file.read_text() for file in files)}
        return Outcome(figures, pieces=[{"piece": n, "tint": tint} for n in (1, 2)])


def paint(path, tint):
    return save(path, np.full((4, 4, 3), (tint, 200, 250), np.uint8))


def _here(job, items, *_):
    for item in items:
        yield item, process(job, item, Run(1))


def run(out, *inputs, within=(), mpp=None):
    """The summary's rows by name."""
    items = gather_inputs(inputs, within=list(map(str, within)), mpp=mpp)
    with (
        mock.patch.object(runner, "run_locally", _here),
        runner.run_cohort(Tint(), items, out, mock.Mock()) as cohort,
    ):
        write_summary(cohort.ledger, read_results(cohort.ledger))
    return summary(out)
