"""Solves V = r + γPV for a chain, by the first method that suits it. At γ = 1 the chain must end.

Each method takes a guess and a target for the residual r + γPV - V, and returns values and whether they meet it.
A target of 0 asks for all that rounding allows.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from gym_mdp.model.table import Floats, frozen
from gym_mdp.planning.elimination import eliminate
from gym_mdp.planning.krylov import krylov
from gym_mdp.planning.orders import KeptOrder, downstream_first
from gym_mdp.planning.problem import Problem
from gym_mdp.planning.sweeps import pair_values, two_backups

FEW_STATES = 64  # even a dense chain of this size is eliminated in no time
_MOST_SWEEPS = 50  # that another method would not beat; twice as many to reach rounding
LONG_EPISODE = 1e8  # expected steps, beyond which only elimination is accurate
LAST_EFFORT = 2e9  # operations that such an elimination may take
_ELIMINATION_EFFORT = 60  # operations for each outcome


def chain_values(chain: Problem, guess: Floats | None = None, target: float = 0.0) -> Floats:
    return ChainSolver().solve(chain, np.zeros(chain.n_states) if guess is None else guess, target)


class ChainSolver:
    """For a series of similar chains: the method that worked last is tried first."""

    def __init__(self) -> None:
        self.krylov = partial(krylov, KeptOrder())
        self.methods: list[Callable[..., tuple[Floats, bool]]] = [relax, _eliminate, self.krylov, _factorise]

    @property
    def laboured(self) -> bool:
        """Whether the last chain needed one of the costly methods."""
        return self.methods[0] in (self.krylov, _factorise)

    def solve(self, chain: Problem, values: Floats, target: float, cheaply: bool = False) -> Floats:
        """If only a costly method could meet the target, `cheaply` settles for the sweeps made so far."""
        if chain.n_states <= FEW_STATES:
            return eliminate(chain, chain.pair_starts[:-1])  # type: ignore[return-value]
        for method in self.methods:
            if cheaply and method is self.krylov:
                break
            values, done = method(chain, values, target)
            if done and (chain.gamma < 1 or method not in (relax, self.krylov) or _ends_soon(chain, method)):
                break
        self.methods.sort(key=lambda other: other is not method)
        return values


def longest_episode(chain: Problem) -> float:
    """At γ = 1, an upper bound on the expected number of steps from any state."""
    return 1.02 * float(chain_values(chain.paying(np.ones(chain.n_states)), None, 0.01).max())


def _ends_soon(chain: Problem, method: Callable) -> bool:
    """At γ = 1, the error is the residual times the length of an episode, so iterating may prove nothing."""
    ones = np.ones(chain.n_states)
    steps, done = method(chain.paying(ones), ones.copy(), 0.1)
    return done and np.abs(steps).max() < LONG_EPISODE


def relax(chain: Problem, values: Floats, target: float) -> tuple[Floats, bool]:
    """Plain sweeps. Where nothing ends, a constant residual has a closed form, so only its span has to shrink."""
    extrapolate, spread = not chain.leaky and chain.gamma < 1, np.inf
    most_rounds = _MOST_SWEEPS / 2 if target else _MOST_SWEEPS
    while True:
        values, (least, greatest, size) = two_backups(chain, values)
        spread, earlier = (greatest - least) / 2 if extrapolate else max(greatest, -least), spread
        shift = (least + greatest) / 2 * chain.gamma / (1 - chain.gamma) if extrapolate else 0.0
        enough = max(target, chain.rounding(size + abs(shift)) / 2)
        done = spread <= enough or size == np.inf
        if done or spread * min(spread / earlier, 1) ** most_rounds > enough:
            return values + shift, done


def _eliminate(chain: Problem, values: Floats, target: float) -> tuple[Floats, bool]:
    exact = eliminate(chain, downstream_first(chain, chain.pair_starts[:-1]), _ELIMINATION_EFFORT)
    return (values, False) if exact is None else (exact, True)


def _factorise(chain: Problem, values: Floats, target: float) -> tuple[Floats, bool]:
    """SciPy's sparse LU. It comes last, since it is hopeless on a large chain without locality."""
    from scipy.sparse import eye_array
    from scipy.sparse.linalg import splu

    # At γ = 1, episodes can last so long that the matrix is singular but for this nudge, which refinement undoes.
    system = (1 + chain.rounding(1)) * eye_array(chain.n_states, format="csr") - chain.gamma * chain.matrix()
    factors = splu(system.T, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options={"SymmetricMode": True})
    values = factors.solve(chain.rewards, "T")
    for _ in range(2):
        values += factors.solve(pair_values(chain, values) - values, "T")
    if chain.gamma == 1 and not np.abs(factors.solve(np.ones(chain.n_states), "T")).max() < LONG_EPISODE:
        exact = eliminate(chain, frozen(np.argsort(factors.perm_c), np.uint32), LAST_EFFORT / chain.n_outcomes)
        return (values if exact is None else exact), True
    return values, True
