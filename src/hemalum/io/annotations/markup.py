"""The XML of Aperio ImageScope and HALO, ASAP and ImageJ's Cell Counter."""

from xml.etree.ElementTree import Element

from shapely import Geometry

from hemalum.core.arrays import Array
from hemalum.io.annotations import shapes
from hemalum.io.annotations.shapes import Annotation

_IMAGESCOPE_SHAPES = {"1": "Rectangle", "2": "Ellipse", "3": "Arrow", "4": "Ruler", "5": "Points"}
_CAMELYON_GROUPS = {"_0", "_1", "_2"}  # two kinds of tumor, and what to leave out of them


def read_imagescope(root: Element) -> list[Annotation]:
    """Regions by layer. Negative regions cut their own layer, or all if they have a layer alone."""
    layers = [layer for layer in root.findall("Annotation") if layer.find("*/Region") is not None]
    drawn = [layer for layer in layers if not all(map(_negative, layer.findall("*/Region")))]
    annotations: list[Annotation] = []
    everywhere: list[Geometry] = []
    for number, layer in enumerate(layers, 1):
        described = layer.find("Attributes/Attribute")
        title = layer.get("Name") or ("" if described is None else described.get("Value", ""))
        # Layers are how ImageScope keeps classes apart, even when nobody names them.
        fallback = f"Layer {layer.get('Id', number)}" if len(drawn) > 1 else ""
        positives, negatives = [], []
        for region in layer.findall("*/Region"):
            shape, text = _region(region), region.get("Text", "")
            if shape is not None and _negative(region):
                negatives.append(shape)
            elif shape is not None:
                name = text or f"Region {region.get('DisplayId') or region.get('Id', '')}"
                positives.append(Annotation(shape, title or text or fallback, name))
        annotations += shapes.subtract(positives, negatives)
        everywhere += [] if positives else negatives
    return shapes.subtract(annotations, everywhere)


def read_asap(root: Element) -> list[Annotation]:
    """Annotations by group. A spline is read as the polygon through its points."""
    annotations = []
    parents = {
        group.get("Name", ""): group.get("PartOfGroup", "None") for group in root.iter("Group")
    }
    for element in root.iter("Annotation"):
        vertices = sorted(element.iter("Coordinate"), key=lambda c: int(c.get("Order", 0)))
        kind, xy = element.get("Type", "").casefold(), _vertices(vertices)
        if kind != "measurement":
            shape = shapes.points(xy) if kind in ("dot", "pointset") else shapes.area(xy)
            nested = [element.get("PartOfGroup", "None")]
            while parents.get(nested[-1], "None") not in ("None", *nested):
                nested.append(parents[nested[-1]])
            own = "" if nested[0] == "None" else nested[0]
            annotations.append(
                Annotation(shape, own, element.get("Name", ""), groups=(*nested[1:],))
            )
    groups = {annotation.class_name for annotation in annotations}
    negative = {"exclusion", "_2"} if groups <= _CAMELYON_GROUPS else {"exclusion"}

    def is_cut(a: Annotation) -> bool:
        return any(name.casefold() in negative for name in (a.class_name, *a.groups))

    kept = [a for a in annotations if not is_cut(a)]
    return shapes.subtract(kept, [a.geometry for a in annotations if is_cut(a)])


def read_cell_counter(root: Element) -> list[Annotation]:
    """One set of points for each marker type."""
    annotations = []
    for kind in root.iter("Marker_Type"):
        markers = kind.findall("Marker")
        xy = [[_number(m.findtext(f"Marker{axis}")) for axis in "XY"] for m in markers]
        name = kind.findtext("Name") or f"Type {kind.findtext('Type', '').strip()}"
        annotations.append(Annotation(shapes.points(xy), name))
    return annotations


def _negative(region: Element) -> bool:
    return region.get("NegativeROA", "0").strip().casefold() in ("1", "true")


def _region(region: Element) -> Geometry | None:
    xy = _vertices(region.findall("Vertices/*"))
    # Other programs write this format with `GeoShape`, or with a word for the type.
    kind = region.get("GeoShape") or region.get("Type", "0")
    match _IMAGESCOPE_SHAPES.get(kind, kind), len(xy):
        case "Arrow" | "Ruler", _:
            return None
        case "Points" | "Pin", _:
            return shapes.points(xy)
        case "Ellipse", 2:
            return shapes.oval(xy)
        case "Ellipse", 4:
            return shapes.ellipse(xy.mean(axis=0), (xy[0] - xy[2]) / 2, (xy[1] - xy[3]) / 2)
        case "Rectangle", 2:
            return shapes.rectangle(xy)
    return shapes.line(xy) if region.get("HasEndcaps") == "1" else shapes.area(xy)


def _vertices(elements: list[Element]) -> Array:
    return shapes.coordinates([[_number(e.get("X")), _number(e.get("Y"))] for e in elements])


def _number(text: str | None) -> float:
    if text is None:
        raise ValueError("a vertex has no X or no Y")
    return float(text.replace(",", "."))  # ASAP writes the decimal mark of the user's locale
