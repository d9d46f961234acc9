"""Models large enough for each shortcut to run, checked by SciPy; and threads, forks and Ctrl-C."""

import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import spsolve

from benchmarks import workloads
from gym_mdp import TabularMDP, evaluate, occupancy, solve, solve_average, stationary_distribution
from gym_mdp.planning import chains, graphs, orders, threads
from gym_mdp.planning.problem import problem_of

FAMILIES = {
    "random": lambda: workloads.random_model(400),
    "grid": lambda: workloads.slippery_grid(40),
    "inventory": lambda: workloads.inventory(600, 20),
    "queue": lambda: workloads.queue(1000),
    "tandem": lambda: workloads.tandem_queues(45),
    "savings": lambda: workloads.savings(40),
    "growth": lambda: workloads.growth(150),
    "dense": lambda: workloads.dense_model(100, 4),
    "graph": lambda: workloads.deterministic_graph(3000),
    "machine": lambda: workloads.machine_replacement(2000),
    "life": lambda: workloads.life_cycle(40, 30),
    "reservoir": lambda: workloads.reservoir(12, 100),
}


def build(transitions, rewards, gamma, **options):
    return TabularMDP.from_arrays(transitions, rewards, gamma=gamma, **options)


def policy_values(transitions, rewards, gamma, policy):
    states = np.arange(len(rewards))
    chain = transitions[states * rewards.shape[1] + policy]
    return spsolve(sp.csc_array(sp.eye_array(len(states)) - gamma * chain), rewards[states, policy])


def optimum(transitions, rewards, gamma, policy):
    """Plain policy iteration."""
    while True:
        values = policy_values(transitions, rewards, gamma, policy)
        q_values = rewards + gamma * (transitions @ values).reshape(rewards.shape)
        if not (better := q_values.max(axis=1) > values + 1e-13 * np.abs(values).max()).any():
            return values
        policy = np.where(better, q_values.argmax(axis=1), policy)


def without_exits(transitions, rewards, terminal):
    """The arrays in which terminal states pay nothing and lead nowhere."""
    return sp.diags_array(1.0 * np.repeat(~terminal, rewards.shape[1])) @ transitions, rewards * ~terminal[:, None]


@pytest.mark.parametrize("family", FAMILIES)
def test_auto_keeps_the_promise(family):
    arrays = FAMILIES[family]()
    mdp = build(*arrays)
    solution = solve(mdp)
    truth, earned = optimum(*arrays, solution.policy), policy_values(*arrays, solution.policy)
    assert np.abs(solution.values - truth).max() <= solution.error_bound + 1e-9 <= 1e-6 + 1e-9
    assert_allclose(earned, solution.values, rtol=0, atol=1e-6)
    assert_allclose(evaluate(mdp, solution).values, earned, rtol=0, atol=1e-8)
    paid = arrays[1][range(mdp.n_states), solution.policy]
    assert occupancy(mdp, solution) @ paid == pytest.approx(earned.mean(), rel=1e-9)
    guess = np.random.default_rng(0).normal(0, 1000, mdp.n_states)
    assert_allclose(solve(mdp, initial_values=guess).values, truth, rtol=0, atol=1e-6)


@pytest.mark.parametrize("gamma", [0.999, 1])
@pytest.mark.parametrize("family", ["random", "tandem", "queue"])
def test_auto_keeps_the_promise_with_terminal_states(family, gamma):
    transitions, rewards, _ = FAMILIES[family]()
    rewards, terminal = -np.abs(rewards), np.arange(len(rewards)) == 0
    solution = solve(build(transitions, rewards, gamma, terminal_states=terminal))
    truth = optimum(*without_exits(transitions, rewards, terminal), gamma, solution.policy)
    assert np.abs(solution.values - truth).max() <= solution.error_bound + 1e-9 <= 1e-6 + 1e-9


@pytest.mark.parametrize("family", ["random", "inventory", "tandem", "graph", "machine"])
def test_average_reward_satisfies_its_equation(family):
    transitions, rewards, gamma = FAMILIES[family]()
    solution = solve_average(build(transitions, rewards, gamma))
    q_values = rewards + (transitions @ solution.bias).reshape(rewards.shape)
    assert_allclose(q_values.max(axis=1), solution.gain + solution.bias, rtol=0, atol=1e-7)


@pytest.mark.parametrize("method", chains.ChainSolver().methods)
def test_each_chain_method_alone(method):
    arrays = *workloads.tandem_queues(12)[:2], 0.6
    values, done = method(first_chain(arrays), np.zeros(144), 0.0)
    assert done
    assert_allclose(values, policy_values(*arrays, 0), rtol=1e-12, atol=1e-13)


