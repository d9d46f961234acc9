"""`from_arrays` and `from_pairs`: every layout gives one model, and every fault is named."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from gym_mdp import TabularMDP, solve

LAYOUTS = {
    "sas": (lambda cube: cube, "sas"),
    "nested lists": (lambda cube: cube.tolist(), "sas"),
    "ass": (lambda cube: cube.transpose(1, 0, 2), "ass"),
    "sparse list": (lambda cube: [sp.coo_matrix(matrix) for matrix in cube.transpose(1, 0, 2)], None),
    "stacked": (lambda cube: sp.csc_array(cube.reshape(-1, len(cube))), None),
    "stacked by action": (lambda cube: sp.csr_array(cube.transpose(1, 0, 2).reshape(-1, len(cube))), "ass"),
}
LABELS = {"state_labels": "xyz", "action_labels": "ab"}


def random_arrays(n_states=3, n_actions=2, seed=0):
    generator = np.random.default_rng(seed)
    transitions = np.eye(n_states)[generator.integers(n_states, size=(n_states, n_actions, 4))].mean(axis=2)
    return transitions, generator.normal(size=transitions.shape)


def assert_holds(mdp, transitions, rewards):
    for state, action in np.argwhere(mdp.action_mask):
        row, paid = transitions[state, action], rewards[state, action]
        expected = [(row[successor], successor, paid[successor], False) for successor in np.flatnonzero(row)]
        assert mdp.outcomes(state, action) == expected


@given(st.sampled_from(list(LAYOUTS)), st.integers(1, 4), st.integers(1, 4), st.integers(0, 99))
def test_every_layout_gives_the_same_model(layout, n_states, n_actions, seed):
    (arrange, order), (transitions, rewards) = LAYOUTS[layout], random_arrays(n_states, n_actions, seed)
    forms = (arrange(rewards), rewards), (rewards[:, :, 0], rewards[:, :, :1]), (rewards[:, 0, 0], rewards[:, :1, :1])
    for form, meaning in forms:
        mdp = TabularMDP.from_arrays(arrange(transitions), form, gamma=0.9, order=order)
        assert mdp.action_mask.all()
        assert_holds(mdp, transitions, np.broadcast_to(meaning, rewards.shape))


@given(st.sampled_from([np.array, sp.csr_matrix]), st.sampled_from([np.uint8, np.int64, float]), st.integers(0, 99))
def test_pairs_in_any_order(convert, index_type, seed):
    transitions, rewards = random_arrays(4, 3, seed)
    pairs = np.random.default_rng(seed).permutation([0, 2, 4, 6, 7, 8, 11])
    states, actions = np.divmod(pairs, 3)
    for form, meaning in (convert(rewards[states, actions]), rewards), (rewards[states, actions, 0], rewards[..., :1]):
        rows = convert(transitions[states, actions])
        mdp = TabularMDP.from_pairs(states.astype(index_type), actions.astype(index_type), rows, form, gamma=0.9)
        assert_array_equal(np.flatnonzero(mdp.action_mask), np.sort(pairs))
        assert_holds(mdp, transitions, np.broadcast_to(meaning, rewards.shape))


def test_a_cube_needs_its_order():
    with pytest.raises(ValueError, match="pass order='sas'"):
        TabularMDP.from_arrays(*random_arrays(3, 3), gamma=0.9)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([0.5, 0.4, 0], "probabilities sum to 0.9, not 1"),
        ([0, 0, 0], "probabilities sum to 0, not 1; to forbid"),
        ([1.5, -0.5, 0], "a probability is -0.5"),
        ([np.nan, 1, 0], "a probability is nan"),
        ([np.inf, 0, 0], "probabilities sum to inf"),
    ],
)
def test_a_bad_row_is_named_unless_it_is_never_read(row, message):
    transitions, rewards = random_arrays()
    transitions[2, 1] = row
    with pytest.raises(ValueError, match=f"state 'z', action 'b': {message}"):
        TabularMDP.from_arrays(transitions, rewards, gamma=0.9, **LABELS)
    mask = np.arange(6).reshape(3, 2) < 5
    assert_array_equal(TabularMDP.from_arrays(transitions, rewards, gamma=0.9, action_mask=mask).action_mask, mask)
    assert solve(TabularMDP.from_arrays(transitions, rewards, gamma=0.9, terminal_states=[2])).values[2] == 0


@pytest.mark.parametrize("successor", [3, -1])
@pytest.mark.parametrize("rewards", [np.zeros(3), np.zeros((3, 3))])
def test_a_next_state_out_of_range(successor, rewards):
    rows = sp.csr_array((np.ones(3), [0, successor, 2], range(4)), shape=(3, 3))
    with pytest.raises(ValueError, match=f"state 1, action 0: next state {successor} is not among"):
        TabularMDP.from_arrays(rows, rewards, gamma=0.9)
    with pytest.raises(ValueError, match=f"state 1, action 0: next state {successor} is not among"):
        TabularMDP.from_pairs([0, 1, 2], [0, 0, 0], rows, rewards, gamma=0.9)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rewards": [[0, 0], [0, np.nan], [0, 0]]}, "state 'y', action 'b': the reward is nan"),
        ({"rewards": [0, np.inf, 0]}, "state 'y', action 'a': the reward is inf"),
        ({"rewards": [0, -np.inf, 0]}, "state 'y' has no available action"),
        ({"rewards": np.zeros((2, 3))}, r"rewards must have shape \(3,\) or \(3, 2\)"),
        ({"transitions": np.ones((3, 2, 4)) / 4}, "transitions must have shape"),
        ({"transitions": [[1], [0, 1]]}, "regular array"),
        ({"order": "ssa"}, "order must be"),
        ({"gamma": 1.1}, "gamma must be"),
    ],
)
def test_bad_arrays_are_named(changes, message):
    arguments = {"transitions": random_arrays()[0], "rewards": np.zeros(3), "gamma": 0.9} | LABELS | changes
    with pytest.raises(ValueError, match=message):
        TabularMDP.from_arrays(**arguments)


@pytest.mark.parametrize(
    ("states", "actions", "message"),
    [
        ([0, 1, 1], [0, 1, 1], "state 1, action 1: the pair is listed twice"),
        ([0, 0, 0], [0, 1, 2], "state 1 has no available action"),
        ([0, 1, 2], [0, 0, 0], "state 2 is out of range"),
        ([0, 1, 1], [0, 0, -1], "action -1 is out of range"),
        ([0, 1, 0.5], [0, 0, 1], "whole numbers"),
        ([0, 1], [0, 0], "transitions has 3 rows"),
    ],
)
def test_bad_pairs_are_named(states, actions, message):
    with pytest.raises(ValueError, match=message):
        TabularMDP.from_pairs(states, actions, np.full((3, 2), 0.5), np.zeros(3), gamma=0.9)


def test_a_row_that_nearly_sums_to_one_is_normalised():
    mdp = TabularMDP.from_arrays([[0, 0.4, 0.5999995]] * 3, np.zeros(3), gamma=0.9)
    assert sum(outcome.probability for outcome in mdp.outcomes(0, 0)) == pytest.approx(1, abs=1e-15)


def test_a_forbidden_action_is_not_worth_zero():
    mdp = TabularMDP.from_arrays([[[0, 1]] * 3] * 2, [[-np.inf, -2, -np.inf], [0] * 3], gamma=1, terminal_states=1)
    assert_array_equal(solve(mdp).q_values[0], [-np.inf, -2, -np.inf])


def test_the_goal_pays_once():
    transitions, rewards = np.eye(3)[[1, 2, 2]], np.tile([0, 0, 5], (3, 1))
    assert_allclose(
        solve(TabularMDP.from_arrays(transitions, rewards, gamma=0.5, terminal_states=2)).values, [2.5, 5, 0]
    )


@pytest.mark.parametrize("convert", [np.array, sp.csr_array])
def test_the_model_and_its_input_stay_apart(convert):
    transitions, rewards = convert(np.full((2, 2), 0.5)), np.ones(2)
    mdp = TabularMDP.from_pairs([0, 1], [0, 0], transitions, rewards, gamma=0.5)
    transitions *= 0
    rewards *= 0
    assert_allclose(solve(mdp).values, 2)


def test_sparse_input_stays_sparse():
    ring = sp.eye_array(100_000, k=1) + sp.eye_array(100_000, k=-99_999)
    tracemalloc.start()
    TabularMDP.from_arrays([ring], np.ones(100_000), gamma=0.9)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6
