"""Where things are in a drawn section: tumor nests with lumens, stroma, vessels and nuclei."""

from dataclasses import dataclass

import cv2
import numpy as np

from hemalum.core.arrays import Array, Mask


@dataclass(frozen=True)
class Layout:
    mpp: float
    section: Mask
    nests: Mask
    lumen: Mask
    blood: Mask
    nuclei: Array  # numbered from 1
    rim_distance: Array  # in each nucleus, 0 at the rim and 1 in the middle


def noise(rng: np.random.Generator, shape: tuple[int, ...], grain: float) -> Array:
    """Smooth noise of unit spread, with features about `grain` pixels wide."""
    coarse = rng.standard_normal([int(side / grain) + 4 for side in shape], np.float32)
    fine = cv2.resize(coarse, None, fx=grain, fy=grain, interpolation=cv2.INTER_CUBIC)
    return fine[: shape[0], : shape[1]] / fine.std()


def lay_out(
    rng: np.random.Generator, size: int, mpp: float, *, sheet: bool, spacing: float | None = None
) -> Layout:
    """A round core on glass or, as a `sheet`, tumor from edge to edge with crowded nuclei.

    `spacing` is that of the nuclei, in µm.
    """
    shape = size, size
    y, x = np.indices(shape, np.float32) / size - 0.5
    section = (np.hypot(x, y) + 0.012 * noise(rng, shape, size / 7) < 0.46) | sheet
    growth = noise(rng, shape, 70 / mpp)
    nests = section & ((growth > -0.15) | sheet)
    lumen = nests & (growth > 1.35) & (not sheet)
    vessels = section & ~nests & (growth < -1.55)
    blood = np.zeros(shape, np.uint8)
    for row, column in _spots(rng, vessels, 7 / mpp):
        cv2.circle(blood, (column, row), round(3.2 / mpp), 1, -1)
    nuclei, rim_distance = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
    room = section & ~lumen & ~vessels & (blood == 0)
    count = 0
    for row, column in _spots(rng, room, (spacing or (7.5 if sheet else 9)) / mpp):
        if nests[row, column]:
            radius, stretch = rng.uniform(3.2, 4.4), rng.uniform(1.0, 1.25)
        elif rng.random() < 0.16:  # a fibroblast or a lymphocyte
            radius, stretch = rng.uniform(2.5, 3.0), rng.choice([1.0, 1.6])
        else:
            continue
        axes = radius * stretch / mpp, radius / stretch / mpp
        window, distance = _ellipse(rng, shape, row, column, axes)
        inside = distance > 0
        if inside.sum() > 2.8 * axes[0] * axes[1] and (room[window] | ~inside).all():
            count += 1
            nuclei[window][inside], rim_distance[window][inside] = count, distance[inside]
            room[window][inside] = False
    return Layout(mpp, section, nests, lumen | vessels, blood > 0, nuclei, rim_distance)


def _spots(rng: np.random.Generator, allowed: Mask, spacing: float) -> list[tuple[int, int]]:
    """Jittered grid points inside `allowed`, in random order."""
    steps = np.arange(spacing / 2, len(allowed), spacing)
    points = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    points += rng.uniform(-0.3, 0.3, points.shape) * spacing
    points = rng.permutation(points).astype(int).clip(0, len(allowed) - 1)
    return [(row, column) for row, column in points.tolist() if allowed[row, column]]


def _ellipse(
    rng: np.random.Generator,
    shape: tuple[int, int],
    row: int,
    column: int,
    axes: tuple[float, float],
) -> tuple[tuple[slice, slice], Array]:
    """A slightly uneven ellipse: its window, and 1 minus the scaled distance from its center."""
    reach = int(axes[0] * 1.1) + 1
    window = (
        slice(max(0, row - reach), min(shape[0], row + reach + 1)),
        slice(max(0, column - reach), min(shape[1], column + reach + 1)),
    )
    y, x = np.ogrid[window]
    turned = ((x - column) + 1j * (y - row)) * np.exp(2j * np.pi * rng.random())
    point = turned.real / axes[0] + 1j * turned.imag / axes[1]
    wobble = 1 + 0.04 * np.cos(3 * np.angle(point) + 6.3 * rng.random())
    return window, 1 - np.abs(point) / wobble
