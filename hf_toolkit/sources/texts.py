"""Tables of texts: headlines, tweets or any other rows with a text and, usually, a time."""

from collections import deque
from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_toolkit.arrays import TIMESTAMP
from hf_toolkit.progress import note
from hf_toolkit.sources.account import Fault, FileAccount
from hf_toolkit.sources.cleaning import Cleaning, tidy_texts
from hf_toolkit.sources.columns import Role
from hf_toolkit.sources.formats import Paths, open_tables
from hf_toolkit.sources.frames import PANDAS_INDEX
from hf_toolkit.sources.table import Rows, Table, as_mask
from hf_toolkit.sources.threads import map_ahead
from hf_toolkit.sources.times import Mask, TimeColumn, Times, later_of, midnights_are_dates
from hf_toolkit.sources.zones import UTC, named_zone

TEXT = Role(
    "text",
    (
        "full_text",
        "text headline title tweet tweet_text",
        "texts headlines titles tweets news_title content raw_content body message sentence news",
    ),
    "--text-column",
)
TIME = Role(
    "time",
    (
        "published_at published pub_date published_date publish_date date_published published_on time_published",
        "time timestamp datetime created_at created_utc posted_at news_datetime",
        "date",
    ),
    "--time-column",
)
SOURCE = Role(
    "source", ("publisher", "source", "source_name", "outlet", "site", "domain", "source_domain"), "--source-column"
)
SUMMARY = Role("summary", ("summary", "description"), "--summary-column")
COINS = Role("coins", ("currencies", "instruments", "coins", "coin", "tickers", "ticker", "symbols", "symbol"))
_ID = Role("id", ("id", "tweet_id"))
_FIRST_SEEN, _BACKLOG = Role("first_seen", ("first_seen",)), Role("backlog", ("backlog",))
LONGEST_TEXT = 100_000
"""In characters. A long article has a fifth of that."""
Chosen = Mapping[str, str | None]
"""The columns that the user named, by role."""


@dataclass(frozen=True)
class TextBatch:
    cells: dict[str, pa.Array]
    """By role, for the columns that the file has. A readable `text` is null if cleaning left nothing of it."""
    times: Times | None
    backlog: Mask
    readable: Mask
    unreadable: pa.Table
    done: float
    """The share of the file read so far."""

    def column(self, role: str) -> pa.Array:
        return self.cells[role] if role in self.cells else pa.nulls(len(self.readable), pa.string())


class TextFile:
    """A table of texts with its columns found. Opening it counts no rows.

    A `timed` file must have times. One that is not may be a lone column of any name. `extra` roles are read too.
    """

    def __init__(self, table: Table, chosen: Chosen, zone: str | None, timed: bool, extra: tuple[Role, ...]) -> None:
        self._table = table
        lone = len(table.columns) == 1 and not (chosen.get("text") or timed)
        text = table.columns[0] if lone else TEXT.require(table, chosen.get("text"))
        time = TIME.find(table, chosen.get("time"))
        wider = replace(table, columns=(*table.columns, *sorted(table.more_columns() - set(table.columns))))

        def optional(role: Role) -> str | None:
            named = chosen.get(role.noun)
            return (None if named else role.find(table)) or role.find(wider, named)

        seen = None if chosen.get("time") else optional(_FIRST_SEEN)
        if not (time or seen) and timed:
            time = PANDAS_INDEX if PANDAS_INDEX in table.columns else TIME.require(table)
        self._clocks = [TimeColumn(table, name, zone) for name in (time, seen) if name]
        found = {role.noun: optional(role) for role in (SOURCE, SUMMARY, _BACKLOG, *extra)}
        self.columns = {"text": text} | {role: name for role, name in found.items() if name and name != text}
        when = " or, if later, ".join(" + ".join(clock.columns) for clock in self._clocks)
        self.account = FileAccount(table.name, {"text": text} | ({"time": when} if when else {}), zone or UTC)
        self.account.columns |= self.columns
        self._exact_hours = np.zeros(24, np.int64)

    def reopened(self) -> "TextFile":
        """The same file, with nothing counted yet."""
        other = copy(self)
        other.account = FileAccount(self.account.name, self.account.columns, self.account.zone)
        other._exact_hours = np.zeros(24, np.int64)
        return other

    def batches(self, cleaning: Cleaning = None) -> Iterator[TextBatch]:
        """Every row, in the file's order. Reading them fills `account`."""
        columns = [*(name for clock in self._clocks for name in clock.columns), *self.columns.values()]
        for rows, cells, times, faults in map_ahead(
            lambda rows: self._parse(rows, cleaning), self._table.read(columns)
        ):
            readable, unreadable = self.account.sift(rows, faults)
            if times:
                self.account.zoneless += int(times.zoneless[readable].sum())
                self._exact_hours += np.bincount(times.exact_hour[readable] + 1, minlength=25)[1:]
            backlog = np.zeros(len(readable), bool)
            if "backlog" in cells:
                backlog = as_mask(pc.is_in(pc.ascii_lower(cells["backlog"]), pa.array(["true", "1", "yes"])))
            yield TextBatch(cells, times, backlog, readable, unreadable, rows.done)

    def _parse(
        self, rows: Rows, cleaning: Cleaning
    ) -> tuple[Rows, dict[str, pa.Array], Times | None, dict[str, Fault]]:
        cells = {role: rows.cells[name] for role, name in self.columns.items()}
        cells, faults = clean_cells(cells, self.columns["text"], cleaning)
        times = reduce(later_of, (clock.parse(rows) for clock in self._clocks)) if self._clocks else None
        if times:
            faults[f"no readable time in {self.account.columns['time']!r}"] = ~times.readable, times.written
        return rows, cells, times, faults

    @property
    def midnights_are_dates(self) -> bool:
        """Known once every batch has been read."""
        return midnights_are_dates(self._exact_hours, self.account.rows - self.account.unreadable)


