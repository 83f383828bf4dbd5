"""What else lies on the glass or is printed on the picture, and how much of a pixel it covers."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from hemalum.core.arrays import Array
from training.network.crops import spread
from training.survey.chance import across_arc, clouds, hue

# Marker pens and margin dyes, as red, green and blue density.
PENS = (
    np.array([[1, 0.7, 0.1], [1, 0.85, 0.2], [1, 0.45, 0.05]]),  # blue
    np.array([[1, 0.25, 0.45], [1, 0.2, 0.9], [1, 0.3, 0.25]]),  # green
    np.array([[1, 1, 1], [0.9, 0.95, 1], [1, 1, 0.8]]),  # black
    np.array([[0.05, 1, 0.85], [0.15, 1, 1], [0.05, 1, 0.65]]),  # red
    np.array([[0.02, 0.4, 1], [0.5, 1, 0.1], [0, 0.1, 1], [0.3, 0.7, 1], [0, 1, 0.3]]),  # others
)
DYES = np.array([[1, 0.25, 0.45], [1, 0.2, 0.8], [1, 0.35, 0.35], [1, 0.6, 0.6]])
DIRT = np.array([[1, 1, 1], [1, 1, 0.85], [0.8, 0.9, 1], [1, 1, 1]])
_FINE = 3  # printed things are drawn this much larger, and then averaged


def pen(rng: Generator, side: int, mpp: float, least: float) -> tuple[Array, Array]:
    """A stroke's cover and density: straight or curved, even or streaky, sharp or out of focus."""
    width = float(np.clip(spread(rng, 25, 900) / mpp, 6, 0.7 * side))
    across = across_arc(rng, side, width)
    if rng.random() < 0.6:
        across += clouds(rng, side, spread(rng, 6, 40)) * min(width * 0.08, rng.uniform(0, 4))
    cover = np.clip((width / 2 - abs(across)) / spread(rng, 0.7, 2 + width / 10) + 0.5, 0, 1)
    amount = cover * spread(rng, least, 2)
    if rng.random() < 0.6:
        streaks = np.sin(across / spread(rng, 0.8, 6) + clouds(rng, side, 30))
        blots = clouds(rng, side, spread(rng, 3, 30))
        amount *= np.exp(streaks * rng.uniform(0, 0.25) + blots * rng.uniform(0, 0.3))
    color = hue(rng, PENS[rng.choice(len(PENS), p=[0.28, 0.2, 0.2, 0.2, 0.12])])
    return cover, amount[..., None] * color.astype(np.float32)


def dye(rng: Generator, side: int, section: Array) -> tuple[Array, Array]:
    """Flecks of green margin dye along the tissue's edge."""
    edge = cv2.blur(section, (7, 7))
    flecks = clouds(rng, side, spread(rng, 1.5, 6)) + clouds(rng, side, 30) + 10 * edge * (1 - edge)
    cover = np.clip(2 * (flecks - rng.uniform(2.8, 3.8)), 0, 1)
    return cover, cover[..., None] * (hue(rng, DYES) * spread(rng, 0.35, 1.2)).astype(np.float32)


def dirt(rng: Generator, side: int, least: float) -> tuple[Array, Array]:
    """Specks from `least` pixels across, a fiber, a bubble's rim, or the edge of the coverslip."""
    drawn, kind = np.zeros((side, side), np.uint8), rng.random()
    if kind < 0.5:
        for _ in range(rng.integers(1, 7)):
            size = spread(rng, least, max(least * 1.5, 12)) / 2
            corners = rng.uniform(0, side, 2) + rng.normal(0, size, (7, 2))
            outline = cv2.convexHull(corners.astype(np.int32))
            cv2.fillConvexPoly(drawn, outline, 255, cv2.LINE_AA)
    elif kind < 0.62:
        turns = rng.uniform(0, 7) + np.cumsum(rng.normal(0, 0.3, 14))
        steps = np.column_stack([np.cos(turns), np.sin(turns)]) * rng.uniform(2, 7)
        path = (rng.uniform(0, side, 2) + steps.cumsum(axis=0)).astype(np.int32)
        cv2.polylines(drawn, [path], False, 255, int(rng.integers(1, 5)), cv2.LINE_AA)
    elif kind < 0.8:
        center, radius = rng.integers(0, side, 2).tolist(), int(spread(rng, 10, side))
        cv2.circle(drawn, center, radius, 255, int(rng.integers(1, 6)), cv2.LINE_AA)
    else:
        start, slant = rng.integers(0, side), int(rng.normal(0, 8))
        for at in start + np.cumsum(rng.integers(0, 12, rng.integers(1, 4))):
            ends = (int(at), 0), (int(at) + slant, side)
            cv2.line(drawn, *ends, 255, int(spread(rng, 1, 9)), cv2.LINE_AA)
    cover = cv2.GaussianBlur(drawn * np.float32(1 / 255), (0, 0), spread(rng, 0.3, 1.6))
    amount = cover * np.exp(rng.uniform(0, 0.4) * clouds(rng, side, spread(rng, 2, 20)))
    return cover, amount[..., None] * (hue(rng, DIRT) * spread(rng, 0.12, 1.6)).astype(np.float32)


