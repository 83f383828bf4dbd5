"""The study's box plots, and its lines of time."""

import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

from experiments.separation.tables import GROUP, image_rates


def error_boxes(images: pd.DataFrame) -> Figure:
    """Each pipeline's errors over the images."""
    groups = images.groupby(GROUP)
    figure = Figure(figsize=(4.5 * len(groups), 4), layout="constrained")
    panels = figure.subplots(1, len(groups), squeeze=False)[0]
    for axes, ((stain, nuclei), rows) in zip(panels, groups, strict=True):
        wide = image_rates(rows)
        axes.boxplot(wide.to_numpy(), tick_labels=list(wide.columns))
        axes.set_yscale("symlog", linthresh=100, linscale=2)
        axes.set(title=f"{stain}, {nuclei} nuclei ({len(wide)} images)", xlabel="pipeline")
        axes.set(ylabel="errors, % of marked nuclei (logarithmic above 100)", ylim=(0, None))
        ticks = [t for t in (0, 25, 50, 75, 100, 200, 500, 1000) if t <= axes.get_ylim()[1]]
        axes.set_yticks(ticks, [str(tick) for tick in ticks])
    return figure


def time_lines(timings: pd.DataFrame) -> Figure:
    """Time against pixels and against nuclei, each with its least-squares line."""
    figure = Figure(figsize=(9, 4), layout="constrained")
    for axes, (varied, rows) in zip(figure.subplots(1, 2), timings.groupby("varied"), strict=True):
        for step, points in rows.groupby("step"):
            amount, seconds = points["amount"], points["seconds"]
            line = stats.linregress(amount, seconds)
            axes.scatter(amount, seconds, label=f"{step}, R² = {line.rvalue**2:.3f}")
            axes.plot(amount, line.intercept + line.slope * amount)
        axes.set(xlabel=varied, ylabel="CPU seconds", xlim=(0, None), ylim=(0, None))
        axes.legend()
    return figure