def clean_cells(
    cells: dict[str, pa.Array], name: str, cleaning: Cleaning
) -> tuple[dict[str, pa.Array], dict[str, Fault]]:
    """Cells by role, with the text and the summary cleaned, and the faults of the text, whose column is `name`."""
    text = cells["text"]
    too_long = as_mask(pc.greater(pc.binary_length(text), LONGEST_TEXT))
    if too_long.any():
        too_long = as_mask(pc.greater(pc.utf8_length(text), LONGEST_TEXT))
        cells = cells | {"text": pc.if_else(too_long, None, text)}
    faults = {
        f"no text in {name!r}": (as_mask(text.is_null()), text),
        f"a text of over {LONGEST_TEXT:,} characters": (too_long, text),
    }
    steps = {"text": cleaning, "summary": cleaning, "source": None}
    return cells | {role: tidy_texts(cells[role], steps[role]) for role in steps.keys() & cells.keys()}, faults


def open_texts(
    given: Paths, chosen: Chosen, timezone: str | None, *, timed: bool = True, extra: tuple[Role, ...] = ()
) -> list[TextFile]:
    zone = named_zone(timezone, "--timezone")
    roles = (TEXT, TIME, SOURCE, SUMMARY, _ID, _FIRST_SEEN)
    expected = [name for role in roles for name in role.names(chosen.get(role.noun))]
    tables = open_tables(given, expected, "--texts", ("data", "other_texts"))
    return [TextFile(table, chosen, zone, timed, extra) for table in tables]


def stream_texts(
    path: Paths,
    *,
    text_column: str | None = None,
    time_column: str | None = None,
    summary_column: str | None = None,
    timezone: str | None = None,
    batch_rows: int = 8192,
) -> Iterator[pa.RecordBatch]:
    """Every row in its order, in flat memory: `text`, and any of `time`, `id`, `source` and `summary` that exist.

    Times are those that `build` would store, and texts are tidy but not cleaned. Both are null where unreadable. A row
    that cannot be split into cells is all null, and a note says so. A missing file or column is refused at once.
    """
    chosen = {"text": text_column, "time": time_column, "summary": summary_column}
    files = open_texts(path, chosen, timezone, timed=False, extra=(_ID,))
    roles = [
        role for role in ("text", "time", "id", "source", "summary") if any(role in f.account.columns for f in files)
    ]
    return (batch for file in files for batch in _stream(file, roles, batch_rows))


def _stream(file: TextFile, roles: list[str], batch_rows: int) -> Iterator[pa.RecordBatch]:
    @cache
    def midnights_are_dates() -> bool:
        """It takes a pass over the whole file, so it waits until a midnight turns up."""
        survey = file.reopened()
        deque(survey.batches(), maxlen=0)
        return survey.midnights_are_dates

    for batch in file.batches():
        columns = {role: batch.column(role) for role in roles}
        if times := batch.times:
            whole_day = times.date_only
            if (midnight := times.exact_hour == 0).any() and midnights_are_dates():
                whole_day = whole_day | midnight
            instants = np.where(whole_day, times.day_end, times.instant)
            columns["time"] = pa.array(instants, TIMESTAMP, mask=~times.readable)
        elif "time" in roles:
            columns["time"] = pa.nulls(len(batch.readable), TIMESTAMP)
        for start in range(0, len(batch.readable), batch_rows):
            yield pa.record_batch(columns).slice(start, batch_rows)
    account = file.account
    if account.unreadable:
        note(f"{account.name}: {account.unreadable:,} rows lack a text or a time; the first is {account.first_fault}.")
