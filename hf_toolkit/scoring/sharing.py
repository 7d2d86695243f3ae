"""Scoring under `accelerate launch`: every process reads all the rows, and scores its share."""

from collections.abc import Callable

import pandas as pd

from hf_toolkit.engine.faults import peer_died
from hf_toolkit.engine.processes import Processes
from hf_toolkit.errors import UserError


def shared(processes: Processes, score: Callable[[pd.DataFrame], pd.DataFrame], table: pd.DataFrame) -> pd.DataFrame:
    """`score(table)`, on every process."""
    if table.empty:
        return score(table)
    own = score(table.iloc[processes.index :: processes.count])
    try:
        scores = pd.concat(processes.from_each(own)).sort_index()
    except RuntimeError as error:
        if peer_died(error):
            raise UserError("Another process of this job has ended. Launch them all again, on one input.") from error
        raise
    if not scores["text"].equals(table["text"].astype("str")):
        raise UserError("The processes read different texts. Give every machine the same --input.")
    return scores
