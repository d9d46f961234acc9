"""Statistics over seeds. They rest on order, so an outlier or an infinite regret leaves them meaningful."""

import math
import warnings
from collections.abc import Callable

import numpy as np
from scipy import stats

from gym_mdp.model.table import Floats

_RESAMPLES = 2_000
_BATCH_NUMBERS = 1_000_000


def interquartile_mean(sample: Floats, axis: int = -1) -> Floats:
    """The mean of the middle half, as in Agarwal et al. (2021)."""
    return stats.trim_mean(sample, 0.25, axis=axis)


def estimates(name: str, sample: Floats, confidence: float) -> dict[str, float]:
    """The median and the interquartile mean, each with a percentile bootstrap interval."""
    columns: dict[str, float] = {}
    for label, statistic in ("median", np.median), ("iqm", interquartile_mean):
        names = (f"{name}_{label}{end}" for end in ("", "_low", "_high"))
        columns |= dict(zip(names, _estimate(statistic, np.sort(sample), confidence), strict=True))
    return columns


def _estimate(statistic: Callable, sample: Floats, confidence: float) -> tuple[float, float, float]:
    if not len(sample) or np.isnan(sample).any():
        return math.nan, math.nan, math.nan
    if len(sample) == 1:  # which says nothing about the spread
        return sample[0], math.nan, math.nan
    if sample[0] == sample[-1]:
        return sample[0], sample[0], sample[0]
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        batch = max(1, _BATCH_NUMBERS // len(sample))
        resampled = stats.bootstrap(
            (sample,), statistic, n_resamples=_RESAMPLES, batch=batch, method="percentile", rng=0
        )
        # SciPy's own interval interpolates, which turns an infinity into NaN.
        tails = (1 - confidence) / 2, (1 + confidence) / 2
        low, high = np.quantile(resampled.bootstrap_distribution, tails, method="inverted_cdf")
        return float(statistic(sample)), low, high
