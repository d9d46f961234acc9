"""Stepping and making our environments, beside Gymnasium's FrozenLake."""

import gymnasium as gym
import numpy as np

import gym_mdp  # noqa: F401
from benchmarks.measure import best_seconds, report

STEPS = 2_000  # many short runs, so that some escape the noise


def stepping(env_id):
    env = gym.make(env_id)
    env.reset(seed=0)
    actions = np.random.default_rng(0).integers(env.action_space.n, size=STEPS).tolist()

    def run():
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    return run


def vector_stepping(env_id, num_envs, steps, **options):
    envs = gym.make_vec(env_id, num_envs, **options)
    envs.reset(seed=0)
    batches = np.random.default_rng(0).integers(envs.single_action_space.n, size=(steps, num_envs))

    def run():
        for actions in batches:
            envs.step(actions)

    return run


def main():
    targets = {"GridWorld-v0": 3, "gym_mdp/FourByThree-v0": None, "gym_mdp/CarRental-v0": None}
    lake, *ours = best_seconds(*map(stepping, ["FrozenLake-v1", *targets]), repeats=100)
    for (env_id, target), seconds in zip(targets.items(), ours, strict=True):
        detail = f"{STEPS / seconds:,.0f} against {STEPS / lake:,.0f} steps/s"
        report(f"step of {env_id} / FrozenLake's", lake / seconds, at_least=target, detail=detail)

    lakes = vector_stepping("FrozenLake-v1", 1024, 10, vectorization_mode="sync")
    lake, *ours = best_seconds(lakes, *(vector_stepping(env_id, 1024, 1_000) for env_id in targets))
    for env_id, seconds in zip(targets, ours, strict=True):
        detail = f"{1024_000 / seconds:,.0f} against {10_240 / lake:,.0f} steps/s"
        report(f"1024 of {env_id} / SyncVectorEnv", 100 * lake / seconds, at_least=100, detail=detail)
    few, many = best_seconds(*(vector_stepping("GridWorld-v0", size, 200) for size in (10_240, 102_400)))
    report("vector step, 10 times the environments", many / few)

    (seconds,) = best_seconds(lambda: [gym.make("GridWorld-v0") for _ in range(1_000)])
    report("gym.make of GridWorld-v0, again", 1e3 * seconds, unit=" µs")
