"""The study's figures."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments.color.batches import CLASSES
from experiments.color.study import LEVELS, PUBLISHED, RANKINGS

TITLES = {
    "nuclei_dice": "Dice of nuclei (real truth)",
    "model_labelled_accuracy": "Pixel accuracy (eosin and lumen model-labelled)",
}


def draw_variants(pairs: pd.DataFrame, path: Path) -> None:
    figure = Figure((11, 4), layout="constrained")
    variants = [(ranking, level) for ranking in RANKINGS for level in LEVELS]
    groups = pairs.groupby(["normalization", "level"])
    for axes, (measure, title) in zip(figure.subplots(1, 2), TITLES.items(), strict=True):
        values = [groups.get_group(variant)[measure] for variant in variants]
        names = [f"{ranking}\n{level}".replace("-", "\n") for ranking, level in variants]
        axes.boxplot(values, tick_labels=names, showmeans=True)
        axes.set(title=title, ylim=(0, 1))
    published = np.ravel(list(PUBLISHED.values()))
    axes.plot(np.arange(len(published)) + 1, published, "kx", label="published, on other images")
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=120)


def draw_references(choices: pd.DataFrame, path: Path) -> None:
    figure = Figure((11, 4), layout="constrained")
    for axes, (measure, title) in zip(figure.subplots(1, 2), TITLES.items(), strict=True):
        for choice, rows in choices.groupby("choice"):
            axes.plot(rows.groupby("references")[measure].mean(), "o-", label=choice)
        axes.set(title=title, xlabel="references", xticks=choices.references.unique())
    axes.legend()
    figure.savefig(path, dpi=120)


def draw_confusion(confusion: pd.DataFrame, path: Path) -> None:
    figure = Figure((13, 3.6), layout="constrained")
    figure.suptitle("L2: the share of each true class (rows); only nuclei are real truth")
    final = confusion[confusion.level == "L2"]
    for axes, ranking in zip(figure.subplots(1, len(RANKINGS), sharey=True), RANKINGS, strict=True):
        shares = final.loc[final.normalization == ranking, list(CLASSES)].to_numpy()
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for (row, column), share in np.ndenumerate(shares):
            color = "white" if share > 0.5 else "black"
            axes.text(column, row, f"{share:.0%}", ha="center", va="center", color=color)
        axes.set_xticks(range(len(CLASSES)), CLASSES)
        axes.set_yticks(range(len(CLASSES)), CLASSES)
        axes.set_title(ranking)
    figure.savefig(path, dpi=120)
