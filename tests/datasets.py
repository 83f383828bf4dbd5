"""Small datasets and annotation files, drawn on the spot."""

import json

import cv2
import numpy as np
import shapely
from PIL import Image


def write_geojson(path, *shapes):
    """Each shape is a geometry and its class, or None for no class."""
    features = [
        {
            "type": "Feature",
            "geometry": shapely.geometry.mapping(geometry),
            "properties": {"classification": {"name": name}} if name else {},
        }
        for geometry, name in shapes
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def write_image(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return path


def nests(seed=0, size=256, stroma=(225, 160, 195)):
    """At 1 µm, a round nest crowded with nuclei in combed stroma: pixels, mask and outline."""
    rng = np.random.default_rng(seed)
    outline = shapely.Point(*rng.uniform(0.35, 0.65, 2) * size).buffer(0.28 * size)
    y, x = np.mgrid[:size, :size] + 0.5
    mask = shapely.contains_xy(outline, x, y)
    fibers = cv2.GaussianBlur(rng.normal(0, 70, (size, size)), (0, 0), 6, sigmaY=0.8)
    rgb = np.where(mask[..., None], (195, 145, 195), stroma + fibers[..., None])
    for column, row in rng.integers(size, size=(size * size // 90, 2)).tolist():
        if mask[row, column] or rng.random() < 0.08:
            cv2.circle(rgb, (column, row), 3, (90, 60, 140), -1)
    rgb += rng.normal(0, 3, rgb.shape)
    return rgb.clip(0, 255).astype(np.uint8), mask.astype(np.uint8), outline


def nest_dataset(folder, count=2, truth="masks", **options):
    """Images named 0, 1 and so on, with `truth` as masks or as annotations of Tumor."""
    for seed in range(count):
        rgb, mask, outline = nests(seed, **options)
        write_image(folder / "images" / f"{seed}.png", rgb)
        if truth == "masks":
            write_image(folder / "masks" / f"{seed}.png", mask)
        else:
            write_geojson(folder / "annotations" / f"{seed}.geojson", (outline, "Tumor"))
    (folder / "index.csv").write_text("id,mpp\n" + "".join(f"{n},1\n" for n in range(count)))
    return folder


def scene_dataset(folder, scenes, truth="masks", marked=None):
    """Drawn scenes with their nuclei as masks or points. `marked` chooses nuclei by area."""
    for name, scene in enumerate(scenes):
        write_image(folder / "images" / f"{name}.png", scene.rgb)
        if "masks" in truth:
            write_image(folder / "masks" / f"{name}.png", scene.nuclei.astype(np.uint16))
        if "points" in truth:
            lines = ["x,y,class"]
            for number in np.unique(scene.nuclei)[1:]:
                y, x = np.nonzero(scene.nuclei == number)
                stain = "positive" if scene.positive[number - 1] else "negative"
                if marked is None or marked(len(x) * scene.mpp**2):
                    lines.append(f"{x.mean() + 0.5:.2f},{y.mean() + 0.5:.2f},{stain}")
            (folder / "points").mkdir(exist_ok=True)
            (folder / "points" / f"{name}.csv").write_text("\n".join(lines))
    rows = "".join(f"{name},{scene.mpp}\n" for name, scene in enumerate(scenes))
    (folder / "index.csv").write_text("id,mpp\n" + rows)
    return folder
