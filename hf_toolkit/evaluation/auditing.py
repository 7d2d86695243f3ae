"""`audit`: look for leaks in anyone's corpus, and judge anyone's predictions."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hf_toolkit.arrays import as_datetimes
from hf_toolkit.clock import DAY, format_day, format_duration, parse_duration
from hf_toolkit.dataset.candles import Candles
from hf_toolkit.dataset.labels import label
from hf_toolkit.dataset.market import PAST_RETURNS, log_price, past_return
from hf_toolkit.dataset.periods import last_instants
from hf_toolkit.dataset.store import DATASET, Dataset
from hf_toolkit.errors import UserError
from hf_toolkit.evaluation.backtest import Costs, backtest
from hf_toolkit.evaluation.blocks import Blocks
from hf_toolkit.evaluation.corpus import read_corpus
from hf_toolkit.evaluation.echo import echo
from hf_toolkit.evaluation.leaks import Finding, run_checks
from hf_toolkit.evaluation.metrics import Figures
from hf_toolkit.evaluation.outputs import hits, ranking
from hf_toolkit.evaluation.sentences import explain_backtest, explain_output
from hf_toolkit.evaluation.verdict import decide, guarded_skill_test, return_controls
from hf_toolkit.runs import RUN, Run
from hf_toolkit.settings import FEE, SLIPPAGE
from hf_toolkit.sources.formats import Paths
from hf_toolkit.sources.prices import read_prices
from hf_toolkit.walkforward.folds import purge_length

_TOO_GOOD_AUC = 0.6


@dataclass(frozen=True)
class Audit:
    rows: int
    unreadable: int
    columns: dict[str, str]
    """The column taken for each role."""
    findings: list[Finding]
    judgement: Figures | None
    """Of the scores against the move that followed, if there were scores, times and prices."""

    @property
    def leaks(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.status == "leak"]


def audit(
    path: str | Path,
    *,
    prices: Paths | None = None,
    horizon: str | None = None,
    score_column: str | None = None,
    label_column: str | None = None,
    split_column: str | None = None,
    text_column: str | None = None,
    time_column: str | None = None,
    timezone: str | None = None,
    prices_timezone: str | None = None,
    fee: float = FEE,
    slippage: float = SLIPPAGE,
) -> Audit:
    """Audit a table, a folder of tables named for their splits, class folders (zipped or not), a dataset or a run."""
    own = _own_facts(Path(path).expanduser())
    span, costs = parse_duration(horizon or own.get("horizon") or "1h"), Costs(fee, slippage)
    chosen = {
        "score": score_column,
        "label": label_column,
        "split": split_column,
        "text": text_column,
        "time": time_column,
    }
    corpus = read_corpus(Path(path).expanduser(), chosen, timezone, bool(own))
    rows, judgement = corpus.rows, None
    if prices:
        if "time" not in rows:
            raise UserError(f"{Path(path).name} has no times to set beside the prices. Name them with --time-column.")
        candles = Candles.from_table(read_prices(prices, prices_timezone).table)
        rows = _with_prices(rows, candles, span, own)
        if len(unseen := _unseen_rows(rows, span)):
            judgement = _judge(unseen, candles, span, costs)
    findings = run_checks(rows, span, priced=bool(prices))
    if prices and not judgement:
        detail = "It needs scores of direction, on rows outside training that have a price and a usable time."
        findings.append(Finding("verdict", "skipped", detail))
    if judgement and judgement["verdict"] == "skill" and judgement["ranking"]["model"]["value"] > _TOO_GOOD_AUC:
        detail = (
            "The scores foretell the move better than markets usually allow. Check that no time is stated too early."
        )
        findings.append(Finding("too_good", "warning", detail))
    return Audit(len(rows), corpus.unreadable, corpus.columns, findings, judgement)


def _own_facts(path: Path) -> dict[str, Any]:
    if DATASET.matches(path):
        return Dataset.open(path).facts
    return Run.open(path).facts if RUN.matches(path) else {}


def _with_prices(rows: pd.DataFrame, candles: Candles, horizon: int, own: dict[str, Any]) -> pd.DataFrame:
    times = rows["time"].to_numpy()
    labels = label(candles, last_instants(times, own), horizon, parse_duration(own.get("delay") or "0s"))
    if np.isnan(labels.forward_return).all():
        raise UserError(
            f"The prices ({format_day(candles.start[0])} to {format_day(candles.start[-1])}) do not cover the rows "
            f"({format_day(times.min())} to {format_day(times.max())}). Give prices for those dates."
        )
    spans = dict(zip(PAST_RETURNS, (horizon, DAY), strict=True)) | {
        f"past_return_{format_duration(3 * horizon)}": 3 * horizon
    }
    return rows.assign(**labels._asdict(), **{name: past_return(candles, times, span) for name, span in spans.items()})


def _unseen_rows(rows: pd.DataFrame, horizon: int) -> pd.DataFrame:
    """Those that can be judged: of the test split, or else the validation split, with a score and a label."""
    if "score" not in rows:
        return rows[:0]
    if "split" in rows:
        rows = rows[rows["split"] == ("test" if (rows["split"] == "test").any() else "validation")]
    return rows[~rows["date_only"] | (horizon >= DAY)].dropna(subset=["score", "forward_return"])


def _judge(rows: pd.DataFrame, candles: Candles, horizon: int, costs: Costs) -> Figures:
    """As a report judges direction, but against our own labels. With no validation rows there is no abstaining."""
    rows = rows.sort_values("time", kind="stable", ignore_index=True)
    times, scores, rises = (
        rows["time"].to_numpy(),
        rows["score"].to_numpy(),
        (rows["forward_return"] > 0).to_numpy(float),
    )
    blocks = Blocks(times, purge_length(times, rows["exit_time"].to_numpy()))
    folds = pd.factorize(rows["fold"])[0] if "fold" in rows else np.zeros(len(rows), int)
    if scores.min() >= 0 and scores.max() > 1:
        raise UserError(
            f"The scores run from {scores.min():g} to {scores.max():g}, so nothing shows which of them mean a fall. "
            "Give chances of a rise from 0 to 1, or scores that are negative for a fall."
        )
    leans = scores - (0.5 if scores.min() >= 0 else 0)
    controls = return_controls(rows[list(PAST_RETURNS)].to_numpy())
    test = guarded_skill_test(rises, scores, controls, log_price(candles, times), folds, blocks)
    decide([test], is_forecast=True)
    rows = rows.assign(**{name: as_datetimes(rows[name].to_numpy()) for name in ("time", "entry_time", "exit_time")})
    judged = {
        "verdict": test.pop("verdict"),
        "conditional": False,
        "test": test,
        "ranking": {"metric": "auc", "model": ranking(rises, scores, folds, True, blocks)},
        "accuracy": blocks.mean(hits(rises, leans)),
        "base_rate": float(rises.mean()),
        "echo": echo(rows, scores, candles, horizon, False, blocks),
        "backtest": {"coverage": 1, **asdict(costs), **backtest(rows, np.sign(leans), candles, costs, blocks)},
    }
    return judged | {
        "summary": [explain_output("direction", judged, "forward_return"), explain_backtest(judged["backtest"])]
    }
