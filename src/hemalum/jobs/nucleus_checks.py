"""Reasons to doubt a count or a score, in plain words."""

from hemalum.jobs.census import Census

MIN_NUCLEI = 100


def detection_checks(census: Census) -> list[str]:
    return []


def score_checks(census: Census, *, pooled: bool) -> list[str]:
    count = census.store.count
    return [f"Too few nuclei for a reliable score: {count}."] if count < MIN_NUCLEI else []
