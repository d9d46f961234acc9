"""Statistics over seeds, and their short text for the terminal and the report.

They rest on order, so an outlier or an infinite regret leaves them meaningful.
"""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy  # which loads `stats` on first use

from gym_mdp.model.table import Floats

_RESAMPLES = 2_000
_BATCH_NUMBERS = 1_000_000


def interquartile_mean(sample: Floats, axis: int = -1) -> Floats:
    """The mean of the middle half, as in Agarwal et al. (2021)."""
    return scipy.stats.trim_mean(sample, 0.25, axis=axis)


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
        resampled = scipy.stats.bootstrap(
            (sample,), statistic, n_resamples=_RESAMPLES, batch=batch, method="percentile", rng=0
        )
        # SciPy's own interval interpolates, which turns an infinity into NaN.
        tails = (1 - confidence) / 2, (1 + confidence) / 2
        low, high = np.quantile(resampled.bootstrap_distribution, tails, method="inverted_cdf")
        return float(statistic(sample)), low, high


def number(value: float, digits: int = 4) -> str:
    if math.isnan(value):
        return "-"
    return f"{value:,.0f}" if abs(value) >= 10 ** (digits - 1) and abs(value) < 1e12 else f"{value:.{digits}g}"


def _with_interval(row: dict[str, Any], column: str) -> tuple[str, str]:
    """A statistic, and its interval if that has any width."""
    low, high = row[f"{column}_low"], row[f"{column}_high"]
    return number(row[column]), f"[{number(low)}, {number(high)}]" if low < high else ""


def digest(row: dict[str, Any]) -> dict[str, tuple[str, str]]:
    """From a row of `summary()`: under each heading, a figure and a remark."""

    def until(column: str, digits: int) -> tuple[str, str]:
        return "never" if row[column] == math.inf else number(row[column], digits), ""

    cells = {"runs": (f"{row['runs']:,}", f"({row['failed']:,} failed)" if row["failed"] else "")}
    if row["exact"]:
        optimal = round(row["share_optimal"] * row["runs"]) if row["runs"] else 0
        cells |= {
            "regret": _with_interval(row, "regret_median"),
            "regret IQM": _with_interval(row, "regret_iqm"),
            "return": (number(row["return_median"]), ""),
            "optimal": (f"{optimal:,}/{row['runs']:,}", ""),
            "steps to target": until("steps_to_target", 4),
            "seconds to target": until("seconds_to_target", 3),
        }
    else:
        cells |= {
            "sampled return": _with_interval(row, "return_median"),
            "return IQM": _with_interval(row, "return_iqm"),
        }
        cells["episodes cut off"] = f"{row['capped']:.0%}" if row["runs"] else "-", ""
    return cells | {"seconds": (number(row["seconds"], 3), "")}
