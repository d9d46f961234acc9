"""Small dense models, and their answers by brute force in extended precision. Nothing here uses the solvers."""

from fractions import Fraction
from itertools import product
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from gym_mdp import TabularMDP

METHODS = [
    "auto",
    "value_iteration",
    "gauss_seidel",
    "policy_iteration",
    "modified_policy_iteration",
    "linear_programming",
]
ALMOST_ONE = 1 - Fraction(1, 10**30)  # a discounted value this close to γ = 1 is the total reward, or else huge
HUGE = 1e20


class Dense(NamedTuple):
    transitions: np.ndarray  # (S, A, S), in sixteenths, so that rows sum to exactly 1
    rewards: np.ndarray  # (S, A)
    mask: np.ndarray
    terminal: np.ndarray
    gamma: float

    def build(self, **options):
        return TabularMDP.from_arrays(
            self.transitions,
            self.rewards,
            gamma=self.gamma,
            order="sas",
            action_mask=self.mask,
            terminal_states=self.terminal,
            **options,
        )

    def chain(self, policy):
        """P and r of actions or of probabilities. Terminal states pay nothing and lead nowhere."""
        chances = np.eye(self.rewards.shape[1])[policy] if np.ndim(policy) == 1 else policy
        chances = chances * ~self.terminal[:, None]
        return np.einsum("sa,sat->st", chances, self.transitions) * ~self.terminal, (chances * self.rewards).sum(1)

    def values(self, policy, gamma=None):
        """In exact arithmetic. At γ = 1, endless gains and losses come out beyond ±HUGE."""
        gamma = self.gamma if gamma is None else gamma
        matrix, rewards = self.chain(policy)
        discount = ALMOST_ONE if gamma == 1 else Fraction(gamma)
        rows = [
            [(i == j) - discount * Fraction(p) for j, p in enumerate(row)] + [Fraction(rewards[i])]
            for i, row in enumerate(matrix)
        ]
        for i, j in product(range(len(rows)), repeat=2):
            if i != j and rows[j][i]:
                factor = rows[j][i] / rows[i][i]
                rows[j] = [a - factor * b for a, b in zip(rows[j], rows[i], strict=True)]
        return np.array([float(row[-1] / row[i]) for i, row in enumerate(rows)])

    def policies(self):
        return map(np.array, product(*(np.flatnonzero(row) for row in self.mask)))

    def optimum(self):
        return np.max([self.values(policy) for policy in self.policies()], axis=0)

    def q_values(self, values):
        q_values = self.rewards + self.gamma * self.transitions @ np.where(self.terminal, 0, values)
        return np.where(self.terminal[:, None], 0, np.where(self.mask, q_values, -np.inf))


@st.composite
def models(draw, gammas=(0, 0.5, 0.99, 0.9999, 1), rewards=(-3, -1, 0, 0, 0.1 + 0.2, 0.3, 1, 250), endings=True):
    """With masks, ties, terminal states, cycles and unreachable states."""
    generator = np.random.default_rng(draw(st.integers(0, 2**32)))
    n_states, n_actions = generator.integers(1, 6), generator.integers(1, 4)
    successors = generator.integers(n_states, size=(n_states, n_actions, generator.choice([1, 2, 4, 16])))
    transitions = np.eye(n_states)[successors].mean(axis=2)
    mask = generator.random((n_states, n_actions)) < 0.7
    mask[np.arange(n_states), generator.integers(n_actions, size=n_states)] = True
    terminal = generator.random(n_states) < endings * generator.choice([0, 0.3, 0.3])
    gamma = draw(st.sampled_from(gammas))
    return Dense(transitions, generator.choice(rewards, mask.shape).astype(float), mask, terminal, gamma)


def random_probabilities(mask, seed=0):
    """In eighths, some of them 0."""
    generator = np.random.default_rng(seed)
    return np.array([generator.multinomial(8, row / row.sum()) / 8 for row in mask])


def chain_model(transitions, rewards, gamma, **options):
    """A model with one action."""
    return TabularMDP.from_arrays(np.array(transitions)[:, None], rewards, gamma=gamma, order="sas", **options)


def moves_model(successors, rewards, gamma, **options):
    """A deterministic model, from each pair's next state."""
    return TabularMDP.from_arrays(np.eye(len(successors))[successors], rewards, gamma=gamma, order="sas", **options)
