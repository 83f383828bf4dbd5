"""A table of nuclei as other tools take it: pandas, Parquet, AnnData and GeoPandas."""

import csv
import importlib
import os
import warnings
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import orjson

from hemalum import __version__
from hemalum.core.arrays import Array
from hemalum.core.errors import HemalumError, UsageError
from hemalum.io.files import atomic
from hemalum.io.tables import plain_cell

if TYPE_CHECKING:
    import pandas as pd

CSV, PARQUET, GEOJSON = "nuclei.csv", "nuclei.parquet", "nuclei.geojson"
WORDS = ("type", "class", "region", "zone")  # text, even where it is empty or looks like a number
NUMBERED = ("id", "grade", "piece")  # numbers that measure nothing
FLAGS = ("counted", "at_edge")
ROW_GROUP = 2**17  # rows of a Parquet file that are held while it is written


def nucleus_columns(path: Path) -> list[str]:
    """The header of a `nuclei.csv`."""
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        return next(csv.reader(file), [])


def read_nuclei(path: Path, columns: Collection[str] | None = None) -> "pd.DataFrame":
    """`id`, and those of `columns` that a `nuclei.csv` has. The others are never held."""
    import pandas as pd

    header = nucleus_columns(path)
    if "id" not in header:
        raise HemalumError(f"{path} is not as hemalum wrote it: it has no column id")
    try:
        nuclei = pd.read_csv(
            path,
            usecols=[name for name in header if columns is None or name in {"id", *columns}],
            dtype=dict.fromkeys(WORDS, "category"),
            keep_default_na=False,  # a region may be named NA
            na_values=[""],
        )
    except ValueError as error:
        raise HemalumError(f"{path} is not as hemalum wrote it: {error}") from error
    words = {
        name: nuclei[name].cat.rename_categories(plain_cell) for name in WORDS if name in nuclei
    }
    return nuclei.assign(**words)


def refresh_parquet(folder: Path) -> None:
    """Make `nuclei.parquet` from the `nuclei.csv` in `folder`, unless it was made from this one."""
    source, target = folder / CSV, folder / PARQUET
    if not source.is_file():
        return
    changed = source.stat().st_mtime_ns
    if not target.exists() or target.stat().st_mtime_ns != changed:
        _write_parquet(folder)
        os.utime(target, ns=(changed, changed))


def _write_parquet(folder: Path) -> None:
    from arro3 import io
    from arro3.core import DataType, Schema

    def column_type(name: str, seen: DataType) -> DataType:
        """The same in every file of a cohort, even one with no rows."""
        if name in WORDS or DataType.is_string(seen):  # as an array's `piece` is
            return DataType.string()
        if name in FLAGS or DataType.is_boolean(seen):
            return DataType.bool()
        return DataType.int64() if name in NUMBERED else DataType.float64()

    seen = io.infer_csv_schema(folder / CSV, has_header=True, max_records=100)
    fields = map(seen.field, seen.names)
    schema = Schema([field.with_type(column_type(field.name, field.type)) for field in fields])
    with atomic(folder / PARQUET) as partial:
        rows = io.read_csv(folder / CSV, schema, has_header=True)
        io.write_parquet(rows, partial, compression="zstd(1)", max_row_group_size=ROW_GROUP)


def read_outlines(path: Path) -> Iterator[tuple[int, Array]]:
    """Each nucleus's `id` and ring in a `nuclei.geojson`, which has a line for each."""
    with path.open("rb") as file:
        for line in file:
            if line.startswith(b'{"type":"Feature",'):
                feature = orjson.loads(line.rstrip(b",\r\n"))
                ring = feature.get("nucleusGeometry", feature["geometry"])["coordinates"][0]
                yield int(feature["properties"]["measurements"]["id"]), np.array(ring)


def to_anndata(nuclei: "pd.DataFrame", mpp: float | Array | None) -> Any:
    """Measurements as `X`, other columns as `obs`, and centroids in µm as `obsm["spatial"]`.

    `mpp` is one pixel size, or each nucleus's.
    """
    anndata = require_extra("anndata")
    import pandas as pd

    # A column that some nuclei lack stays out of X, since one NaN stops PCA and its like.
    measured = [
        name
        for name, column in nuclei.items()
        if column.dtype.kind in "fiu" and name not in ("x", "y", *NUMBERED) and not column.hasnans
    ]
    obs = nuclei.drop(columns=measured)
    for name, column in obs.items():
        if column.dtype.kind == "O":  # plain categories are what every .h5ad version stores
            words = column.astype("category").cat
            names = words.categories.astype(str).astype(object)
            obs[name] = pd.Categorical.from_codes(words.codes, names)
    ids = nuclei["id"].astype(str)
    names = nuclei["name"].astype(str) + ":" + ids if "name" in nuclei else ids
    obs.index = pd.Index(names, dtype=object).rename(None)
    scale = np.reshape(np.nan if mpp is None else mpp, (-1, 1))
    return anndata.AnnData(
        nuclei[measured].to_numpy(np.float32),
        obs=obs,
        var=pd.DataFrame(index=pd.Index(measured, dtype=object)),
        obsm={"spatial": nuclei[["x", "y"]].to_numpy(np.float64) * scale},
        uns={"hemalum": {"version": __version__, "spatial_unit": "µm"}},
    )


def warn_unless_known(name: str, mpp_source: str) -> None:
    if mpp_source not in ("file", "option"):
        warnings.warn(f"the pixel size of {name} is {mpp_source}, and so are its µm", stacklevel=3)


def to_geopandas(nuclei: "pd.DataFrame", outlines: Sequence[Array]) -> Any:
    """The table with each nucleus's outline as its geometry."""
    geopandas = require_extra("geopandas")
    import shapely

    ring = np.repeat(np.arange(len(outlines)), [len(points) for points in outlines])
    points = np.concatenate([np.empty((0, 2)), *outlines])
    shapes = shapely.polygons(shapely.linearrings(points, indices=ring)) if len(ring) else []
    return geopandas.GeoDataFrame(nuclei, geometry=shapes, copy=True)


def require_extra(name: str) -> Any:
    """Import a library that the extra of the same name installs."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise UsageError(f'this export needs {name}: pip install "hemalum[{name}]"') from error
