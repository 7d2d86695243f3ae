"""How often the verdict says `skill` when the truth is known.

    python -m benchmarks.verdict [--seeds 200] [--run RUN]

Each seed simulates a market and its headlines, and takes TF-IDF through the walk and the test that `train` uses.
With a cascade RUN on real data, made-up scores that hold no information are also tested against its real labels.
"""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path

import cyclopts
import numpy as np
import pandas as pd
from scipy.signal import lfilter

from hf_toolkit.arrays import instants
from hf_toolkit.clock import DAY, HOUR
from hf_toolkit.dataset.candles import Candles
from hf_toolkit.dataset.labels import label
from hf_toolkit.dataset.market import Market, log_price
from hf_toolkit.dataset.simulator import simulate
from hf_toolkit.engine.processes import Processes
from hf_toolkit.evaluation.blocks import Blocks
from hf_toolkit.evaluation.verdict import decide, skill_of_output
from hf_toolkit.methods.examples import with_target
from hf_toolkit.methods.interface import Job
from hf_toolkit.methods.tasks import Task
from hf_toolkit.runs import Run
from hf_toolkit.settings import Settings
from hf_toolkit.walkforward.walk import Walk

TASKS = ("direction", "strength", "impact")


def verdicts(predictions: pd.DataFrame, task: Task, purge: int = DAY) -> list[str]:
    blocks = Blocks(instants(predictions["time"]), max(purge, DAY))
    blocks.interval = lambda _: None  # No verdict needs the bootstrap.
    tests = [skill_of_output(predictions, task, output, blocks) for output in task.outputs]
    decide(tests, is_forecast=True)
    return [test["verdict"] for test in tests]


def simulated_trial(effect: str, seed: int, texts: int = 20_000, days: int = 730, tasks=TASKS, accuracy=0.55) -> dict:
    """Whether each task is called skilful."""
    world = simulate(effect, accuracy=accuracy, texts=texts, days=days, seed=seed)
    frame, candles = world.texts.select(["time", "text", "source"]).to_pandas(), Candles.from_table(world.prices)
    times = instants(frame["time"])
    entry, exit_, move = label(candles, times, HOUR)
    frame = frame.assign(
        id=frame.index,
        entry_time=pd.to_datetime(entry, unit="us", utc=True),
        exit_time=pd.to_datetime(exit_, unit="us", utc=True),
        forward_return=move,
        **Market(candles, HOUR).at(times),
    )
    found = {"scores": effect}
    for name in tasks:
        task = Task(name)
        walk = Walk(with_target(frame, task), Job(Settings(method="tfidf", folds=2), task, Processes(1), Path()))
        predictions = pd.concat(walk.fit(fold, lambda *_: None).predictions for fold in walk.folds[:-1])
        predictions["log_price"] = log_price(candles, instants(predictions["time"]))
        found[name] = "skill" in verdicts(predictions, task)
    return found


def real_label_trial(predictions: pd.DataFrame, kind: str, seed: int) -> dict:
    generator = np.random.default_rng(seed)
    noise = generator.normal(size=len(predictions))
    echo = -predictions["past_return"].fillna(0).to_numpy()
    scores = {
        "noise": noise,
        "slow noise": lfilter([1], [1, -0.98], noise),
        "minus the past return, with noise": echo / echo.std() + noise,
    }[kind]
    found = {"scores": f"real labels: {kind}"}
    for name in TASKS:
        task = Task(name)
        made_up = predictions.assign(target=task.target_of(predictions), z_up=scores, z_strong=scores, z_impact=scores)
        found[name] = "skill" in verdicts(made_up, task)
    return found


def random_walk_trial(kind: str, hours: int, seed: int) -> dict:
    """Slow scores on two years of a random walk, in six folds, where labels of a day or more overlap widely."""
    generator = np.random.default_rng(seed)
    price = np.cumsum(generator.normal(0, 0.005, 800 * 24))
    now = np.sort(generator.integers(30 * 24, 760 * 24, 4000))
    slow = -price if kind == "minus the price" else lfilter([1], [1, -0.997], generator.normal(size=len(price)))
    scores = slow[now] / slow[now].std() + 0.5 * generator.normal(size=len(now))
    move, found = price[now + 1 + hours] - price[now + 1], {"scores": f"random walk, {hours}h: {kind}"}
    rows = pd.DataFrame({"time": pd.to_datetime(now, unit="h", utc=True), "fold": np.arange(len(now)) * 6 // len(now)})
    rows = rows.assign(past_return=price[now] - price[now - hours], past_return_24h=price[now] - price[now - 24])
    rows = rows.assign(forward_return=move, log_price=price[now], z_up=scores, z_impact=scores)
    for task in (Task("direction"), Task("impact")):
        found[task.name] = "skill" in verdicts(rows.assign(target=task.target_of(rows)), task, (hours + 1) * HOUR)
    return found


def main(
    *, seeds: int = 200, run: Path | None = None, effects: tuple[str, ...] = ("none", "reacting", "planted")
) -> None:
    os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    kinds = ("noise", "slow noise", "minus the past return, with noise")
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        trials = list(pool.map(simulated_trial, *zip(*product(effects, range(seeds)), strict=True)))
        slow = product(("minus the price", "a slow mood"), (1, 24, 168), range(seeds))
        trials += pool.map(random_walk_trial, *zip(*slow, strict=True), chunksize=20)
        if run:
            trial = partial(real_label_trial, Run.open(run).predictions())
            trials += pool.map(trial, *zip(*product(kinds, range(seeds)), strict=True), chunksize=20)
    print(
        f"Share of {seeds} runs called skilful. A true 5% shows as up to {0.05 + 1.96 * (0.0475 / seeds) ** 0.5:.1%}."
    )
    print(
        pd.DataFrame(trials)
        .groupby("scores", sort=False)
        .mean()
        .astype(float)
        .to_string(na_rep="", float_format="{:.1%}".format)
    )


if __name__ == "__main__":
    cyclopts.run(main)
