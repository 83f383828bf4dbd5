"""Repeat the color-segmentation study. It needs the public sets in HEMALUM_DATA."""

import argparse
import os
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from experiments.color import figures, study
from experiments.color.batches import ADP_CLASSES, BATCHES, CLASSES, adp_halves, nucleus_batch
from experiments.color.guards import stress
from hemalum.io.tables import write_table


def run(data: Path, output: Path, *, reduced: bool) -> None:
    count, side, sizes = (4, 250, (1, 3, 10)) if reduced else (50, 500, (1, 3, 5, 10, 15, 20))
    fields = {name: nucleus_batch(data, name, count, side) for name in BATCHES}
    halves = adp_halves(data)
    rows: dict[str, list[study.Row]] = {"pairs": [], "confusion": [], "adp": []}
    for ranking in study.RANKINGS:
        batches = {name: study.prepare(each, ranking) for name, each in fields.items()}
        results = list(study.cross_batch(batches, ranking))
        rows["pairs"] += [pair | study.scores(counts) for pair, counts in results]
        rows["confusion"] += study.pooled_confusion(results, CLASSES)
        adp = {name: study.prepare(each, ranking) for name, each in halves.items()}
        rows["adp"] += study.pooled_confusion(list(study.cross_batch(adp, ranking)), ADP_CLASSES)
        if ranking == "color-map":
            rows["references"] = list(study.reference_choices(batches, sizes))
            unseen = fields["monuseg"] + fields["cpm15"]
            rows["guards"] = list(stress(unseen, batches["tnbc"].references[:10]))
    tables = {name: pd.DataFrame(table) for name, table in rows.items()}
    variants = tables["pairs"].groupby(["normalization", "level"], sort=False)
    tables["variants"] = variants[list(study.MEASURES)].mean().reset_index()
    tables["t-tests"] = pd.DataFrame(study.t_tests(tables["pairs"], tables["references"]))
    for name, table in tables.items():
        write_table(output / f"color-{name}.csv", table.round(4).to_dict("records"))
    figures.draw_variants(tables["pairs"], output / "color-variants.png")
    figures.draw_references(tables["references"], output / "color-references.png")
    figures.draw_confusion(tables["confusion"], output / "color-confusion.png")
    print(tables["variants"].round(3).to_string(index=False))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.color", description=__doc__)
    parser.add_argument("--reduced", action="store_true", help="a few small fields of each batch")
    parser.add_argument("-o", "--output", type=Path, default=Path("build/experiments"))
    options = parser.parse_args()
    if not os.environ.get("HEMALUM_DATA"):
        parser.error("set HEMALUM_DATA to the folder of public sets")
    with threadpool_limits(1):  # sums in a fixed order give the same tables on any number of cores
        run(Path(os.environ["HEMALUM_DATA"]), options.output, reduced=options.reduced)


if __name__ == "__main__":
    main()
