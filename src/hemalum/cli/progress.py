"""The progress bar of a cohort: slides, area and time left."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from hemalum.cli.terminal import complain, say


class Bar:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._task = progress.add_task("starting", total=None)
        self._running: dict[str, tuple[float, float]] = {}  # share and area
        self._inputs = self._reused = self._ended = 0
        self._area = 0.0

    def started(self, inputs: int, reused: int, dropped: Sequence[str]) -> None:
        self._inputs, self._reused = inputs, reused
        if reused:
            say(f"{reused} of {inputs} are already done and unchanged.")
        if dropped:
            names = ", ".join(dropped[:5]) + (f" and {len(dropped) - 5} more" * (len(dropped) > 5))
            say(f"No longer named, so left out of the tables: {names}. Their files stay.")
        self._progress.update(self._task, total=inputs - reused)
        self._show()

    def advanced(self, name: str, share: float, area: float) -> None:
        self._running[name] = share, area
        self._show()

    def ended(self, name: str, failure: str | None, area: float) -> None:
        self._running.pop(name, None)
        self._ended += 1
        self._area += area
        if failure:
            complain(f"{name}: {failure}")
        self._show()

    def _show(self) -> None:
        shares = sum(share for share, _ in self._running.values())
        area = self._area + sum(area for _, area in self._running.values())
        text = f"{self._reused + self._ended} of {self._inputs} slides, {area:,.1f} mm²"
        self._progress.update(self._task, completed=self._ended + shares, description=text)


@contextmanager
def progress_bar() -> Iterator[Bar]:
    """A bar on a terminal, and nothing in a log file."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description}"), BarColumn(), TimeRemainingColumn()
    with Progress(
        *columns,
        console=console,
        transient=True,
        refresh_per_second=4,
        speed_estimate_period=3600,  # slides differ too much in size for a short memory
        redirect_stdout=Console().is_terminal,
        disable=not console.is_terminal,
    ) as progress:
        yield Bar(progress)
