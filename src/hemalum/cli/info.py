"""`hemalum info`."""

import json
from typing import Annotated

import typer

from hemalum.cli import options
from hemalum.cli.terminal import complain, say

SOURCES = {"file": "from the file", "option": "as given"}


def info(
    inputs: options.Inputs,
    mpp: options.Mpp = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON list.")] = False,
) -> None:
    """Print each input's size, levels and pixel size."""
    from hemalum.cohort.info import describe
    from hemalum.cohort.inputs import gather_inputs, with_scenes

    rows = []
    for row in map(describe, with_scenes(gather_inputs(inputs, mpp=mpp))):
        rows.append(row)
        if row["status"] == "failed":
            complain(f"{row['path']}: {row['message']}")
        elif not as_json:
            size = row["mpp"] and f"{row['mpp']:.4g} µm, {SOURCES[row['mpp_source']]}"
            levels = ", ".join(f"{level['downsample']:.4g}" for level in row["levels"])
            say(row["path"] + (f", scene {row['scene']}" if "scene" in row else ""))
            say(f"  format      {row['format']}")
            say(f"  size        {row['width']} x {row['height']} pixels")
            say(f"  levels      {len(row['levels'])}, at downsamples {levels}")
            say(f"  pixel size  {size or 'unknown'}")
    if as_json:
        print(json.dumps(rows, indent=2))
    if any(row["status"] == "failed" for row in rows):
        raise typer.Exit(1)
