"""A summary as short text, for the terminal and the report."""

import math
from typing import Any


def number(value: float, digits: int = 4) -> str:
    if math.isnan(value):
        return "-"
    return f"{value:,.0f}" if abs(value) >= 10 ** (digits - 1) and abs(value) < 1e12 else f"{value:.{digits}g}"


def estimate(row: dict[str, Any], column: str) -> tuple[str, str]:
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
            "regret": estimate(row, "regret_median"),
            "regret IQM": estimate(row, "regret_iqm"),
            "return": (number(row["return_median"]), ""),
            "optimal": (f"{optimal:,}/{row['runs']:,}", ""),
            "steps to target": until("steps_to_target", 4),
            "seconds to target": until("seconds_to_target", 3),
        }
    else:
        cells |= {"sampled return": estimate(row, "return_median"), "return IQM": estimate(row, "return_iqm")}
        cells["episodes cut off"] = f"{row['capped']:.0%}" if row["runs"] else "-", ""
    return cells | {"seconds": (number(row["seconds"], 3), "")}
