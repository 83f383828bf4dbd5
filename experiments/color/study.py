"""Train on one batch and test on another, with each variant of the method."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy.stats import ttest_rel

from experiments.color.batches import Field
from hemalum.color.discriminant import best_class
from hemalum.color.lookup import ColorCounts, as_pixels
from hemalum.color.quantiles import Ranking
from hemalum.color.references import (
    LabelledColors,
    Reference,
    count_labelled,
    make_reference,
    refit,
    select_references,
    vote,
)
from hemalum.color.segmentation import BITS, RANKING
from hemalum.core.arrays import Array
from hemalum.metrics.pixels import accuracy, class_dice

Row: TypeAlias = dict[str, Any]

RANKINGS: tuple[Ranking, ...] = ("none", "all-pixels", "color-map", RANKING)
LEVELS = ("L1", "L2")
CLASS_COUNT = 3
MEASURES = ("nuclei_dice", "nuclei_accuracy", "model_labelled_accuracy")
PUBLISHED = {"none": (0.32, 0.39), "all-pixels": (0.79, 0.82), "color-map": (0.82, 0.85)}
COMPARISONS = (
    (("all-pixels", "L2"), ("none", "L2")),
    (("color-map", "L2"), ("none", "L2")),
    (("color-map", "L1"), ("all-pixels", "L1")),
    (("color-map", "L2"), ("all-pixels", "L2")),
    (("color-map", "L2"), ("color-map", "L1")),
    (("all-pixels", "L2"), ("all-pixels", "L1")),
    ((RANKING, "L2"), ("color-map", "L2")),
)


class Batch(NamedTuple):
    """A batch under one ranking: its counted images, and all their references, best first."""

    images: list[LabelledColors]
    references: list[Reference]


def prepare(fields: Sequence[Field], ranking: Ranking) -> Batch:
    bits = BITS if ranking == RANKING else 8
    images = [count_labelled(*field, ranking, bits=bits) for field in fields]
    references = [make_reference(image, CLASS_COUNT) for image in images]
    return Batch(images, select_references(references, images, ranking, keep=len(images)))


def confusions(references: Sequence[Reference], test: Batch, ranking: Ranking) -> Array:
    """Pixel counts by level (L1, L2), test image, true class and found class."""
    counts = np.empty((len(LEVELS), len(test.images), CLASS_COUNT**2), np.int64)
    for number, image in enumerate(test.images):
        first = vote(image.colors, image.histograms, references, ranking)
        discriminant = refit(ColorCounts(image.colors, image.counts), first, CLASS_COUNT)
        for level, found in enumerate((first, best_class(as_pixels(image.colors), discriminant))):
            pairs = image.labels * CLASS_COUNT + found
            counts[level, number] = np.bincount(pairs, image.counts, CLASS_COUNT**2)
    return counts.reshape(len(LEVELS), -1, CLASS_COUNT, CLASS_COUNT)


def scores(counts: Array) -> Row:
    """Means over images, from each one's confusion. The first two rest on real truth alone."""
    binary = np.add.reduceat(np.add.reduceat(counts, [0, 1], axis=1), [0, 1], axis=2)
    means = (
        np.nanmean([class_dice(each)[0] for each in binary]),
        np.mean([accuracy(each) for each in binary]),
        np.mean([accuracy(each) for each in counts]),
    )
    return dict(zip(MEASURES, map(float, means), strict=True))


def cross_batch(batches: dict[str, Batch], ranking: Ranking) -> Iterator[tuple[Row, Array]]:
    """Each ordered pair and level, with its confusions under the best ten references."""
    for train, test in itertools.permutations(batches, 2):
        by_level = confusions(batches[train].references[:10], batches[test], ranking)
        for level, counts in zip(LEVELS, by_level, strict=True):
            yield {"normalization": ranking, "level": level, "train": train, "test": test}, counts


def reference_choices(batches: dict[str, Batch], sizes: Sequence[int]) -> Iterator[Row]:
    """Color map at L2, with the best, a random and the worst references of each batch."""
    random = np.random.default_rng(0)
    for train, test in itertools.permutations(batches, 2):
        ranked = batches[train].references
        shuffled = [ranked[i] for i in random.permutation(len(ranked))]
        for choice, order in (("best", ranked), ("random", shuffled), ("worst", ranked[::-1])):
            for size in sizes if choice == "best" else (1, 10):
                counts = confusions(order[:size], batches[test], "color-map")[1]
                yield {"choice": choice, "references": size, "train": train, "test": test} | scores(
                    counts
                )


def pooled_confusion(results: Sequence[tuple[Row, Array]], classes: Sequence[str]) -> Iterator[Row]:
    """From `cross_batch`: for each level and true class, the share given to each class."""
    for level in LEVELS:
        pooled = np.sum(
            [counts.sum(axis=0) for pair, counts in results if pair["level"] == level], axis=0
        )
        variant = {"normalization": results[0][0]["normalization"], "level": level}
        for name, row in zip(classes, pooled, strict=True):
            yield variant | {"truth": name} | dict(zip(classes, row / row.sum(), strict=True))


def t_tests(pairs: pd.DataFrame, choices: pd.DataFrame) -> Iterator[Row]:
    """Two-sided paired t-tests over the ordered pairs of batches."""
    groups = dict(iter(pairs.groupby(["normalization", "level"])))
    groups |= dict(iter(choices.groupby(["choice", "references"])))
    against_ten = [(key, ("best", 10)) for key in groups if key[0] in set(choices.choice)]
    for first, second in (*COMPARISONS, *against_ten):
        for measure in MEASURES if first != second else ():
            ours, theirs = (groups[key][measure].to_numpy() for key in (first, second))
            yield {
                "variant": "{} {}".format(*first),
                "against": "{} {}".format(*second),
                "measure": measure,
                "difference": np.mean(ours - theirs),
                "wins": np.count_nonzero(ours > theirs),
                "pairs": len(ours),
                "p": ttest_rel(ours, theirs).pvalue if (ours != theirs).any() else 1.0,
            }
