"""The best average reward a step, by Howard's policy iteration for any chain structure (Puterman 1994, §9.2)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gym_mdp.model.mdp import TabularMDP
from gym_mdp.model.table import Floats, Indices, Integers
from gym_mdp.planning.long_run import LongRun
from gym_mdp.planning.problem import Problem, actions_of, best_pairs, check_model, problem_of
from gym_mdp.planning.solution import ConvergenceError, policy_frame, state_indices
from gym_mdp.planning.sweeps import greedy, pair_values
from gym_mdp.planning.undiscounted import patient_rule

if TYPE_CHECKING:
    import pandas as pd

_MAX_ROUNDS = 200  # from a patient start, a handful suffice
_ACCURACY = 1e-6  # of the optimality equation, at worst, relative to the largest reward
_TIE = 1e-11  # relative differences below this are rounding


@dataclass(frozen=True, eq=False, repr=False)
class AverageSolution:
    """gain + bias(s) = max_a Σ p [r + bias(s')]. The bias averages 0 under the policy's long-run distribution."""

    mdp: TabularMDP
    gain: float
    bias: Floats  # (S,)
    policy: Integers  # (S,)
    iterations: int

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[Any, None]:
        """The action for one state index or for a batch, as in Stable-Baselines3."""
        actions = self.policy[state_indices(self.mdp, observation)]
        return (actions if actions.ndim else int(actions)), None

    def to_frame(self) -> "pd.DataFrame":
        """A row for each state, by label: `state`, `action` and `bias`."""
        return policy_frame(self.mdp, self.policy, bias=self.bias)

    def __repr__(self) -> str:
        return f"AverageSolution({self.mdp.n_states:,} states, gain={self.gain:.6g})"


def solve_average(mdp: TabularMDP) -> AverageSolution:
    """Maximise the long-run average reward a step. The discount plays no part, and after an ending nothing is paid.

    Periodic chains are fine. If the best average differs between states, this raises `ValueError`.
    """
    check_model(mdp)
    problem = problem_of(mdp)._replace(gamma=1.0)
    rule = patient_rule(problem)  # nearly always the answer
    seen: set[int] = set()
    while (key := hash(rule.tobytes())) not in seen and len(seen) < _MAX_ROUNDS:
        seen.add(key)
        run = LongRun(problem.select(rule))
        gains, tie = run.gain(), _TIE * float(np.abs(run.chain.rewards).max())
        evaluated, bias, uniform = rule, run.bias(gains), np.ptp(gains) <= 100 * tie
        rule = _improved(problem, rule, np.zeros_like(gains) if uniform else gains, bias, tie)
    if not uniform and key in seen:
        extremes = int(gains.argmin()), int(gains.argmax())
        low, high = (f"{gains[s]:.6g} from state {mdp.state_labels[s]!r}" for s in extremes)
        raise ValueError(f"the gain differs between states: {low}, but {high}; solve with a discount instead")
    # Only rounding brings an earlier policy back, and it may have been choosing between more than ties.
    slack = _ACCURACY * np.abs(problem.rewards).max() + 16 * problem.rounding(np.abs(bias).max())
    if not uniform or (greedy(problem, bias)[0] - bias - gains).max() > slack:
        if key not in seen:
            raise ConvergenceError(f"the policy still changes after {_MAX_ROUNDS} improvements; solve with a discount")
        raise ConvergenceError("policies take so long to reach their long run that float64 cannot rank them")
    return AverageSolution(mdp, float(gains.max()), bias, actions_of(mdp, evaluated), len(seen))


def _improved(problem: Problem, rule: Indices, gains: Floats, bias: Floats, tie: float) -> Indices:
    """Head for a higher gain if any state can. Otherwise raise the bias, among the pairs that keep the gain."""
    prospects = pair_values(problem.paying(np.zeros(len(problem.rewards))), gains)
    better = best_pairs(problem.pair_starts, prospects)
    if (rising := prospects[better] > prospects[rule] + tie).any():
        return np.where(rising, better, rule)
    keeping = prospects >= prospects[rule][problem.pair_states()] - tie
    totals = np.where(keeping, pair_values(problem, bias), -np.inf)
    better = best_pairs(problem.pair_starts, totals)
    return np.where(totals[better] > totals[rule] + tie + 8 * problem.rounding(np.abs(bias).max()), better, rule)
