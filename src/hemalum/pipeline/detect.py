"""The nuclei of one tile's map: separate, outline and measure."""

from hemalum.core.arrays import RGB, Color
from hemalum.core.measure import Tile
from hemalum.measure.nuclei import measure
from hemalum.models.nuclei.model import NucleusMap, NucleusModel
from hemalum.nuclei.separation import separate

# Working pixels around a tile: the widest clump that is searched, and the context of its far side.
MARGIN = 48


def detect(rgb: RGB, found: NucleusMap, model: NucleusModel, glass: Color) -> Tile:
    """The nuclei of an image at the model's pixel size, from the model's map of it.

    Those more than `MARGIN` pixels from the edge are as they would be in any larger image.
    """
    area = model.standard_area / model.mpp**2
    labels = separate(found.probability, found.weight, standard_area=area, rules=found.rules)
    tile = measure(labels, rgb, found, glass, mpp=model.mpp)
    return tile.select(tile.cells.probability > found.least_probability)
