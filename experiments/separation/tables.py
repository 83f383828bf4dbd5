"""Error rates, and tests of the differences between pipelines."""

from collections.abc import Iterator

import pandas as pd
from scipy import stats

from experiments.separation.pipelines import PIPELINES
from experiments.separation.study import Row

KINDS = ["missing_object", "missing_annotation", "multiple_annotations", "errors"]
GROUP = ["stain", "nuclei"]
# The published pipeline against its rivals, then each default against what it replaces.
COMPARED = [("5", other) for other in "1234"] + [("5d", "5"), ("6", "5"), ("6", "6p"), ("6", "6w")]


def rates(images: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Each error kind in percent of the marked nuclei, and per image."""
    groups = images.groupby([*by, "pipeline"], sort=False)
    sums, count = groups[["points", *KINDS]].sum(), groups.size().rename("images")
    percent = (100 * sums[KINDS].div(sums["points"], axis=0)).add_suffix("_percent")
    each = sums[KINDS].div(count, axis=0).add_suffix("_per_image")
    table = pd.concat([count, sums["points"], percent, each], axis=1).reset_index()
    table.insert(len(by) + 1, "map", table["pipeline"].map({p.name: p.source for p in PIPELINES}))
    separations = {p.name: p.separation for p in PIPELINES}
    table.insert(len(by) + 2, "separation", table["pipeline"].map(separations))
    return table.sort_values(by, kind="stable").round(2)


def image_rates(rows: pd.DataFrame) -> pd.DataFrame:
    """Errors in percent of the marked nuclei: a row for each image, a column for each pipeline."""
    rows = rows.assign(rate=100 * rows["errors"] / rows["points"].clip(lower=1))
    wide = rows.pivot(index=["set", "image"], columns="pipeline", values="rate")
    return wide[[pipeline.name for pipeline in PIPELINES]]


def comparisons(images: pd.DataFrame) -> Iterator[Row]:
    """The published rank-sum test, and the signed-rank test, which knows that images are paired."""
    for (stain, nuclei), rows in images.groupby(GROUP):
        wide = image_rates(rows)
        for first, second in COMPARED:
            a, b = wide[first], wide[second]
            yield {
                "stain": stain,
                "nuclei": nuclei,
                "pipeline": first,
                "against": second,
                "mean_difference_points": round((a - b).mean(), 2),
                "images_better": int((a < b).sum()),
                "images_worse": int((a > b).sum()),
                "rank_sum_p": float(f"{stats.ranksums(a, b).pvalue:.3g}"),
                "signed_rank_p": float(f"{stats.wilcoxon(a, b).pvalue:.3g}") if any(a != b) else 1,
            }
