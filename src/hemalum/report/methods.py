"""`methods.md`: a paragraph for a paper, from the settings that each result really had."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from hemalum.core.kinds import ResultKind
from hemalum.io.files import write_bytes
from hemalum.io.results import METHODS, Record
from hemalum.report.citations import as_text, cited_in
from hemalum.report.method_steps import steps
from hemalum.scoring.counting import TOO_LITTLE_TUMOR

BEGIN = "<!-- Each run of hemalum rewrites what follows. Your text above or below it is kept. -->"
END = "<!-- End of hemalum's text. -->"


def write_methods(folder: Path, records: Sequence[Record], group: str | None) -> None:
    """Replace the product's own part of the file, or add it to a file that has none."""
    path = folder / METHODS
    earlier = path.read_bytes() if path.exists() else b""
    pattern = re.escape(BEGIN.encode()) + rb".*" + re.escape(END.encode()) + rb"\r?\n?"
    before, *after = re.split(pattern, earlier, maxsplit=1, flags=re.DOTALL)
    ours = f"{BEGIN}\n\n{methods_text(records, group)}\n\n{END}\n".encode(errors="replace")
    before += b"\n" * (before[-1:] not in (b"", b"\n"))
    write_bytes(path, b"".join([before, ours, *after]))


def methods_text(records: Sequence[Record], group: str | None = None) -> str:
    """A step that only some inputs had says how many."""
    done = [record for record in records if record["status"] == "ok"]
    if not done:
        return "# Methods\n\nNo image could be analyzed."
    each = [steps(record) for record in done]
    sentences = [_opening(done, len(records) - len(done))]
    for step in {step: None for own in sorted(each, key=len, reverse=True) for step in own}:
        for text, count in Counter(own[step] for own in each if step in own).most_common():
            sentences.append(text + _share(count, done))
    paragraph = " ".join(f"{sentence}." for sentence in (*sentences, *_closing(done, group)))
    references = "".join(f"\n- {reference}" for reference in cited_in(paragraph))
    return f"# Methods\n\n{paragraph}" + (references and f"\n\n## References\n{references}")


def _opening(done: Sequence[Record], failed: int) -> str:
    versions = " and ".join(sorted({record["version"] for record in done}))
    sizes = sorted({f"{record['mpp']:.3g}" for record in done if record["mpp"]}, key=float)
    span = " to ".join(dict.fromkeys([*sizes[:1], *sizes[-1:]]))
    what = "One image" if len(done) == 1 else f"{len(done)} images"
    scale = f" at {span} µm per pixel" if all(record["mpp"] for record in done) else ""
    text = f"{what}{scale} {'was' if len(done) == 1 else 'were'} analyzed with hemalum {versions}"
    return text + (f"; {failed} more could not be" if failed else "")


def _closing(done: Sequence[Record], group: str | None) -> Iterator[str]:
    parts = [part for record in done for part in (record["figures"], *record["pieces"])]
    if any(TOO_LITTLE_TUMOR in (part.get("counted") or "") for part in parts):
        yield "Where there was too little tumor to score, all nuclei were counted"
    if group:
        of_cells = ResultKind.of(done[0]) in (ResultKind.NUCLEI, ResultKind.SCORE)
        summed = "cell counts" if of_cells else "areas"
        yield f"Results were pooled by {as_text(group)}, by summing their {summed}"
    if reviewed := sum(bool(record["figures"].get("reviewed")) for record in done):
        yield f"The cells were reviewed and corrected by hand{_share(reviewed, done)}"


def _share(count: int, done: Sequence[Record]) -> str:
    return f" (in {count} of {len(done)} images)" if count < len(done) else ""
