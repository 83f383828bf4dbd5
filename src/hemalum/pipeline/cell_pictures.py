"""Pictures of nuclei: outlines on crops, and the heat map of percent positive."""

import cv2
import numpy as np

from hemalum.core.arrays import RGB, Array, Box
from hemalum.io.nucleus_files import UNCLASSED
from hemalum.io.qupath import PathClass
from hemalum.pipeline import pictures
from hemalum.pipeline.cells import Census
from hemalum.pipeline.job import Picture
from hemalum.scoring.heatmap import percent_map
from hemalum.scoring.hotspot import HotSpot

HOT_SPOT: pictures.Ink = (230, 0, 160)


def nucleus_pictures(census: Census, hotspot: HotSpot | None = None) -> list[Picture]:
    survey = census.detector.survey
    rgb, downsample = pictures.overview(survey)
    heat = _heat_map(census, rgb, downsample) if census.grades.any() else None
    shown = [Picture(rgb, "Overview", pictures.draw_extent(rgb, survey, downsample))]
    shown += [heat] if heat else []
    if downsample == 1:
        crops = [(survey.slide.bounds(), "The counted nuclei, at full resolution")]
    else:
        crops = [(box, pictures.crop_caption(box)) for box in pictures.crop_boxes(survey)]
    if hotspot:
        circle = hotspot.circle() / downsample
        for picture in shown:
            pictures.draw_outlines(picture.rgb, [circle], HOT_SPOT, width=2)
            picture.legend["hot spot"] = HOT_SPOT
        if downsample > 1:
            middle = Box(round(hotspot.x), round(hotspot.y), 0, 0).grown(pictures.CROP_SIDE // 2)
            crops.insert(0, (middle.clipped(survey.slide.bounds()), "The middle of the hot spot"))
    return shown + [_outlined(census, box, caption) for box, caption in crops]


def _outlined(census: Census, box: Box, caption: str) -> Picture:
    survey = census.detector.survey
    rgb = survey.slide.read(box)
    # Otherwise the nuclei outside the selection would look as if they had been missed.
    if survey.selection and not (inside := survey.selection.mask_in(box)).all():
        rgb = np.where(inside[..., None], rgb, rgb // 2 + 128)
        caption += "; the faded part is not counted"
    nuclei = census.store.touching(box)[1].moved(-box.x, -box.y)
    index = census.columns.class_index(nuclei)
    classes = dict(enumerate(census.columns.path_classes()))
    classes = classes or {-1: PathClass("nucleus", UNCLASSED)}
    for number, (_, color) in classes.items():
        outlines = [nuclei.outline(row) for row in np.flatnonzero(index == number).tolist()]
        pictures.draw_outlines(rgb, outlines, color)
    return Picture(rgb, caption, dict(classes.values()))


def _heat_map(census: Census, rgb: RGB, downsample: int) -> Picture | None:
    survey = census.detector.survey
    x, y, shape = census.x / downsample, census.y / downsample, rgb.shape[:2]
    percent = percent_map(x, y, census.grades > 0, shape, mpp=census.detector.mpp * downsample)
    known = ~np.isnan(percent) & survey.tissue.enlarge(
        survey.analyzed, Box(0, 0, *shape[::-1]), downsample
    )
    if not known.any():
        return None
    colors = heat_colors(np.nan_to_num(percent))
    heat = cv2.copyTo(cv2.addWeighted(rgb, 0.2, colors, 0.8, 0), known.view(np.uint8), rgb.copy())
    return Picture(heat, "Percent positive nearby", heat_legend())


def heat_colors(percent: Array) -> RGB:
    """One scale lets slides be compared, and its square root keeps low indices apart."""
    ramp = cv2.applyColorMap(np.arange(256, dtype="u1")[None], cv2.COLORMAP_VIRIDIS)[0, :, ::-1]
    return ramp.take((25.5 * np.sqrt(percent.clip(0, 100))).astype(np.uint8), axis=0)


def heat_legend() -> dict[str, pictures.Ink]:
    return {f"{n}%": tuple(heat_colors(np.array([n]))[0].tolist()) for n in (0, 5, 20, 50, 100)}
