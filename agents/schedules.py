"""Numbers that change as an agent learns. They run on its lifetime, whatever the budgets given to `learn`."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

from gym_mdp.jit import inline
from gym_mdp.model.validation import check_count

CONSTANT, LINEAR, EXPONENTIAL, VISIT_COUNT = range(4)


class Curve(NamedTuple):
    """Any schedule in one shape, so that one compiled loop serves them all."""

    kind: int
    start: float
    end: float
    length: float
    power: float = 1.0


@inline
def value_at(curve: Curve, step: int, visits: float = 0.0) -> float:
    """The value after `step` steps of the agent's life and `visits` earlier visits."""
    if curve.kind == CONSTANT:
        return curve.start
    if curve.kind == VISIT_COUNT:
        share = curve.length / (curve.length + visits)
        return max(curve.end, curve.start * (share if curve.power == 1 else share**curve.power))
    progress = min(step / curve.length, 1.0)
    if curve.kind == LINEAR:
        return (1 - progress) * curve.start + progress * curve.end
    return curve.start * (curve.end / curve.start) ** progress


@dataclass(frozen=True)
class Linear:
    """From `start` to `end` in a straight line over `steps` steps, and then `end`."""

    start: float
    end: float
    steps: int

    def __post_init__(self) -> None:
        check_amount("Linear's start", self.start)
        check_amount("Linear's end", self.end)
        check_count("Linear's steps", self.steps)


@dataclass(frozen=True)
class Exponential:
    """From `start` to `end` by the same factor each step, over `steps` steps, and then `end`."""

    start: float
    end: float
    steps: int

    def __post_init__(self) -> None:
        check_amount("Exponential's start", self.start, positive=True)
        check_amount("Exponential's end", self.end, positive=True)
        check_count("Exponential's steps", self.steps)


@dataclass(frozen=True)
class VisitCount:
    """max(minimum, start · (scale / (scale + n))^power), after n earlier visits.

    A step size counts the updates of its (state, action), and exploration counts the visits to the state.
    `VisitCount(scale=1, power=1)` is the sample average.
    """

    scale: float = 50.0
    power: float = 0.8
    start: float = 1.0
    minimum: float = 0.0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            check_amount(f"VisitCount's {name}", value, positive=name == "scale")


Schedule = float | Linear | Exponential | VisitCount


def curve_of(schedule: Schedule) -> Curve:
    match schedule:
        case VisitCount(scale, power, start, minimum):
            return Curve(VISIT_COUNT, float(start), float(minimum), float(scale), float(power))
        case Linear(start, end, steps) | Exponential(start, end, steps):
            return Curve(LINEAR if isinstance(schedule, Linear) else EXPONENTIAL, *map(float, (start, end, steps)))
    return Curve(CONSTANT, float(schedule), float(schedule), 1.0)


def check_amount(name: str, value: Any, *, positive: bool = False) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} must be a finite number that is not negative, not {value!r}")
    if positive and value == 0:
        raise ValueError(f"{name} must be above 0")
    return float(value)


def check_schedule(name: str, schedule: Any) -> Schedule:
    if isinstance(schedule, Linear | Exponential | VisitCount):
        return schedule
    if callable(schedule):
        raise ValueError(
            f"{name} takes a number or a named schedule, not a function: "
            f"write {name}=Linear(start=0.5, end=0.01, steps=100_000), with `from agents import Linear`"
        )
    return check_amount(name, schedule)
