import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.backend_bases import KeyEvent, MouseEvent

import hemalum
from hemalum.annotator.cluster_window import HIGHLIGHT
from tests.color.plain import four_classes

RGB = four_classes(0)[0]


def answer(monkeypatch, actions):
    """Press keys, or click the nth button, in the window; collect what it marked each time."""
    marked = []

    def show(block):
        figure = pyplot.gcf()
        canvas = figure.canvas
        for action in actions:
            marked.append((figure.axes[1].images[0].get_array() == HIGHLIGHT).all(axis=2))
            if isinstance(action, str):
                canvas.callbacks.process("key_press_event", KeyEvent("", canvas, action))
                continue
            at = figure.axes[2 + action].transAxes.transform((0.5, 0.5))
            for name in ("button_press_event", "button_release_event"):
                canvas.callbacks.process(name, MouseEvent(name, canvas, *at, 1))

    pyplot.switch_backend("agg")
    monkeypatch.setattr(pyplot, "show", show)
    return marked


def test_the_window_shows_each_cluster_and_takes_keys_and_clicks(monkeypatch):
    marked = answer(monkeypatch, ["1", "4", "backspace", 3, 0, "2"])
    idx, *lists = hemalum.colorassign_manual(RGB, nclust=4)
    assert lists == [[1], [4], [2], []]
    assert np.array_equal(marked, [idx == number for number in (1, 2, 3, 2, 3, 4)])
    assert not pyplot.get_fignums()


def test_closing_the_window_early_is_an_error(monkeypatch):
    answer(monkeypatch, ["1"])
    with pytest.raises(hemalum.HemalumError, match="closed before every cluster"):
        hemalum.colorassign_manual(RGB, nclust=4)
