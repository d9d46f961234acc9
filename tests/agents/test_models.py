"""Agents on users' own models, with default settings."""

import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
import scipy.sparse as sp
from matplotlib.figure import Figure

from agents import Agent, PolicyIteration, QLearning, Sarsa, SarsaLambda, TDLambda, compare
from gym_mdp import TabularMDP, evaluate, plots, solve


def job_offers():
    """Waiting draws one of three wages. Accepting pays it for ever, in a state that is never left."""
    wages = 1.0, 2.0, 6.0

    def outcomes(state, action):
        if state[0] == "employed" or action == "accept":
            return [(1, ("employed", state[1]), state[1])]
        return [(1 / 3, ("offer", wage), 1.5) for wage in wages]

    offers = [("offer", wage) for wage in wages]
    return TabularMDP.from_function(outcomes, initial=offers, actions=["accept", "wait"], gamma=0.9)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("as_env", [False, True])
def test_an_absorbing_state_does_not_hold_a_learner(as_env, seed):
    mdp = job_offers()
    agent = QLearning(gym.make("TabularMDP-v0", mdp=mdp) if as_env else mdp, seed=seed).learn(200_000)
    assert evaluate(mdp, agent).regret == 0
    assert set(agent.history.lengths) == {100}


@pytest.mark.parametrize("name", ["RiverSwim", "Cliff"])
def test_a_model_without_traps_gets_no_time_limit(name):
    env = gym.make(f"gym_mdp/{name}-v0", max_episode_steps=-1)
    assert QLearning(env).env is env


def test_baselines_restart_too_and_scores_stay_the_models():
    result = compare(job_offers(), ["QLearning", "sb3:A2C"], total_timesteps=300, seeds=1, checkpoints=1, n_jobs=1)
    assert result.episodes["length"].tolist() == [100] * 6
    assert (result.runs["episode_return"] == np.inf).all()


@pytest.mark.parametrize("kind", [TDLambda, Sarsa])
def test_a_given_policy_is_scored_and_drawn_as_given(kind):
    world, uniform = TabularMDP.from_env("GridWorld-v0"), np.full((9, 4), 0.25)
    truth = evaluate(world, uniform)
    result = compare(world, [(kind, {"policy": uniform})], total_timesteps=10, seeds=1, checkpoints=1)
    assert result.runs["value"].item() == pytest.approx(truth.value)
    agent = kind(world, policy=uniform, seed=0).learn(2_000_000)
    assert plots.arrows(agent).split() == ["↑↓→←"] * 9
    drawn = plots.values(agent, ax=Figure().add_subplot()).images[-1].get_array().ravel()
    assert np.abs(drawn - truth.values).max() < 0.5


def test_many_sparse_actions_need_no_dense_table(tmp_path):
    size = 20_000
    states = np.repeat(np.arange(size), 2)
    actions = (states + np.tile([0, 1], size)) % size
    moves = sp.csr_array((np.ones(2 * size), actions, np.arange(2 * size + 1)))
    mdp = TabularMDP.from_pairs(states, actions, moves, np.sin(actions), gamma=0.9)
    solution, ax = solve(mdp), Figure().add_subplot()
    tracemalloc.start()
    try:
        PolicyIteration(mdp).learn().save(tmp_path / "agent")
        assert evaluate(mdp, Agent.load(tmp_path / "agent")).value == pytest.approx(solution.values.mean())
        assert plots.policy(solution, ax=ax).collections[0].get_offsets()[:, 1].tolist() == solution.policy.tolist()
        assert tracemalloc.get_traced_memory()[1] < size**2 / 4
    finally:
        tracemalloc.stop()


def test_update_refuses_what_it_cannot_mean():
    with pytest.raises(ValueError, match=r"expected an observation of Discrete\(9\)"):
        QLearning("GridWorld-v0").update((3, 3), 0, 1.0, (3, 3))
    with pytest.raises(NotImplementedError, match="several steps"):
        SarsaLambda("GridWorld-v0").update(0, 0, 1.0, 0, next_action=0)


def test_a_solution_of_a_reordered_model_is_read_by_its_labels_everywhere():
    from agents import BehaviorCloning

    rows = [
        ("good", "run", 10, "worn"),
        ("good", "fix", -9, "good"),
        ("worn", "run", 0, "worn"),
        ("worn", "fix", -1, "good"),
    ]
    mdp, other = (TabularMDP.from_transitions(log, gamma=0.9) for log in (rows, rows[::-1]))
    solution, truth = solve(other), solve(mdp)
    for agent in TDLambda(mdp, policy=solution), BehaviorCloning(mdp, demonstrations=solution, seed=0).learn(100):
        assert evaluate(mdp, agent).regret == 0
    left, middle, right = Figure().subplots(1, 3)
    assert [bar.get_height() for bar in plots.values(mdp, solution, ax=left).patches] == pytest.approx(truth.values)
    assert np.allclose(plots.q_values(mdp, solution, ax=middle).images[0].get_array(), truth.q_values.T)
    assert plots.policy(mdp, solution, ax=right).collections[0].get_offsets()[:, 1].tolist() == truth.policy.tolist()


def test_grids_are_matched_by_their_moves():
    layout = ["SFFF", "FHFH", "FFFH", "HFFG"]
    drawn = TabularMDP.from_env(gym.make("GridWorld-v0", layout=layout, slip=2 / 3, rewards={"H": 0}, gamma=0.99))
    assert evaluate(TabularMDP.from_env("FrozenLake-v1"), solve(drawn)).regret == 0


def test_a_planners_arrows_arrive():
    assert plots.arrows(PolicyIteration(gym.make("GridWorld-v0", layout=["S..G"], gamma=1)).learn()) == "→ → → G"


@pytest.mark.parametrize(("gamma", "size", "length"), [(0.99, 200, 500), (0.99, 30, 300), (1, 30, 300), (0.5, 30, 100)])
def test_restarts_follow_the_discount_and_the_size(gamma, size, length):
    mdp = TabularMDP.from_arrays(np.eye(size), np.zeros(size), gamma=gamma)  # every state is absorbing
    assert QLearning(mdp, seed=0).learn(2 * length).history.lengths.tolist() == [length] * 2


def test_a_file_of_stable_baselines_is_named_as_such(tmp_path):
    from stable_baselines3 import A2C

    A2C("MlpPolicy", gym.make("GridWorld-v0")).save(tmp_path / "model")
    with pytest.raises(ValueError, match="Stable-Baselines3 saved it"):
        Agent.load(tmp_path / "model")
