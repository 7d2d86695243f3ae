"""A market and its headlines with a known truth, to check that a method finds what is there and nothing else."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.signal import lfilter
from scipy.special import expit

from hf_toolkit.arrays import TIMESTAMP, Floats
from hf_toolkit.clock import DAY, HOUR, MINUTE, SECOND, parse_duration, parse_instant
from hf_toolkit.dataset.candles import Candles
from hf_toolkit.dataset.headlines import PUBLISHERS, headlines
from hf_toolkit.dataset.labels import label
from hf_toolkit.errors import UserError

Effect = Literal["planted", "none", "reacting"]

_STEP = 5 * MINUTE
_PER_HOUR, _PER_DAY = HOUR // _STEP, DAY // _STEP
_LEAD_IN_DAYS = 8
_HOURLY_VOLATILITY = 0.005
_REVERSAL = 0.06
"""The share of each move that the next hour takes back. It is what lets a mere echo look like skill."""
_ECHO_FIDELITY = 0.9


@dataclass(frozen=True)
class Simulation:
    texts: pa.Table
    """`time`, `text` and `source`, and the truth behind each text: `good` and `urgent`."""
    prices: pa.Table

    def write(self, folder: str | Path) -> tuple[Path, Path]:
        """Write the texts and the prices as files that `build` reads, and return their paths."""
        folder = Path(folder).expanduser()
        folder.mkdir(parents=True, exist_ok=True)
        paths = Path(folder, "simulated_headlines.parquet"), Path(folder, "simulated_prices.parquet")
        pq.write_table(self.texts.select(["time", "text", "source"]), paths[0])
        pq.write_table(self.prices.drop_columns("end_time"), paths[1])
        return paths


def simulate(
    effect: Effect = "planted",
    *,
    accuracy: float = 0.6,
    texts: int = 5000,
    days: int = 365,
    horizon: str = "1h",
    strong_threshold: float = 0.005,
    start: str = "2023-01-01",
    seed: int = 0,
    klines: bool = False,
) -> Simulation:
    """Five-minute candles and `texts` headlines. Each headline is good or bad news, and urgent or calm.

    `planted`: its tone matches the sign of the coming move, and its urgency whether that move is strong, each with
    probability `accuracy`. That is the best accuracy that the texts allow.
    `none`: tone and urgency follow moods that last for hours and have nothing to do with prices.
    `reacting`: they describe the move that has just happened, and say nothing that past prices do not.

    With `klines`, the prices have `taker_buy_volume` too: buyers take more of the candles that rise.
    """
    if effect not in ("planted", "none", "reacting") or not 0.5 <= accuracy <= 1 or min(texts, days) < 1:
        raise UserError(
            "Give an effect of planted, none or reacting, an accuracy from 0.5 to 1, and some texts and days."
        )
    generator, span = np.random.default_rng(seed), parse_duration(horizon)
    lead_in, lead_out = _LEAD_IN_DAYS * _PER_DAY + span // _STEP, span // _STEP + 2
    starts = parse_instant(start) + _STEP * np.arange(-lead_in, days * _PER_DAY + lead_out)
    candles = _market(starts, generator)

    intensity = np.exp(1.1 * _wander(days * _PER_DAY, 3 * _PER_HOUR, generator))
    slots = np.sort(generator.choice(len(intensity), texts, p=intensity / intensity.sum()))
    times = np.sort(starts[lead_in + slots] + SECOND * generator.integers(_STEP // SECOND, size=texts))

    if effect == "none":
        moods = (_wander(len(intensity), 6 * _PER_HOUR, generator)[slots] for _ in range(2))
        good, urgent = (mood + generator.normal(size=texts) > 0 for mood in moods)
    else:
        now = candles.start[candles.last_ended(times)] + _STEP
        past = candles.close_at(now) / candles.close_at(now - span) - 1
        move = label(candles, times, span).forward_return if effect == "planted" else past
        faithful = generator.random((2, texts)) < (accuracy if effect == "planted" else _ECHO_FIDELITY)
        good, urgent = (move > 0) == faithful[0], (np.abs(move) > strong_threshold) == faithful[1]

    shares = 1 / np.arange(1, len(PUBLISHERS) + 1)
    written = {
        "time": pa.array(times, TIMESTAMP),
        "text": headlines(good, urgent, generator),
        "source": generator.choice(PUBLISHERS, texts, p=shares / shares.sum()),
    }
    prices = {"time": pa.array(starts, TIMESTAMP), "end_time": pa.array(starts + _STEP, TIMESTAMP)}
    prices |= {name: getattr(candles, name) for name in ("open", "high", "low", "close", "volume")}
    if klines:
        moves = np.log(candles.close / candles.open)
        pressure = moves / np.abs(moves).mean() + generator.normal(size=len(moves))
        prices["taker_buy_volume"] = candles.volume * expit(0.2 * pressure)
    return Simulation(pa.table(written | {"good": good, "urgent": urgent}), pa.table(prices))


def _market(starts: np.ndarray, generator: np.random.Generator) -> Candles:
    """Heavy-tailed moves whose volatility clusters over hours and over weeks, and peaks each afternoon."""
    count = len(starts)
    afternoon = np.cos(2 * np.pi * (starts - 15 * HOUR) / DAY)
    level = 0.3 * _wander(count, 14 * _PER_DAY, generator) + 0.3 * _wander(count, 6 * _PER_HOUR, generator)
    volatility = _HOURLY_VOLATILITY / np.sqrt(_PER_HOUR) * np.exp(level + 0.2 * afternoon)
    shocks = volatility * generator.standard_t(5, count) * np.sqrt(3 / 5)
    moves = lfilter([1, *[-_REVERSAL / _PER_HOUR] * _PER_HOUR], 1, shocks)
    path = 30_000 * np.exp(np.concatenate([[0], np.cumsum(moves)]))
    open_, close = path[:-1], path[1:]
    wicks = np.exp(0.5 * volatility * np.abs(generator.normal(size=(2, count))))
    volume = 1e5 * volatility * generator.lognormal(0, 0.4, count)
    high, low = np.maximum(open_, close) * wicks[0], np.minimum(open_, close) / wicks[1]
    return Candles(_STEP, starts, open_, high, low, close, volume)


def _wander(count: int, memory: int, generator: np.random.Generator) -> Floats:
    """An autoregression of unit variance that forgets over about `memory` steps."""
    kept = 1 - 1 / memory
    noise = generator.normal(size=count)
    noise[1:] *= np.sqrt(1 - kept**2)
    return lfilter([1], [1, -kept], noise)
