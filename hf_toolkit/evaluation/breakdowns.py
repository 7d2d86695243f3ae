"""The model's calls, by confidence and by publisher. Every test row counts, and is selected on predictions alone."""

import numpy as np
import pandas as pd

from hf_toolkit.arrays import Floats
from hf_toolkit.evaluation.blocks import Blocks
from hf_toolkit.evaluation.metrics import Figures, number
from hf_toolkit.evaluation.outputs import hits
from hf_toolkit.methods.tasks import Task
from hf_toolkit.walkforward.abstention import COVERAGES

LEAST_PUBLISHER_ROWS = 100
_MOST_PUBLISHERS = 15


def called_outcome(predictions: pd.DataFrame, task: Task) -> Floats:
    """What a call is about: above zero is `up`, or for the strength task `strong`."""
    return predictions[
        "target" if task.name in ("strength", "impact") or not task.timed else "forward_return"
    ].to_numpy(float)


def accuracy_by_coverage(predictions: pd.DataFrame, outcomes: Floats, leans: Floats, blocks: Blocks) -> list[Figures]:
    right, least = hits(outcomes, leans), predictions["coverage"].to_numpy()
    curve = []
    for coverage in COVERAGES:
        called = least <= coverage
        yes = (outcomes[called] > 0).mean() if called.any() else np.nan
        curve.append(
            {
                "coverage": coverage,
                "realised": float(called.mean()),
                "rows": int(called.sum()),
                "accuracy": blocks.mean(np.where(called, right, np.nan)),
                "majority": number(max(yes, 1 - yes)),
            }
        )
    return curve


def by_publisher(predictions: pd.DataFrame, outcomes: Floats, leans: Floats, blocks: Blocks) -> list[Figures]:
    counts = predictions["source"].value_counts()
    move, right = np.asarray(predictions.get("forward_return", outcomes)), hits(outcomes, leans)
    sizes = {"absolute_move": np.abs(move)} if "forward_return" in predictions else {}
    publishers = []
    for name in counts[counts >= LEAST_PUBLISHER_ROWS].index[:_MOST_PUBLISHERS]:
        rows = (predictions["source"] == name).to_numpy(bool, na_value=False)
        measured = {"rises": move > 0, **sizes, "accuracy": right}
        publishers.append(
            {
                "name": str(name),
                "rows": int(rows.sum()),
                **{key: blocks.mean(np.where(rows, values, np.nan)) for key, values in measured.items()},
                "true_positives": int(right[rows & (leans > 0)].sum()),
                "true_negatives": int(right[rows & (leans <= 0)].sum()),
            }
        )
    return publishers
