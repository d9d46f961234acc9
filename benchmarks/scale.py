"""Very large models, in time and in memory, and the overhead of very small ones."""

import time
import tracemalloc

import numpy as np

from benchmarks.measure import best_seconds, report
from benchmarks.workloads import random_model, slippery_grid
from gym_mdp import TabularMDP, evaluate, solve


def main():
    small_models()
    large_model("1000x1000 grid", *slippery_grid(1000), seconds=30)
    large_model("random, 1M states and 100M outcomes", *random_model(1_000_000), seconds=10)


def small_models():
    bus = TabularMDP.from_env("gym_mdp/BusEngine-v0")
    rewards = np.column_stack([-0.0025 * np.arange(90), np.full(90, -9.0)])
    world = TabularMDP.from_env("GridWorld-v0")
    policy = np.zeros(world.n_states, int)

    def score():
        evaluation = evaluate(world, policy)
        return evaluation.value, evaluation.regret, evaluation.episode_return

    times = best_seconds(
        lambda: solve(bus.replace(rewards=rewards), temperature=1).log_action_probabilities,
        lambda: solve(world),
        score,
        repeats=200,
    )
    report("replace and solve the bus model", 1e3 * times[0], at_most=2, unit=" ms")
    report("solve GridWorld-v0", 1e6 * times[1], unit=" µs")
    report("value, regret and episode return on GridWorld-v0", 1e6 * times[2], at_most=100, unit=" µs")


def large_model(name, transitions, rewards, gamma, seconds):
    solve(TabularMDP.from_arrays(*slippery_grid(30)[:2], gamma=gamma))  # load the kernels
    solve(TabularMDP.from_arrays(*random_model(1000)[:2], gamma=gamma))
    tracemalloc.start()
    start = time.perf_counter()
    mdp = TabularMDP.from_arrays(transitions, rewards, gamma=gamma)
    built = time.perf_counter()
    solution = solve(mdp)
    solved = time.perf_counter()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    q_values = rewards + gamma * (transitions @ solution.values).reshape(rewards.shape)
    assert np.abs(q_values.max(axis=1) - solution.values).max() / (1 - gamma) <= 1e-6
    size = sum({id(array): array.nbytes for array in (*mdp.table, mdp.pair_rewards)}.values())
    report(f"solve {name}", solved - built, at_most=seconds, unit=" s", detail=f"built in {built - start:.2f} s")
    report("  peak memory of building and solving / the model's arrays", peak / size, at_most=3)
