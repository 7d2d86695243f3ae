"""Someone else's labelled corpus or timed predictions, as one frame for the audit."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from hf_toolkit.dataset.store import LABELLED
from hf_toolkit.errors import UserError
from hf_toolkit.runs import PREDICTIONS
from hf_toolkit.sources.account import too_many
from hf_toolkit.sources.columns import Role
from hf_toolkit.sources.formats import open_tables
from hf_toolkit.sources.labelled import LABEL, SPLIT, own_split, read_splits, read_values
from hf_toolkit.sources.table import Table, shown
from hf_toolkit.sources.texts import TEXT, TIME
from hf_toolkit.sources.times import TimeColumn, midnights_are_dates

ROLES = {
    "text": TEXT,
    "time": TIME,
    "label": LABEL,
    "split": SPLIT,
    "score": Role(
        "score",
        ("p_up", "score", "prediction pred y_pred predicted forecast", "probability prob signal"),
        "--score-column",
    ),
    **{name: Role(name, (name,)) for name in ("fold", "file_number", "past_return", "past_return_24h")},
}


@dataclass(frozen=True)
class Corpus:
    rows: pd.DataFrame
    """In the file's order, with a column for each role found. `time` is in microseconds, beside `date_only`."""
    columns: dict[str, str]
    """The file's own name for each role."""
    unreadable: int


def read_corpus(path: Path, chosen: dict[str, str | None], timezone: str | None, own: bool) -> Corpus:
    """In our `own` datasets and runs, a midnight is never a bare date."""
    frames, unreadable = [], 0
    columns: dict[str, str] = {}
    expected = [name for role, found in ROLES.items() for name in found.names(chosen.get(role))]
    source = path / PREDICTIONS if (path / PREDICTIONS).is_file() else path
    for table in open_tables(source, expected, "audit", [LABELLED]):
        named = {role: name for role, found in ROLES.items() if (name := found.find(table, chosen.get(role)))}
        frame, lost = _frame(table, named, timezone, own)
        if "split" not in frame and table.name != source.name and (split := own_split(table)):
            frame["split"] = split
        frames.append(frame)
        columns, unreadable = columns | named, unreadable + lost
    rows = pd.concat(frames, ignore_index=True)
    if not {"label", "score"} & columns.keys():
        raise UserError(
            f"{path.name} has no column of labels or scores. Name one with --label-column or --score-column."
        )
    if too_many(unreadable, len(rows) + unreadable):
        raise UserError(
            f"{unreadable:,} rows of {path.name} cannot be read, and {len(rows):,} can. Check its times and cells."
        )
    return Corpus(rows, columns, unreadable)


def _frame(table: Table, named: dict[str, str], timezone: str | None, own: bool) -> tuple[pd.DataFrame, int]:
    clock = TimeColumn(table, named["time"], timezone) if "time" in named else None
    wanted = list(dict.fromkeys([*named.values(), *(clock.columns if clock else ())])) or [table.columns[0]]
    parts = []
    for rows in table.read(wanted):
        part = pd.DataFrame({role: rows.cells[name].to_pandas() for role, name in named.items()})
        part["readable"] = rows.broken.is_null().to_numpy(zero_copy_only=False)
        if clock:
            times = clock.parse(rows)
            part = part.assign(
                time=times.instant, day_end=times.day_end, date_only=times.date_only, hour=times.exact_hour
            )
            part["readable"] &= times.readable
        parts.append(part)
    if not parts:
        raise UserError(f"{table.name} has a header and no rows. Export it again.")
    read = pd.concat(parts, ignore_index=True)
    frame = read[read.pop("readable")]
    if clock:
        hours, day_end = frame.pop("hour"), frame.pop("day_end")
        if not own and midnights_are_dates(np.bincount(hours + 1, minlength=25)[1:], len(frame)):
            frame["date_only"] |= hours == 0
        frame["time"] = frame["time"].mask(frame["date_only"], day_end)
    for role in named.keys() - {"text", "time", "split", "fold"}:
        frame[role] = read_values(table, named[role], frame[role])
    if "score" in named:
        _check_scores(table, named["score"], frame["score"])
    if "split" in frame:
        frame["split"] = read_splits(table, frame["split"])
    return frame, len(read) - len(frame)


def _check_scores(table: Table, name: str, scores: pd.Series) -> None:
    if not pd.api.types.is_numeric_dtype(scores):
        example = shown(scores[pd.to_numeric(scores, errors="coerce").isna()].dropna().iloc[0])
        raise UserError(
            f"Column {name!r} of {table.name} has {example}, which is no score. Name another with --score-column."
        )
