"""Calls, and when to make none. Thresholds come from validation rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hf_toolkit.arrays import Floats
from hf_toolkit.errors import UserError
from hf_toolkit.methods.tasks import Task

COVERAGES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
ABSTAIN = "abstain"


def lean(task: Task, columns: dict[str, Floats]) -> Floats:
    """Its sign is the call, and its size the confidence. For the cascade it is P(strong rise) - P(strong fall)."""
    if task.name == "impact":
        return columns["forecast"]
    if task.name == "strength":
        return 2 * columns["p_strong"] - 1
    return (2 * columns["p_up"] - 1) * (columns["p_strong"] if task.name == "cascade" else 1)


@dataclass(frozen=True)
class Abstention:
    coverages: list[float]
    thresholds: list[float]
    """The confidence that this share of the validation rows reached."""

    @classmethod
    def fit(cls, validation_lean: Floats) -> Self:
        thresholds = np.quantile(np.abs(validation_lean), 1 - np.array(COVERAGES[:-1]))
        return cls(list(COVERAGES), [*thresholds.tolist(), 0.0])

    def threshold(self, coverage: float) -> float:
        if not self.coverages[0] <= coverage <= 1:
            raise UserError(
                f"--coverage cannot be {coverage}. Give a share from {self.coverages[0]} to 1, such as 0.05."
            )
        return float(np.interp(coverage, self.coverages, self.thresholds))

    def least_coverage(self, leans: Floats) -> Floats:
        """The lowest of `coverages` at which each row gets a call."""
        return np.array(self.coverages)[(np.abs(leans)[:, None] < self.thresholds).sum(axis=1)]

    def calls(self, task: Task, leans: Floats, coverage: float) -> NDArray[np.str_]:
        yes, no = ("strong", "weak") if task.name == "strength" else ("up", "down")
        return np.where(np.abs(leans) >= self.threshold(coverage), np.where(leans > 0, yes, no), ABSTAIN)
