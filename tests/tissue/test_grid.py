import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hemalum.core.errors import HemalumError
from hemalum.tissue.grid import core_name, find_grid

PITCH = 50


class Section:
    """A drawn array. `truth` holds each core's number, in the order of `names`."""

    def __init__(self, rows, columns, *, tilt=3, shear=0, radius=18, gone=(), jitter=2, seed=0):
        side = (max(rows, columns) + 8) * PITCH
        self.truth, self.names = np.zeros((side, side), np.int32), []
        across, down = np.exp(1j * np.radians([tilt, tilt + shear + 90])) * PITCH
        middle = (1 + 1j) * side / 2 - across * (columns - 1) / 2 - down * (rows - 1) / 2
        self.at = lambda row, column: middle + across * column + down * row
        rng = np.random.default_rng(seed)
        for row, column in np.ndindex(rows, columns):
            if (row, column) not in gone:
                self.names.append(core_name(row, column))
                moved = np.array([row, column]) + rng.uniform(-jitter, jitter, 2) / PITCH
                self.disk(*moved, radius * rng.uniform(0.92, 1.05), len(self.names))

    def disk(self, row, column, radius, number=-1):
        center = self.at(row, column)
        cv2.circle(self.truth, (round(center.real), round(center.imag)), round(radius), number, -1)

    def crack(self, row, column):
        for direction in (22, 22j):
            ends = [self.at(row, column) + sign * direction for sign in (-1, 1)]
            cv2.line(self.truth, *[(round(end.real), round(end.imag)) for end in ends], 0, 3)

    def find(self, **options):
        pieces = cv2.connectedComponents((self.truth != 0).view(np.uint8))[1]
        return find_grid(pieces, **options)

    def check(self, shape, /, purity=1.0, **options):
        grid = self.find(**options)
        assert grid.shape == shape
        assert [core.name for core in grid.cores if core.present] == self.names
        names = np.array(["", *(core.name for core in grid.cores)])
        for number, name in enumerate(self.names, 1):
            assert (names[grid.labels[self.truth == number]] == name).mean() >= purity
        assert not grid.labels[self.truth <= 0].any()
        return grid


@given(st.integers(0, 10**6), st.floats(-12, 12), st.floats(-3, 3))
def test_tilted_arrays_with_gaps_and_broken_cores(seed, tilt, shear):
    rng = np.random.default_rng(seed)
    rows, columns = rng.integers(3, 11, 2).tolist()
    places = list(np.ndindex(rows, columns))
    # Two diagonals stay, so that no outer line is lost whole.
    gone = [(r, c) for r, c in places if (r - c) % 3 == 2 and rng.random() < 0.7]
    section = Section(rows, columns, tilt=tilt, shear=shear, gone=gone, jitter=4, seed=seed)
    for place in places:
        if rng.random() < 0.15:
            section.crack(*place)
    section.check((rows, columns))


@pytest.mark.parametrize("shape", [(1, 5), (4, 1), (2, 2), (2, 3), (28, 12)])
def test_small_and_long_arrays(shape):
    assert not Section(*shape).check(shape).checks


def test_missing_rows_and_columns_keep_their_places():
    gone = [(r, c) for r, c in np.ndindex(6, 8) if r == 2 or c in (4, 5)]
    section = Section(6, 8, gone=gone, tilt=-5)
    grid = section.check((6, 8))
    assert len(grid.checks) == 2
    for core in grid.cores:
        assert abs(complex(core.x, core.y) - section.at(core.row, core.column)) < 5


def test_a_section_that_was_stretched_into_waves():
    section = Section(8, 11, gone=[(r, c) for r, c in np.ndindex(8, 11) if (r + 2 * c) % 5 == 0])
    y, x = np.indices(section.truth.shape, np.float32)
    waves = x + 18 * np.sin(y / 110), y + 18 * np.sin(x / 130)
    section.truth = cv2.remap(np.float32(section.truth), *waves, cv2.INTER_NEAREST).astype(np.int32)
    section.check((8, 11))


def test_sparse_lines_between_full_ones():
    Section(3, 8, gone=[(1, c) for c in range(1, 8)]).check((3, 8))
    Section(2, 4, gone=[(0, 2), (1, 1)]).check((2, 4))
    Section(3, 4, gone=[(1, c) for c in range(4)]).check((3, 4))


@pytest.mark.parametrize("radius", [23.5, 26])
def test_cores_that_touch_are_parted(radius):
    Section(5, 6, radius=radius, gone=[(2, 2)]).check((5, 6), purity=0.93)


def test_a_sliver_is_a_core_and_debris_is_not():
    section = Section(4, 5, gone=[(1, 1), (3, 4)])
    section.disk(3.2, 4.1, 7, len(section.names) + 1)
    section.names.append("D5")
    section.disk(1, 1, 2)
    for row, column in np.ndindex(8, 9):
        section.disk(row - 2.5, column - 2.5, 3)
    section.check((4, 5))


@pytest.mark.parametrize(
    ("row", "column", "radius"), [(-1.5, 0, 18), (-2, 0, 18), (-1, -0.5, 18), (2, -2.6, 60)]
)
def test_markers_and_controls_off_the_grid_are_left_out(row, column, radius):
    section = Section(4, 5)
    section.disk(row, column, radius)
    assert "off the grid" in section.check((4, 5)).checks[0]


@pytest.mark.parametrize(("markers", "columns"), [(1, 5), (3, 9)])
def test_the_map_settles_markers_in_line_with_the_grid(markers, columns):
    section = Section(4, columns)
    for column in range(markers):
        section.disk(-1, column, 18)
    assert "orientation marker" in section.find().checks[0]
    section.check((4, columns), shape=(4, columns))


def test_the_map_settles_a_gap_between_sectors():
    section = Section(3, 7, gone=[(row, 3) for row in range(3)])
    section.check((3, 7), shape=(3, 7))
    assert all(core.present for core in section.find(shape=(3, 6)).cores)
    with pytest.raises(HemalumError, match="3 rows and 7 columns but the map has 4 and 7"):
        section.find(shape=(4, 7))


@pytest.mark.parametrize("count", [0, 1, 12, 25, 60])
def test_scattered_tissue_is_no_grid(count):
    rng, section = np.random.default_rng(count), Section(0, 0)
    section.truth = np.zeros((800, 800), np.int32)
    for row, column in rng.uniform(-3, 11, (count, 2)):
        section.disk(row, column, 18)
    with pytest.raises(HemalumError, match="no grid"):
        section.find()


def test_rows_past_z():
    assert [core_name(row, 9) for row in (0, 25, 26, 52)] == ["A10", "Z10", "AA10", "BA10"]
