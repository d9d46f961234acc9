"""Small problems that each show one thing about learning. Examples are Sutton & Barto's (2018)."""

from collections.abc import Iterator, Sequence
from statistics import NormalDist

import numpy as np

from gym_mdp.model.mdp import TabularMDP
from gym_mdp.model.validation import check_count, check_finite, check_fraction, check_fractions

MAX_GOAL = 6_000  # outcomes grow with the square of this


def gambler(heads: float = 0.4, goal: int = 100, gamma: float = 1.0) -> TabularMDP:
    """Example 4.3. The state is the capital and the action the stake, which is never 0. Reaching the goal pays 1."""
    heads, goal = check_fraction("heads", heads), check_count("goal", goal, minimum=2, maximum=MAX_GOAL)
    return TabularMDP.from_function(
        lambda capital, stake: [(heads, capital + stake, capital + stake == goal), (1 - heads, capital - stake, 0)],
        initial=range(1, goal),
        actions=lambda capital: range(1, min(capital, goal - capital) + 1),
        gamma=gamma,
        terminal_states=[0, goal],
        state_labels=range(goal + 1),
        action_labels=range(goal // 2 + 1),
    )


def random_walk(
    n_states: int = 5, left_reward: float = 0.0, right_reward: float = 1.0, gamma: float = 1.0
) -> TabularMDP:
    """Example 6.2, and with 19 states and `left_reward=-1` Example 7.1. States 0 and `n_states + 1` are the exits."""
    last = check_count("n_states", n_states) + 1
    exits = {0: check_finite("left_reward", left_reward), last: check_finite("right_reward", right_reward)}
    return TabularMDP.from_function(
        lambda state, _: [(0.5, state + step, exits.get(state + step, 0)) for step in (-1, 1)],
        initial=last // 2,
        actions=["walk"],
        gamma=gamma,
        terminal_states=list(exits),
    )


def maximization_bias(n_actions: int = 10, mean: float = -0.1, std: float = 1.0, gamma: float = 1.0) -> TabularMDP:
    """Example 6.7. B's rewards are 64 equally likely quantiles of a normal, scaled to have exactly this `std`."""
    actions = ["left", "right", *(f"other {k}" for k in range(2, check_count("n_actions", n_actions, minimum=2)))]
    noise = np.array([NormalDist().inv_cdf((k + 0.5) / 64) for k in range(64)])
    rewards = check_finite("mean", mean) + check_finite("std", std) * noise / noise.std()

    def outcomes(state: str, action: str) -> list[tuple]:
        if state == "A":
            return [(1, "B" if action == "left" else "end", 0)]
        return [(1 / len(rewards), "end", reward) for reward in rewards]

    return TabularMDP.from_function(
        outcomes,
        initial="A",
        actions=lambda state: actions[:2] if state == "A" else actions,
        gamma=gamma,
        terminal_states=["end"],
    )


def river_swim(
    n_states: int = 6, downstream_reward: float = 5.0, upstream_reward: float = 10_000.0, gamma: float = 0.95
) -> TabularMDP:
    """Strehl & Littman's problem. Swimming left is certain; swimming right, against the current, mostly fails."""
    last = check_count("n_states", n_states, minimum=2) - 1

    def outcomes(state: int, action: str) -> Iterator[tuple]:
        if action == "left":
            yield 1, max(state - 1, 0), downstream_reward if state == 0 else 0
        elif state == 0:
            yield from [(0.7, state, 0), (0.3, state + 1, 0)]
        elif state == last:
            yield from [(0.3, state, upstream_reward), (0.7, state - 1, 0)]
        else:
            yield from [(0.6, state, 0), (0.3, state + 1, 0), (0.1, state - 1, 0)]

    return TabularMDP.from_function(
        outcomes, initial=0, actions=["left", "right"], gamma=gamma, max_episode_steps=16 * n_states
    )


def bandit(probabilities: Sequence[float] = (0.2, 0.5, 0.8), gamma: float = 1.0) -> TabularMDP:
    """Arm k pays 1 with `probabilities[k]`. Each pull is an episode, so an arm's value is its probability."""
    chances = check_fractions("probabilities", probabilities)
    return TabularMDP.from_function(
        lambda state, arm: [(1 - chances[arm], state, 0, True), (chances[arm], state, 1, True)],
        initial=0,
        actions=range(len(chances)),
        gamma=gamma,
    )
