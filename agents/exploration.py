"""How an agent with action values picks its actions while it learns."""

from dataclasses import dataclass
from typing import Any

from agents.schedules import Schedule, check_schedule, curve_of
from gym_mdp.model.validation import check_fraction


@dataclass(frozen=True)
class EpsilonGreedy:
    """With probability ε any available action, and otherwise one of the best, each as likely as the others."""

    epsilon: Schedule = 0.1

    def __post_init__(self) -> None:
        curve = curve_of(check_schedule("epsilon", self.epsilon))
        check_fraction("epsilon", max(curve.start, curve.end))


@dataclass(frozen=True)
class Boltzmann:
    """Each action in proportion to exp(Q / temperature). A temperature of 0 is greedy."""

    temperature: Schedule = 1.0

    def __post_init__(self) -> None:
        check_schedule("temperature", self.temperature)


@dataclass(frozen=True)
class UCB:
    """An untried action, or else the best by Q(s,a) + c √(ln N(s) / N(s,a))."""

    c: Schedule = 2**0.5

    def __post_init__(self) -> None:
        check_schedule("c", self.c)


Exploration = EpsilonGreedy | Boltzmann | UCB


def amount_of(exploration: Exploration) -> Schedule:
    """Its ε, temperature or c."""
    (amount,) = vars(exploration).values()
    return amount


def check_exploration(name: str, exploration: Any) -> Exploration:
    if not isinstance(exploration, Exploration):
        raise ValueError(
            f"{name} must be EpsilonGreedy(epsilon), Boltzmann(temperature) or UCB(c), not {exploration!r}"
        )
    return exploration
