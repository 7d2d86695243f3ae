"""The market-aware chance of a strong move, for texts being scored."""

import zlib
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from hf_toolkit.arrays import Floats, Instants, as_datetimes
from hf_toolkit.clock import WEEK, format_instant, parse_duration
from hf_toolkit.dataset.candles import Candles
from hf_toolkit.dataset.market import Market, candle_kind
from hf_toolkit.errors import UserError
from hf_toolkit.progress import note
from hf_toolkit.sources.formats import Paths
from hf_toolkit.sources.prices import read_prices
from hf_toolkit.walkforward.readout import MarketAware, Readout


class MarketState:
    """Recent prices, checked against those that a model was trained with."""

    def __init__(self, facts: dict[str, Any], prices: Paths, timezone: str | None = None) -> None:
        if "market" not in facts:
            raise UserError(
                f"Prices serve the chance of a strong move, which a {facts['task']} model lacks. Leave them out."
            )
        self._readout, self._aware = Readout.from_facts(facts), MarketAware.from_facts(facts["market"])
        self._horizon = parse_duration(facts["horizon"])
        self._candles = candles = Candles.from_table(read_prices(prices, timezone).table)
        if candle_kind(candles) != facts["candles"]:
            raise UserError(
                f"The prices are {candle_kind(candles)}, but the model learnt from {facts['candles']}. Give those."
            )
        self.end = int(candles.start[-1]) + candles.step
        if self.end - candles.start[0] < WEEK:
            raise UserError("The prices span less than the 7 days that the market's state is read from. Give more.")
        self._market = Market(candles, self._horizon)
        self._noted = False

    def digest(self) -> int:
        return zlib.crc32(self._candles.start.tobytes() + self._candles.close.tobytes())

    def p_strong(self, text_p_strong: Floats, times: Instants, timed: np.ndarray) -> Floats:
        """NaN for a row with no time, or whose time lacks a week of prices before it or a fresh candle."""
        candles, fit = self._candles, self._readout.calibrations[0]
        times = np.where(timed, times, self.end)
        age = times - candles.start[candles.last_ended(times)] - candles.step
        covered = timed & (times - candles.start[0] >= WEEK) & (age <= self._horizon)
        if (timed & ~covered).any() and not self._noted:
            self._noted = True
            note(
                f"p_strong_market is empty for texts such as that of {format_instant(times[timed & ~covered][0])}: "
                "it needs prices for the 7 days up to a text."
            )
        market = pd.DataFrame(self._market.at(times)).assign(time=as_datetimes(times))
        z = (logit(text_p_strong) - fit.intercept) / fit.slope
        return np.where(covered, self._aware.probability(self._readout.task, market, z), np.nan)
