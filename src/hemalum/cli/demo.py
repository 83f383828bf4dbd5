"""`hemalum demo`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Option

from hemalum.cli import analyze, options
from hemalum.cli.terminal import say
from hemalum.core.errors import UsageError


def demo(
    output: options.Output = Path("hemalum-demo"),
    study: Annotated[
        bool, Option("--study", help="Only draw the tutorial's study: slides, a list and a table.")
    ] = False,
    workers: options.Workers = None,
) -> None:
    """Try the commands on built-in samples."""
    if study:
        return _study(output)
    from hemalum.pipeline.demo import write_samples
    from hemalum.report.demo import write_demo_report

    if (output / "report.html").exists() and not (output / "samples" / "drawn-he.png").exists():
        raise UsageError(f"{output} already holds a report.html; choose another -o folder")
    say("The first run compiles the fast kernels, which takes a little while.")
    runs: dict[str, tuple[Callable[..., None], dict[str, str]]] = {
        "score": (analyze.score, {}),
        "her2": (analyze.score, {"marker": "her2"}),
        "segment": (analyze.segment, {}),
        "nuclei": (analyze.nuclei, {}),
    }
    truths = {}
    for name, sample in zip(runs, write_samples(output / "samples"), strict=True):
        command, own = runs[name]
        say("")
        words = [command.__name__, *(f"--{key} {value}" for key, value in own.items())]
        say(f"hemalum {' '.join(words)} {sample.path}")
        say(sample.truth)
        command([str(sample.path)], output / name, mpp=sample.mpp, workers=workers, **own)
        truths[name] = sample.truth
    write_demo_report(output, truths)
    say("")
    say(f"All four: {output / 'report.html'}")


def _study(output: Path) -> None:
    from hemalum.pipeline.demo_study import TABLES, write_study

    slides, reference = (output / name for name in TABLES)
    if taken := [path for path in (slides, reference, output / "slides") if path.exists()]:
        raise UsageError(f"{taken[0]} already exists; choose another -o folder")
    write_study(output)
    say(f"Drew the slides of {slides}, and wrote their percentages to {reference}.")
