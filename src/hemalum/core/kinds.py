"""The kinds of result."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any


class ResultKind(StrEnum):
    """Each is the name of the command that makes it."""

    SEGMENT = "segment"
    NUCLEI = "nuclei"
    SCORE = "score"
    REGIONS = "regions"
    NORMALIZE = "normalize"

    @classmethod
    def of(cls, record: Mapping[str, Any]) -> "ResultKind":
        """The kind of a `result.json`."""
        return cls(record["command"].split()[0])
