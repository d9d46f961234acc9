"""The two optimality equations, each as a backup that also yields a policy, and as that policy's chain."""

from dataclasses import dataclass

import numpy as np

from gym_mdp.model.table import Floats
from gym_mdp.planning.problem import Problem, Rule
from gym_mdp.planning.sweeps import greedy, maximise, soften
from gym_mdp.planning.threads import in_parts


@dataclass(frozen=True)
class Operator:
    """V = max Q, or at a positive temperature τ, V = τ log Σ exp(Q / τ)."""

    problem: Problem
    temperature: float = 0.0

    def backup(self, values: Floats) -> tuple[Floats, Rule]:
        problem = self.problem
        if not self.temperature:
            return greedy(problem, values)
        out, log_chances = np.empty(len(values)), np.empty(len(problem.rewards))
        in_parts(soften, len(out), problem.n_outcomes, problem, values, out, log_chances, self.temperature)
        return out, np.exp(log_chances, out=log_chances)

    def sweep(self, values: Floats) -> tuple[Floats, Rule]:
        """A backup in which each state sees the new values of those before it."""
        out = values.copy()
        if not self.temperature:
            choices = np.empty(len(out), np.uint32)
            maximise(self.problem, out, out, choices, 0, len(out))
            return out, choices
        log_chances = np.empty(len(self.problem.rewards))
        soften(self.problem, out, out, log_chances, self.temperature, 0, len(out))
        return out, np.exp(log_chances, out=log_chances)

    def chain(self, rule: Rule) -> Problem:
        """The policy's chain, which also pays τ times the policy's entropy."""
        if not self.temperature or rule.dtype == np.uint32:
            return self.problem.following(rule)
        surprise = -np.log(rule, out=np.zeros(len(rule)), where=rule > 0)
        return self.problem.paying(self.problem.rewards + self.temperature * surprise).following(rule)
