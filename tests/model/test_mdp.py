"""Faults that users of other libraries have met with models."""

import copy
import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from gym_mdp import TabularMDP, solve


def test_a_sparse_ring_stays_sparse():
    ring = sp.csr_array((np.ones(100_000), np.roll(np.arange(100_000), -1), np.arange(100_001)))
    TabularMDP.from_arrays([[[1]]], [0], gamma=0.9)  # imports
    tracemalloc.start()
    mdp = TabularMDP.from_arrays([ring], np.ones(100_000), gamma=0.9)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 20e6
    assert mdp.outcomes(99_999, 0) == [(1, 0, 1, False)]


@pytest.mark.parametrize(
    ("successors", "chances", "reward", "message"),
    [
        ([0, 3], [0.5, 0.5], 0, "next state 3 is not among the states 0 to 2"),
        ([0, -1], [0.5, 0.5], 0, "next state -1 is not among"),
        ([0, 1], [np.nan, 0.5], 0, "a probability is nan"),
        ([0, 1], [-0.5, 1.5], 0, "a probability is -0.5"),
        ([0, 1], [0.4, 0.5], 0, "probabilities sum to 0.9, not 1"),
        ([0, 1], [0.5, 0.5], np.nan, "the reward is nan"),
    ],
)
def test_a_bad_row_is_named(successors, chances, reward, message):
    rows = sp.csr_array(([1, *chances, 1], [0, *successors, 2], [0, 1, 3, 4]), shape=(3, 3))
    with pytest.raises(ValueError, match=f"state 'b', action 'go': {message}"):
        TabularMDP.from_arrays(rows, [0, reward, 0], gamma=0.9, state_labels="abc", action_labels=["go"])


@pytest.mark.parametrize("gamma", [-0.1, 1.01, np.nan, "0.9", None])
def test_a_bad_discount(gamma):
    with pytest.raises(ValueError, match="gamma must be a number from 0 to 1"):
        TabularMDP.from_arrays([[[1]]], [0], gamma=gamma)


def test_a_forbidden_action_is_never_worth_taking():
    transitions = [[[0, 1], [0, 1]], [[0, 1], [0, 1]]]
    options = {"gamma": 0.9, "order": "sas", "terminal_states": [1]}
    by_reward = TabularMDP.from_arrays(transitions, [[-np.inf, -2], [0, 0]], **options)
    by_mask = TabularMDP.from_arrays(transitions, [[0, -2], [0, 0]], action_mask=[[0, 1], [1, 1]], **options)
    assert solve(by_reward).values[0] == solve(by_mask).values[0] == pytest.approx(-2)
    with pytest.raises(ValueError, match="state 0, action 0: the action is not available"):
        by_mask.outcomes(0, 0)


def test_the_goal_pays_once():
    transitions = np.eye(3)[[1, 2, 2], None]
    mdp = TabularMDP.from_arrays(transitions, 5 * np.eye(3)[[2, 2, 2], None], gamma=0.5, terminal_states=2)
    assert_allclose(solve(mdp).values, [2.5, 5, 0], atol=1e-6)


def test_a_model_never_changes():
    mdp = TabularMDP.from_env("GridWorld-v0")
    assert copy.deepcopy(mdp) is mdp
    for model in mdp, pickle.loads(pickle.dumps(mdp)):
        assert not any(array.flags.writeable for array in (*model.table, model.initial, model.action_mask))
    with pytest.raises(AttributeError):
        mdp.gamma = 0.5


def test_a_grid_stays_a_grid():
    mdp = TabularMDP.from_env("GridWorld-v0")
    forbidding = np.tile([0, 0, 0, -np.inf], (9, 1))
    assert mdp.replace(gamma=0.5).grid == mdp.replace(rewards=forbidding).grid == mdp.grid
    assert mdp.grid.shape == (3, 3)


def test_labels_and_repr():
    mdp = TabularMDP.from_env("GridWorld-v0")
    assert repr(mdp) == "TabularMDP(9 states, 4 actions, 37 outcomes, gamma=0.9, max_episode_steps=100)"
    assert mdp.outcomes((3, 2), "North") == mdp.outcomes(5, 0)
    with pytest.raises(ValueError, match=r"unknown state \(4, 1\); the 9 states are \(1, 3\)"):
        mdp.state_index((4, 1))
