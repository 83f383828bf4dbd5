"""Fields of real or drawn nuclei, with membranes, cytoplasm and nuclei stained at random."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from hemalum.core.arrays import RGB, Array
from hemalum.scenes.layout import lay_out, noise
from hemalum.scenes.membranes import Membranes, cell_borders, grow_cells, stain_borders
from hemalum.scenes.stained import GLASS
from hemalum.stains.density import optical_density
from training.sets import read_rows

MPP = 0.5
LEAST_NUCLEI = 20


class Field(NamedTuple):
    """Tissue at `MPP`, before it is stained."""

    nuclei: Array  # numbered from 1
    counterstain: Array  # 1 in a typical nucleus
    texture: Array  # of cytoplasm and fibers, as eosin shows it; 1 on average


class Stain(NamedTuple):
    amount: Array  # the chromogen's optical density
    cells: Array  # numbered as their nuclei are
    membranes: Membranes


def read_fields(folder: Path) -> list[Field]:
    """The images of an H&E set that hold enough outlined nuclei."""
    fields = []
    for row in read_rows(folder / "index.csv"):
        if int(row["nuclei"]) < LEAST_NUCLEI:
            continue
        image = Image.open(next((folder / "images").glob(f"{row['id']}.*"))).convert("RGB")
        mask = Image.open(folder / "masks" / f"{row['id']}.png")
        size = tuple(round(side * float(row["mpp"]) / MPP) for side in image.size)
        rgb = np.array(image.resize(size, Image.Resampling.BOX))
        nuclei = np.array(mask.resize(size, Image.Resampling.NEAREST)).astype(np.int32)
        # Eosin takes out green light, and hardly any red.
        red, green, _ = cv2.split(optical_density(rgb, np.percentile(rgb, 99.5, axis=(0, 1))))
        counterstain = red / np.median(red[nuclei > 0]) * np.where(nuclei > 0, 1, 0.5)
        texture = np.where(nuclei > 0, 1, green / green[nuclei == 0].mean())
        fields.append(Field(nuclei, counterstain.astype("f4"), texture.astype("f4")))
    return fields


def drawn_field(rng: np.random.Generator) -> Field:
    """Round nuclei, from a crowded sheet to cells that lie alone."""
    nuclei = lay_out(rng, 256, MPP, sheet=True).nuclei
    nuclei *= (rng.random(nuclei.max() + 1) < rng.uniform(0.1, 0.8))[nuclei]
    counterstain = np.where(nuclei > 0, 1, rng.uniform(0, 0.25))
    counterstain *= np.exp(rng.uniform(0, 0.2) * noise(rng, nuclei.shape, 2))
    return Field(nuclei, counterstain.astype("f4"), np.ones(nuclei.shape, "f4"))


def crop(rng: np.random.Generator, field: Field, size: int) -> Field:
    """A random square, mostly enlarged as in a tumor, and at times drawn out as in a gland."""
    zoom, stretch = rng.uniform(0.85, 1.5), rng.choice([1, 1, rng.uniform(1, 1.4)])
    height, width = round(size / zoom / stretch), min(round(size / zoom * stretch), 250)
    y, x = rng.integers(np.subtract(field.nuclei.shape, (height, width)))
    nuclei, *planes = (plane[y : y + height, x : x + width] for plane in field)
    nuclei = cv2.resize(nuclei, (size, size), interpolation=cv2.INTER_NEAREST_EXACT)
    numbers = np.cumsum(np.bincount(nuclei.ravel(), minlength=1)[1:] > 0)
    nuclei = np.append(0, numbers).astype(np.int32)[nuclei]
    return Field(nuclei, *(cv2.resize(plane, (size, size)) for plane in planes))


def draw_stain(rng: np.random.Generator, field: Field) -> Stain:
    """Stained membranes, cytoplasm, both, or nuclei."""
    shape, nuclei = field.nuclei.shape, field.nuclei

    def mottle(most: float, grain: float) -> Array:
        return np.exp(rng.uniform(0, most) * noise(rng, shape, grain))

    seeds = _with_unseen_nuclei(rng, nuclei)
    count = seeds.max()
    kinds = {
        "none": np.zeros(count),
        "partial": rng.uniform(0.1, 0.65, count),
        "broken": np.ones(count),
        "complete": np.ones(count),
        "mixed": rng.choice([0, 0.4, 1], count),
    }
    kind = rng.choice(list(kinds), p=[0.3, 0.2, 0.1, 0.32, 0.08])
    brown = rng.random() < 0.75
    # Stromal and immune cells lie among the others, with little cytoplasm and no stain.
    others = rng.random(count) < rng.choice([0, 0, 0.3, 0.6])
    reach = rng.uniform(3.5 if brown else 1.5, rng.choice([10, 18]))
    reach *= rng.lognormal(0, rng.uniform(0, 0.25), count)
    stretch = rng.permutation([1, rng.choice([1, 1, 1, 1.7])])
    cells = grow_cells(seeds, np.where(others, 1, reach), tuple(stretch))
    # A section is thick, so a membrane may cross over its nucleus.
    cells = warped(rng, cells, rng.choice([0, rng.uniform(0, 2.5)]), 14)
    where = (
        noise(rng, shape, rng.uniform(5, 12)) > rng.uniform(-0.5, 1) if kind == "broken" else None
    )
    membranes = stain_borders(rng, cells, kinds[kind] * ~others, where)

    strength = np.exp(rng.uniform(np.log(0.08), np.log(1.5)))
    lines = membranes.lines(0.5 + rng.random() ** 2 * (0.6 + strength))
    lines *= strength * mottle(0.35, 2) * mottle(0.5, 6) * mottle(0.4, 30)
    level = brown * min(strength * rng.uniform(0.1, 2), rng.uniform(0.3, 1))
    each = rng.lognormal(0, rng.uniform(0, 0.3), count) * ~others
    cytoplasm = level * np.append(rng.choice([0, 0, 0, rng.random()]), each)[cells]
    cytoplasm *= np.where(nuclei > 0, rng.choice([0, *rng.random(2)]), 1)
    cytoplasm *= mottle(0.2, rng.uniform(2, 8)) * mottle(0.3, 30)
    cytoplasm *= field.texture.clip(0.1, 2) ** rng.choice([0, 0, rng.random()])
    if kind == "none" and rng.random() < 0.15:
        positive = np.append(0, rng.random(count) < rng.random())[nuclei]
        chromatin = field.counterstain.clip(0.1) ** rng.uniform(0, 1.5) * mottle(0.4, 3)
        cytoplasm = 0.3 * rng.random() * cytoplasm + positive * 2 * strength * chromatin
    combine = np.add if rng.random() < 0.7 or level > strength / 2 else np.maximum
    return Stain(combine(lines, cytoplasm), cells, membranes)


def draw_gray(rng: np.random.Generator, field: Field, cells: Array) -> Array:
    """Gray density with no stain in it: the refracting edges of fibers and cells, and carbon."""
    shape = field.nuclei.shape
    detail = (field.texture - cv2.GaussianBlur(field.texture, (0, 0), 2)).clip(0)
    grain = rng.uniform(3, 16)
    fibers = np.exp(-((noise(rng, shape, grain) * grain / 2) ** 2)) * (field.nuclei == 0)
    grains = noise(rng, shape, 2.5) > 2.3
    grays = [
        (detail, 0.5, 0.3),
        (fibers, 0.35, 0.15),
        (grains, 0.1, 0.8),
        (cell_borders(cells), 0.2, 0.15),
        (cell_borders(field.nuclei), 0.2, 0.2),
    ]
    return np.sum([rng.uniform(0, most) * (rng.random() < p) * at for at, p, most in grays], axis=0)


def photograph(rng: np.random.Generator, density: Array) -> RGB:
    """Through a scanner from soft to sharpened, perhaps with coarse pixels, and often as a JPEG."""
    blur = 0.3 + 1.2 * rng.random() ** 2
    light = cv2.GaussianBlur(GLASS * 10 ** -density.astype(np.float32), (0, 0), blur)
    if blur < 1 and rng.random() < 0.4:
        light += rng.uniform(0.3, 1.5) * (light - cv2.GaussianBlur(light, (0, 0), 1.2))
    side = round(len(light) / rng.choice([1, 1, 1, 1, rng.uniform(1.3, 2.1)]))
    light = cv2.resize(light, (side, side), interpolation=cv2.INTER_AREA)
    light += rng.uniform(0, 3 if blur < 1 else 1.5) * rng.standard_normal(light.shape, np.float32)
    rgb = light.round().clip(0, 255).astype(np.uint8)
    if rng.random() < 0.6:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(70, 96))]
        rgb = cv2.imdecode(cv2.imencode(".jpg", rgb[..., ::-1], quality)[1], cv2.IMREAD_COLOR_RGB)
    return cv2.resize(rgb, density.shape[:2])


def warped(rng: np.random.Generator, labels: Array, pixels: float, grain: float) -> Array:
    """Labels moved by a smooth field of shifts, of about so many `pixels`."""
    y, x = np.indices(labels.shape, np.float32)
    x, y = (axis + np.float32(pixels) * noise(rng, labels.shape, grain) for axis in (x, y))
    return cv2.remap(labels.astype(np.uint16), x, y, cv2.INTER_NEAREST, None, cv2.BORDER_REPLICATE)


def _with_unseen_nuclei(rng: np.random.Generator, nuclei: Array) -> Array:
    """A section misses many a cell's nucleus, and still shows its membrane."""
    seeds, count = nuclei.copy(), int(nuclei.max())
    for x, y in rng.integers(len(nuclei), size=(rng.choice([0, 0, 30, 300]), 2)).tolist():
        if not seeds[max(y - 5, 0) : y + 6, max(x - 5, 0) : x + 6].any():
            count += 1
            cv2.circle(seeds, (x, y), 3, count, -1)
    return seeds