def test_an_exit_against_the_drift_of_a_plane():
    """Episodes last some 1e30 steps, which no residual can certify. Every one of them ends, and pays 1."""
    cells = np.arange(40 * 40)
    row, column = np.divmod(cells, 40)
    steps = (1, 0), (0, 1), (-1, 0), (0, -1)
    successors = np.stack([np.clip(row + a, 0, 39) * 40 + np.clip(column + b, 0, 39) for a, b in steps], axis=1)
    transitions = workloads.rows_to_csr(successors, np.array([3, 3, 1, 1]) / 8, len(cells))
    mdp = build(transitions, transitions[:, [0]].toarray(), 1, terminal_states=[0])
    assert_allclose(evaluate(mdp, 0 * cells).values[1:], 1, rtol=1e-9)


@pytest.mark.parametrize("method", ["auto", "policy_iteration"])
def test_a_queue_whose_cheapest_server_would_take_1e700_steps_to_clear_it(method):
    transitions, rewards, _ = workloads.queue(3000)
    terminal = np.arange(3000) == 0
    solution = solve(build(transitions, rewards, 1, terminal_states=terminal), method)
    truth = optimum(*without_exits(transitions, rewards, terminal), 1, np.full(3000, 5))
    assert solution.error_bound <= 1e-6
    assert_allclose(solution.values, truth, rtol=0, atol=1e-6)


def test_episodes_too_long_for_float64_are_refused():
    transitions, costs, _ = workloads.queue(3000)
    mdp = build(transitions, -costs, 1, terminal_states=[0])
    with pytest.raises(ValueError, match="overflow"):
        solve(mdp)
    with pytest.raises(ValueError, match="overflow"):
        stationary_distribution(mdp, np.zeros(3000, int))


@pytest.mark.parametrize("gamma", [0.99, 1])
def test_a_model_without_cycles_takes_one_round_however_it_is_numbered(gamma):
    transitions, rewards, _ = FAMILIES["life"]()
    order = np.random.default_rng(0).permutation(len(rewards))
    pairs = np.arange(rewards.size).reshape(rewards.shape)[order].ravel()
    solution = solve(build(transitions[pairs][:, order], rewards[order], gamma))
    assert solution.iterations == 1
    assert_allclose(solution.values, solve(build(transitions, rewards, gamma), horizon=40).values[0, order], atol=1e-9)


def first_chain(arrays):
    problem = problem_of(build(*arrays))
    return problem.select(problem.pair_starts[:-1])


def test_seasons_are_swept_from_the_last_to_the_first():
    order = orders.sweeping_order(first_chain(FAMILIES["reservoir"]()), np.zeros(1200))
    assert_array_equal(order // 100, np.repeat(np.arange(12)[::-1], 100))


@pytest.mark.parametrize(("family", "expected"), [("random", True), ("tandem", False), ("queue", False)])
def test_a_small_world_is_told_from_a_lattice_whatever_ends_in_it(family, expected):
    chain = first_chain(FAMILIES[family]())
    assert graphs.is_small_world(chain.weighted(0.9 * chain.weights)) == expected


@pytest.fixture
def threaded(monkeypatch):
    """A model whose sweeps are split among threads, on any machine."""
    monkeypatch.setattr(threads, "WORK_PER_THREAD", 1000)
    monkeypatch.setattr(threads, "thread_limit", lambda: 3)
    return build(*FAMILIES["random"]())


def test_threads_change_no_bit(threaded, monkeypatch):
    with ThreadPoolExecutor(4) as pool:
        solutions = list(pool.map(solve, [threaded] * 8))
    monkeypatch.setattr(threads, "thread_limit", lambda: 1)
    for solution in solutions:
        assert_array_equal(solution.values, solve(threaded).values)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")  # other tests leave threads behind
def test_solving_in_a_forked_process(threaded):
    expected = solve(threaded).values
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(solve, [threaded]).get(timeout=60).values, expected)


@pytest.mark.parametrize("variable", ["OMP_NUM_THREADS", "NUMBA_NUM_THREADS"])
def test_a_thread_limit_is_respected(monkeypatch, variable):
    workers = set()
    monkeypatch.setenv(variable, "1")
    threads.in_parts(lambda first, end: workers.add((threading.get_ident(), first, end)), 100, 10**9)
    assert workers == {(threading.get_ident(), 0, 100)}


def test_an_error_in_a_thread_is_raised(threaded):
    with pytest.raises(ZeroDivisionError):
        threads.in_parts(lambda first, end: 1 / (100 - end), 100, 10**9)


def test_ctrl_c_stops_a_solve():
    mdp = build(sp.csr_array(np.roll(np.eye(50), 1, axis=1)), np.arange(50.0), 1 - 1e-9)
    solve(mdp.replace(gamma=0.99), "value_iteration")  # compile first
    started = time.monotonic()
    threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        solve(mdp, "value_iteration")
    assert time.monotonic() - started < 20  # of the hours that it would take
