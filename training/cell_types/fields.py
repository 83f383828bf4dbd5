"""The public images, their found nuclei, and what each set's labels say of those."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from numpy.random import Generator
from scipy import ndimage
from scipy.spatial import KDTree

from hemalum.core.arrays import RGB, Array, Box, Patch
from hemalum.core.cells import CellTable
from hemalum.models.cell_types.planes import shapes
from hemalum.models.nuclei.model import NucleusModel
from hemalum.pipeline.detect import detect
from hemalum.stains.density import optical_density
from training.cell_types.glands import SIDE, draw_glands
from training.sets import read_rows

MPP = 0.5
# A label is the set of types that a nucleus may have, as bits. Few sets tell all three apart.
UNKNOWN, TUMOR, IMMUNE, STROMAL = 0, 1, 2, 4
OTHER = IMMUNE | STROMAL
POINTS = {"tumor": TUMOR, "epithelial": TUMOR, "immune": IMMUNE, "stromal": STROMAL}
# Tiles of one tissue, by their class or their organ.
TISSUES = {
    **dict.fromkeys(["TUM", "tumor"], TUMOR),
    **dict.fromkeys(["LYM", "lympho", "human_tonsile", "mouse_spleen", "mouse_thymus"], IMMUNE),
    **dict.fromkeys(["MUS", "human_bladder", "human_cardia", "human_umbilical_cord"], STROMAL),
    **dict.fromkeys(["STR", "stroma", "ADI", "adipose", "DEB", "debris", "MUC", "complex"], OTHER),
    **dict.fromkeys(["human_epiglottis", "human_muscle", "human_pylorus", "human_spleen"], OTHER),
    **dict.fromkeys(["mouse_heart", "mouse_subscapula"], OTHER),
}
# Model-labelled outlines of the epithelium in tiles of gut mucosa, in percent of a tile's side.
GLANDS = Path(__file__).with_name("glands.csv")
MATCH = 5.0  # µm from a nucleus's center to its point
CELL, BEYOND = 9.0, 16.0  # µm from a point: within its cell, and surely outside


class Field(NamedTuple):
    """One image at `MPP`."""

    group: str
    stains: Array  # red and green density, signed µm to a nucleus's edge, and the cells' borders
    nearest: Array  # the row + 1 of the nearest nucleus
    region: Array  # TUMOR, OTHER or UNKNOWN for each pixel
    centers: Array
    shapes: Array
    types: Array
    plain: Array | None  # its whole density, if it has no epithelium


def read_fields(folder: Path, model: NucleusModel) -> Iterator[Field]:
    """The images of a set that have labels."""
    images = {path.stem: path for path in (folder / "images").iterdir()}
    glands = {row["id"]: shapely.from_wkt(row["outline"]) for row in read_rows(GLANDS)}
    for row in read_rows(folder / "index.csv"):
        points, mask = folder / "points" / f"{row['id']}.csv", folder / "masks" / f"{row['id']}.png"
        tissue = TISSUES.get(row.get("class", row["group"]))
        if not (
            tissue
            or row["id"] in glands
            or points.exists()
            or any("_fraction" in name for name in row)
        ):
            continue
        zoom = float(row["mpp"]) / MPP
        rgb = np.asarray(cv2.imread(str(images[row["id"]]), cv2.IMREAD_COLOR_RGB))
        rgb = cv2.resize(rgb, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        density, cells = _nuclei(rgb, model)
        centers = np.column_stack([cells.x, cells.y])
        if points.exists():
            types, region = _from_points(read_rows(points), zoom, centers, density, folder.name)
        else:
            region = np.full(rgb.shape[:2], tissue or UNKNOWN, np.uint8)
            if row["id"] in glands:
                y, x = 100 * np.indices(region.shape) / len(region)
                region[:] = np.where(shapely.intersects_xy(glands[row["id"]], x, y), TUMOR, OTHER)
            elif not tissue:
                inside = cv2.resize(np.asarray(cv2.imread(str(mask), -1)), region.shape[::-1]) > 0
                # Outside its tumor, ocdc has keratin and benign epithelium.
                region[:] = np.where(inside, TUMOR, UNKNOWN if folder.name == "ocdc" else OTHER)
            types = region[cells.y.astype(int), cells.x.astype(int)]
        yield _field(row["group"], density, cells, region, types, tissue not in (None, TUMOR))


def drawn_fields(
    rng: Generator, real: Sequence[Field], model: NucleusModel, count: int
) -> Iterator[Field]:
    """Drawn glands, half of them in the stroma of some `real` fields."""
    plain = [field.plain for field in real if field.plain is not None]
    for _ in range(count):
        stroma = plain[rng.integers(len(plain))] if plain and rng.random() < 0.5 else None
        if stroma is not None:
            stroma = np.pad(stroma, ((0, SIDE), (0, SIDE), (0, 0)), "reflect")[:SIDE, :SIDE]
        rgb, inside = draw_glands(rng, stroma)
        density, cells = _nuclei(rgb, model)
        region = np.where(inside, TUMOR, OTHER).astype(np.uint8)
        yield _field(
            "drawn", density, cells, region, region[cells.y.astype(int), cells.x.astype(int)]
        )


def _field(
    group: str, density: Array, cells: CellTable, region: Array, types: Array, plain: bool = False
) -> Field:
    centers, region = np.column_stack([cells.x, cells.y]), np.where(region > TUMOR, OTHER, region)
    found = centers, shapes(cells, MPP), types
    return Field(group, *_planes(density, cells), region, *found, density if plain else None)


def _nuclei(rgb: RGB, model: NucleusModel) -> tuple[Array, CellTable]:
    brightest = np.percentile(rgb[::3, ::3], 99.5, axis=(0, 1))
    # Most tiles show no glass. Only a dim lamp leaves every channel this dark.
    red, green, blue = np.maximum(brightest, 150 if brightest.max() < 185 else 230)
    glass = red, green, blue
    mapper = model.adapt([Patch(rgb, np.ones(rgb.shape[:2], bool))], glass)
    return optical_density(rgb, glass), detect(rgb, mapper(rgb), model, glass).cells


def _from_points(
    rows: list[dict[str, str]], zoom: float, centers: Array, density: Array, name: str
) -> tuple[Array, Array]:
    # The stromal cells of endonuke include its leukocytes.
    meaning = POINTS | ({"stromal": OTHER} if name == "endonuke" else {})
    marks = np.array([meaning.get(row["class"], UNKNOWN) for row in rows] + [UNKNOWN], np.uint8)
    tree = KDTree(np.array([[row["x"], row["y"]] for row in rows], float).reshape(-1, 2) * zoom)
    types = marks[tree.query(centers, distance_upper_bound=MATCH / MPP)[1]]
    height, width = density.shape[:2]
    distance, index = tree.query(np.dstack(np.mgrid[2:height:4, 2:width:4][::-1]))
    region = np.where(marks[index] > TUMOR, OTHER, marks[index]).astype(np.uint8)
    region[(region == TUMOR) & (distance > CELL / MPP)] = UNKNOWN
    if name != "brecahad":  # which marks only some cells
        # Stained tissue far from every cell is stroma. A clear space may be a gland's lumen.
        stained = density[2::4, 2::4, 1] > 0.12
        region[stained & (distance > BEYOND / MPP) & (marks[index] != TUMOR)] = OTHER
        region[stained & (distance > 2 * BEYOND / MPP)] = OTHER
    return types, cv2.resize(region, (width, height), interpolation=cv2.INTER_NEAREST)


def _planes(density: Array, cells: CellTable) -> tuple[Array, Array]:
    labels = cells.rasterize(Box(0, 0, density.shape[1], density.shape[0])).astype(np.int16)
    distance, indices = ndimage.distance_transform_edt(labels == 0, return_indices=True)
    nearest = labels[tuple(indices)]
    distance -= cv2.distanceTransform((labels > 0).view(np.uint8), cv2.DIST_L2, 3)
    borders = cv2.morphologyEx(nearest, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) > 0
    stains = np.dstack([density[..., :2], distance * MPP, borders]).astype(np.float32)
    # Crops take every second pixel, which without a blur would alias.
    return cv2.GaussianBlur(stains, (0, 0), 0.5), nearest
