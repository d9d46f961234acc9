"""Default step sizes and exploration. They count visits, so they fit a problem of any size."""

from dataclasses import dataclass, replace

from agents.schedules import Schedule, VisitCount


@dataclass(frozen=True)
class Defaults:
    """These suit the off-policy rules."""

    learning_rate: VisitCount = VisitCount(scale=50, power=0.8)  # noqa: RUF009 (it is frozen)
    epsilon: Schedule = VisitCount(scale=1000, power=1, minimum=0.1)  # noqa: RUF009
    maximises: bool = True

    def rate_for(self, gamma: float, n_actions: int, largest: float, norm: float) -> VisitCount:
        """The step size, starting no higher than `largest`, for features with ‖x‖² up to `norm`."""
        if self.maximises and gamma >= 0.999:  # the best of many noisy values is too high, and no discount damps that
            largest = min(largest, max(0.05, (8 / n_actions) ** 2))
        return replace(self.learning_rate, start=min(self.learning_rate.start, largest) / norm)


# On-policy values include the cost of exploring, so ε starts low and fades, and old experience must be forgotten.
ON_POLICY = Defaults(VisitCount(scale=10, power=0.55, start=0.5), VisitCount(scale=20_000, power=1, start=0.2))
# Longer returns are noisier.
LONG_RETURNS = replace(ON_POLICY, learning_rate=VisitCount(scale=100, power=0.7, start=0.1))
# A given policy's values hold still, so averaging sets in sooner.
PREDICTION = Defaults(VisitCount(scale=20, power=0.9), maximises=False)
# Each tile serves many states, and visits to all of them count.
TILES = Defaults(VisitCount(scale=1000, power=0.5, start=0.5), VisitCount(scale=1000, power=1, start=0.2))
