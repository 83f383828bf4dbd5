"""The nuclei of one tile: map, separate, outline and measure."""

from hemalum.arrays import RGB, Box, Color
from hemalum.nuclei.measure import measure
from hemalum.nuclei.model import Mapper, NucleusMap, NucleusModel
from hemalum.nuclei.separation import separate
from hemalum.nuclei.table import Nuclei

# Working pixels around a tile: the widest clump that is searched, and the context of its far side.
MARGIN = 48


def detect(rgb: RGB, mapper: Mapper, model: NucleusModel, glass: Color, keep: Box) -> Nuclei:
    """Find the nuclei whose centroid lies in `keep`.

    Parameters
    ----------
    rgb
        A tile at the model's pixel size, with `MARGIN` pixels around `keep`.
    mapper
        What `model.adapt` gave for this slide.
    keep
        The part of `rgb` that this tile owns. It and the result are in the pixels of `rgb`.
    """
    return nuclei_from_map(rgb, mapper(rgb), model, glass, keep)


def nuclei_from_map(
    rgb: RGB, found: NucleusMap, model: NucleusModel, glass: Color, keep: Box
) -> Nuclei:
    """`detect`, for a tile whose map is already made."""
    area = model.standard_area / model.mpp**2
    labels = separate(found.probability, found.weight, standard_area=area, rules=found.rules)
    nuclei = measure(labels, rgb, found, glass, mpp=model.mpp)
    x, y = nuclei.x, nuclei.y
    owned = (x >= keep.x) & (x < keep.right) & (y >= keep.y) & (y < keep.bottom)
    return nuclei.select(owned & (nuclei.probability > found.least_probability))
