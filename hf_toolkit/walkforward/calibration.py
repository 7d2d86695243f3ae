"""Calibration on validation rows, shrunk so that a model with no skill says the base rate."""

import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from hf_toolkit.arrays import Floats, Instants

_LEAST_SLOPE = 0.01
"""For a standard deviation of the score, in logits or in standard deviations of the target. It keeps the ranking."""
_DRIFT = 0.025
"""How far a window's true mean is expected to lie from the training rows', in standard deviations of the label."""


class Evidence(NamedTuple):
    """A fold's validation labels for one output."""

    labels: Floats
    """NaN where the output does not apply."""
    blocks: Instants
    """Rows of one block have overlapping labels, and count as one observation."""
    binary: bool


@dataclass(frozen=True)
class Calibration:
    """`intercept + slope * (raw - mean) / std` is a logit, or a forecast in the target's units."""

    mean: float
    std: float
    slope: float
    intercept: float

    def standardise(self, raw: Floats) -> Floats:
        return (raw - self.mean) / self.std

    def linear(self, raw: Floats) -> Floats:
        return self.intercept + self.slope * self.standardise(raw)


def calibrate(raw: Floats, evidence: Evidence, expected_mean: float, trusted: bool = False) -> Calibration:
    """Shrink the slope toward zero and the mean toward `expected_mean`, as far as the evidence is weak.

    A `trusted` score is already a fitted logit, so its slope is shrunk toward the one it has.
    """
    mean, std = float(raw.mean()), float(raw.std())
    # A score that is constant but for rounding must not have its rounding blown up into a ranking.
    std = std if std > 1e-7 * max(abs(mean), 1e-3) else 1.0
    present = ~np.isnan(evidence.labels)
    z, labels = (raw[present] - mean) / std, evidence.labels[present]
    unit = 1.0 if evidence.binary else float(labels.std())
    prior = std if trusted else 0.0
    slope = max(prior + shrunk_weight((raw - mean) / std, prior * (raw - mean) / std, evidence), _LEAST_SLOPE * unit)

    residuals = labels - labels.mean()
    block_sums = np.bincount(np.unique(evidence.blocks[present], return_inverse=True)[1], residuals)
    noise = max((block_sums**2).sum(), (residuals**2).sum()) / len(labels) ** 2
    drift = _DRIFT**2 * labels.var()
    rate = expected_mean + (labels.mean() - expected_mean) * (drift / (drift + noise) if noise else 0.0)
    if not evidence.binary:
        return Calibration(mean, std, slope, float(rate - slope * z.mean()))
    reach = slope * np.abs(z).max() + 1
    intercept = brentq(lambda value: expit(value + slope * z).mean() - rate, logit(rate) - reach, logit(rate) + reach)
    return Calibration(mean, std, slope, float(intercept))


def shrunk_weight(score: Floats, offset: Floats, evidence: Evidence) -> float:
    """The regression weight of `score` on top of `offset`: zero up to 1.4 standard errors, then ever less shrunk."""
    from statsmodels.genmod import families
    from statsmodels.genmod.generalized_linear_model import GLM

    present = ~np.isnan(evidence.labels)
    score, offset, labels, blocks = score[present], offset[present], evidence.labels[present], evidence.blocks[present]
    if len(labels) < 4 or score.std() < 1e-6:
        return 0.0
    if evidence.binary:
        # Platt's targets, which keep the weight finite when the classes separate.
        ones = labels.sum()
        labels = np.where(labels > 0, (ones + 1) / (ones + 2), 1 / (len(labels) - ones + 2))
    design = np.column_stack([np.ones_like(score), score])
    with warnings.catch_warnings(action="ignore"):
        model = GLM(labels, design, families.Binomial() if evidence.binary else families.Gaussian(), offset=offset)
        fit = model.fit()
        variance = fit.bse[1] ** 2
        if np.ptp(blocks):
            variance = max(variance, model.fit(fit.params, cov_type="cluster", cov_kwds={"groups": blocks}).bse[1] ** 2)
    weight = float(fit.params[1])
    return weight - 2 * float(variance) / weight if weight**2 > 2 * variance else 0.0
