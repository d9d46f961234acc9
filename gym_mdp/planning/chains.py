"""Solves V = r + γPV for a chain, by the first method that suits it. At γ = 1 the chain must end.

Every function here stops when the residual, r + γPV - V, is within `target`, or as small as rounding allows.
"""

import numpy as np

from gym_mdp.model.table import Floats
from gym_mdp.planning.elimination import eliminate
from gym_mdp.planning.graphs import downstream_first, reordered
from gym_mdp.planning.problem import Problem
from gym_mdp.planning.sweeps import changes, look_ahead, pair_values

_SLOW_SWEEP = 0.9  # sweeps that shrink the residual by less than this give way to other methods
_KRYLOV_STEPS = 400


def chain_values(chain: Problem, guess: Floats | None = None, target: float = 0.0) -> Floats:
    values, done = quick_values(chain, guess, target)
    return values if done else slow_values(chain, values, target)


def quick_values(chain: Problem, guess: Floats | None, target: float) -> tuple[Floats, bool]:
    """Try what costs a few dozen sweeps at most. Return the values so far, and whether they are good enough."""
    exact = eliminate(chain, 100_000 + 40 * chain.n_outcomes)
    if exact is not None:
        return exact, True
    return _relax(chain, np.zeros(chain.n_states) if guess is None else guess, target)


def slow_values(chain: Problem, guess: Floats, target: float) -> Floats:
    """For a chain that mixes slowly. Sparse LU comes last, since it is hopeless without locality."""
    values = eliminate(chain, 600 * chain.n_outcomes)
    if values is None:
        values = _krylov(chain, guess, target)
    if values is None and chain.gamma == 1:
        values = eliminate(chain, 2e10)  # slower than sparse LU, but exact however long episodes last
    return _factorise(chain) if values is None else values


def _relax(chain: Problem, values: Floats, target: float) -> tuple[Floats, bool]:
    """Plain sweeps. Where nothing ends, a constant residual has a closed form, so only its span has to shrink."""
    extrapolate = not chain.leaky and chain.gamma < 1
    spreads = [np.inf] * 3
    while True:
        previous, values = values, pair_values(chain, values)
        least, greatest, size = changes(previous, values)
        spreads.append((greatest - least) / 2 if extrapolate else max(greatest, -least))
        done = spreads[-1] <= max(target, chain.rounding(size))
        if done or not spreads[-1] < _SLOW_SWEEP**3 * spreads[-4]:
            if extrapolate:
                values += (least + greatest) / 2 * chain.gamma / (1 - chain.gamma)
            return values, done


def _krylov(chain: Problem, guess: Floats, target: float) -> Floats | None:
    """BiCGSTAB on the fixed point of a Gauss-Seidel sweep, which alone solves a chain without cycles."""
    order = downstream_first(chain)
    ordered = reordered(chain, order)
    unpaid = ordered.paying(np.zeros(len(order)))
    useless = 1e-6 * float(np.abs(chain.rewards).max())  # huge values can hide any residual in their rounding

    def sweep(problem: Problem, values: Floats) -> Floats:
        values = values.copy()
        look_ahead(problem, values, values, 0, len(values))
        return values

    values, steps = sweep(ordered, guess[order]), 0
    with np.errstate(all="ignore"):
        while steps < _KRYLOV_STEPS:  # each restart measures the true residual
            swept = sweep(ordered, values)
            least, greatest, size = changes(values, swept)
            enough = max(target, min(chain.rounding(size), useless))
            if size == np.inf:
                return None
            if max(greatest, -least) <= enough:
                values[order] = swept
                return values
            residual = direction = swept - values
            shadow = np.random.default_rng(steps).random(len(order)) * residual + 0.01 * np.abs(residual).mean()
            rho = _dot(shadow, residual)
            while steps < _KRYLOV_STEPS:
                steps += 1
                image = direction - sweep(unpaid, direction)
                alpha = rho / _dot(shadow, image)
                halfway = residual - alpha * image
                bent = halfway - sweep(unpaid, halfway)
                omega = np.nan_to_num(_dot(bent, halfway) / _dot(bent, bent))
                values += alpha * direction + omega * halfway
                residual = halfway - omega * bent
                rho, last_rho = _dot(shadow, residual), rho
                beta = rho / last_rho * alpha / omega
                if not (np.abs(residual).max() > enough / 2 and np.isfinite(beta)):
                    break
                direction = residual + beta * (direction - omega * image)
    return None


def _dot(left: Floats, right: Floats) -> np.float64:
    return np.einsum("i,i", left, right)  # BLAS would start threads, at a loss


def _factorise(chain: Problem) -> Floats:
    from scipy.sparse import eye_array
    from scipy.sparse.linalg import splu

    system = eye_array(chain.n_states, format="csr") - chain.gamma * chain.matrix()
    factors = splu(system.T, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options={"SymmetricMode": True})
    values = factors.solve(chain.rewards, "T")
    return values + factors.solve(pair_values(chain, values) - values, "T")
