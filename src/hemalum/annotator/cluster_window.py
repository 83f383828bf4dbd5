"""`colorassign_manual`, and the Matplotlib window in which a person gives clusters to classes."""

import math
from typing import Any

import numpy as np

from hemalum.color.clusters import (
    CLASSES,
    Assignment,
    checked_assignment,
    cluster_colors,
    eight_bit,
)
from hemalum.core.arrays import RGB, Array
from hemalum.core.errors import HemalumError

CHOICES = ("none", *CLASSES)  # also their keys, 0 to 4
HIGHLIGHT = (0, 255, 0)  # no stain is green
SHOWN_SIDE = 1200


def colorassign_manual(
    rgb: RGB, assignment: Assignment | None = None, *, nclust: int = 10, seed: int = 0
) -> tuple[Array, list[int], list[int], list[int], list[int]]:
    """Cluster an image's colors, and give each cluster to a class (Zarella et al. 2015).

    Parameters
    ----------
    rgb
        An M x N x 3 image: 8-bit, or floats from 0 to 1.
    assignment
        The cluster numbers of each class: four lists, or `{"lumen": [1], "nuclei": [9, 10], ...}`.
        Clusters of red cells or ink go in none. Without it, a window asks for each cluster.
    nclust
        The number of clusters. They are numbered from 1, the brightest, the same on every run.
    seed
        Of the k-means.

    Returns
    -------
    The M x N index image, then the cluster numbers of lumen, nuclei, stroma and cytoplasm.
    """
    idx = cluster_colors(rgb, nclust=nclust, seed=seed)
    if assignment is None:
        assignment = _ask(eight_bit(rgb), idx)
    lumen, nuclei, stroma, cytoplasm = checked_assignment(assignment, int(idx.max()))
    return idx, lumen, nuclei, stroma, cytoplasm


class ClusterWindow:
    """Shows one cluster at a time on the image, and takes its class from a button or a key."""

    def __init__(self, rgb: RGB, idx: Array) -> None:
        from matplotlib import pyplot
        from matplotlib.widgets import Button

        step = math.ceil(max(idx.shape) / SHOWN_SIDE)
        self._rgb, self._idx = rgb[::step, ::step], idx[::step, ::step]
        self._shares = np.bincount(idx.ravel())[1:] / idx.size
        self.choices: list[str] = []
        self.figure, axes = pyplot.subplots(1, 2, sharex=True, sharey=True, figsize=(12, 7))
        self.figure.subplots_adjust(0.01, 0.13, 0.99, 0.9, wspace=0.02)
        _, self._marked = (side.imshow(self._rgb) for side in axes)
        for side in axes:
            side.set_axis_off()
        self.buttons = {}
        for place, name in enumerate([*CHOICES, "back"]):
            label = "back (backspace)" if name == "back" else f"{name} ({place})"
            button = Button(self.figure.add_axes((0.03 + 0.16 * place, 0.03, 0.14, 0.07)), label)
            button.on_clicked(lambda _, name=name: self._choose(name))  # type: ignore[misc]
            self.buttons[name] = button
        self.figure.canvas.mpl_connect("key_press_event", self._on_key)
        self._draw()

    @property
    def finished(self) -> bool:
        return len(self.choices) == len(self._shares)

    def _on_key(self, event: Any) -> None:
        keys = {str(number): name for number, name in enumerate(CHOICES)} | {"backspace": "back"}
        if event.key in keys:
            self._choose(keys[event.key])

    def _choose(self, name: str) -> None:
        from matplotlib import pyplot

        if not self.finished:
            self.choices = self.choices[:-1] if name == "back" else [*self.choices, name]
        if self.finished:
            pyplot.close(self.figure)
        else:
            self._draw()

    def _draw(self) -> None:
        number = len(self.choices) + 1
        chosen = (self._idx == number)[..., None]
        self._marked.set_data(np.where(chosen, np.array(HIGHLIGHT, np.uint8), self._rgb))
        self.figure.suptitle(
            f"Cluster {number} of {len(self._shares)} is green "
            f"({self._shares[number - 1]:.0%} of the image). What is it?"
        )
        self.figure.canvas.draw_idle()


def _ask(rgb: RGB, idx: Array) -> Assignment:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise HemalumError(
            "the window needs Matplotlib (pip install matplotlib); "
            "without a window, pass the assignment as an argument"
        ) from error

    window = ClusterWindow(rgb, idx)
    pyplot.show(block=True)
    pyplot.close(window.figure)
    if not window.finished:
        raise HemalumError(
            "the window was closed before every cluster had a class, or there is no display; "
            "without a window, pass the assignment as an argument"
        )
    return [[n for n, choice in enumerate(window.choices, 1) if choice == c] for c in CLASSES]