def surround(rng: Generator, side: int, glass: Array) -> tuple[Array, Array]:
    """A frame, padding, the corners of a turned picture, or a field stop: its cover and color."""
    y, x = np.ogrid[:side, :side]
    x, y = (x - side / 2).astype(np.float32), (y - side / 2).astype(np.float32)
    white, black = (
        np.full(3, rng.choice([255, rng.uniform(244, 255)])),
        np.full(3, max(0, rng.uniform(-1, 1)) ** 2 * 30),
    )
    if rng.random() < 0.22:
        radius, is_black = side * spread(rng, 0.42, 2), rng.random() < 0.8
        beyond = np.hypot(x + max(0, radius - side * rng.uniform(0.2, 0.55)), y) - radius
        softness = spread(rng, 1, 10) if is_black else 1
        return np.clip(beyond / softness + 0.6, 0, 1), black if is_black else white
    if rng.random() < 0.15:
        angle = rng.uniform(0, math.pi / 2)
        x, y = x * math.cos(angle) - y * math.sin(angle), x * math.sin(angle) + y * math.cos(angle)
    reach = side * (0.49 - 0.45 * rng.random(4) ** 2)
    if rng.random() < 0.6:
        reach[1:] += side * (rng.random(3) < 0.6)
    if rng.random() < 0.25:  # most of the square, or all of it
        reach[0] = side * rng.uniform(-0.6, 0)
    beyond = np.maximum(
        np.maximum(x - reach[0], -x - reach[1]), np.maximum(y - reach[2], -y - reach[3])
    )
    colors = white, black, np.full(3, rng.uniform(100, 250)), glass, rng.uniform(0, 255, 3)
    color = colors[rng.choice(len(colors), p=[0.48, 0.28, 0.1, 0.08, 0.06])]
    return np.clip(beyond + 0.5, 0, 1).astype(np.float32), color


def legend(rng: Generator, side: int) -> tuple[Array, Array, Array]:
    """A scale bar or caption, bare or on a box: what it spoils, its cover, and its colors."""
    large = side * _FINE
    width, height = int(spread(rng, 9, 0.55 * side) * _FINE), int(spread(rng, 3, 20) * _FINE)
    width = max(width, height)
    x, y = (int(rng.integers(0, large - length)) for length in (width, height))
    if rng.random() < 0.5:
        y = max(0, large - height - int(rng.integers(0, 4 * _FINE)))
    marks, box = np.zeros((2, large, large), np.uint8)
    is_boxed, has_bar = rng.random() < 0.65, rng.random() < 0.75
    inside = marks[y : y + height, x : x + width]
    if has_bar:
        top = int(height * 0.68)
        inside[
            top : top + max(2, int(height * rng.uniform(0.08, 0.25))), width // 14 : -width // 14
        ] = 255
    if not has_bar or rng.random() < 0.8:
        text = "".join(rng.choice(list("0125 umxKiHEABR-67"), rng.integers(2, 12)))
        size = height * rng.uniform(0.25, 0.5 if has_bar else 0.7) / 22
        start = int(width * rng.uniform(0.05, 0.35)), int(height * (0.55 if has_bar else 0.8))
        cv2.putText(
            inside, text, start, int(rng.choice([0, 2, 3])), size, 255, max(1, round(2 * size))
        )
    box[y : y + height, x : x + width] = 255 * is_boxed
    marks, box = (
        cv2.resize(plane, (side, side), interpolation=cv2.INTER_AREA) * np.float32(1 / 255)
        for plane in (marks, box)
    )
    paper, ink = np.full(3, rng.uniform(238, 262)), np.full(3, rng.uniform(0, 30))
    if rng.random() < 0.2:
        paper, ink = ink, paper
    if rng.random() < 0.2:
        ink = rng.permutation([255.0, 0, rng.choice([0, 255])])
    if not is_boxed:
        paper = ink
    cover = np.maximum(box, marks)
    spoiled = cover if is_boxed else np.minimum(2 * cv2.blur(marks, (2, 2)) + marks, 1)
    return spoiled, cover, (paper + marks[..., None] * (ink - paper)).astype(np.float32)
