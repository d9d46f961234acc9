"""The speed of the table and linear learners, through `learn` and `predict`, beside their peers."""

import contextlib
import io
import os
import subprocess
import sys
import tempfile
from functools import partial

import gymnasium as gym
import numpy as np
import scipy.sparse as sp

import agents
from agents import EpsilonGreedy, QLearning, SarsaLambda, TileCoding
from benchmarks.measure import best_seconds, report
from gym_mdp import TabularMDP

LAKE = "FrozenLake8x8-v1"
CONSTANT = {"learning_rate": 0.1, "exploration": EpsilonGreedy(0.1)}
ONE_STEP = "Sarsa", "ExpectedSarsa", "DoubleQLearning"
MULTI_STEP = "NStepSarsa", "SarsaLambda", "QLambda", "MonteCarlo", "TDLambda"
FIRST_PROGRAM = """
import gymnasium as gym
import gym_mdp
from agents import QLearning

env = gym.make("GridWorld-v0")
agent = QLearning(env, seed=0).learn(100_000)
action, _ = agent.predict(env.reset(seed=0)[0], deterministic=True)

mdp = gym_mdp.TabularMDP.from_env(env)
print(gym_mdp.solve(mdp).values, gym_mdp.evaluate(mdp, agent).regret)
"""


def learning(kind, env, steps, **settings):
    return lambda: kind(env, seed=0, **settings).learn(steps)


def dense_lake():
    """P and R, shaped (S, A, S), in which an end leads back to the start: the peers know no episodes."""
    chances, rewards = np.zeros((2, 64, 4, 64))
    for state, row in gym.make(LAKE).unwrapped.P.items():
        for action, outcomes in row.items():
            for chance, next_state, reward, _ in outcomes:
                next_state = 0 if len(outcomes) == 1 else next_state
                chances[state, action, next_state] += chance
                rewards[state, action, next_state] = reward
    return chances, rewards


def against_mdplib(steps=10_000_000):
    from mdp import MDP

    chances, rewards = dense_lake()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()):
        model = MDP(range(64), range(4), lambda *key: chances[key], lambda *key: rewards[key], "lake.csv")
        peer, constant, default = best_seconds(
            lambda: model.QLearning(0.99, 0.1, 0.1, s0=0, max_iter=steps, verbose=False, seed=0),
            learning(QLearning, LAKE, steps, **CONSTANT),
            learning(QLearning, LAKE, steps),
        )
    for work, seconds, target in ("constant α and ε", constant, 2), ("default schedules", default, 1):
        detail = f"{steps / seconds / 1e6:.1f}M steps/s; mdplib {steps / peer / 1e6:.1f}M"
        report(f"QLearning, {work}, over mdplib", peer / seconds, at_least=target, detail=detail)


def mushroom_rate(steps=20_000):
    from mushroom_rl.algorithms.value import SARSALambda
    from mushroom_rl.core import Core
    from mushroom_rl.environments import FiniteMDP
    from mushroom_rl.policy import EpsGreedy
    from mushroom_rl.utils.parameters import Parameter

    env = FiniteMDP(*dense_lake(), mu=np.eye(64)[0], gamma=0.99, horizon=200)
    core = Core(SARSALambda(env.info, EpsGreedy(Parameter(0.1)), Parameter(0.1), 0.8), env)
    return steps / best_seconds(partial(core.learn, n_steps=steps, n_steps_per_fit=1, quiet=True), repeats=2)[0]


def each_rule(steps=3_000_000):
    names = "QLearning", *ONE_STEP, *MULTI_STEP, "ModelBased", "DynaQ"
    times = best_seconds(*(learning(getattr(agents, name), LAKE, steps) for name in names), repeats=2)
    rates, mushroom = dict(zip(names, steps / np.array(times), strict=True)), mushroom_rate()
    for name in names[1:]:
        detail = f"{rates[name] / 1e6:.1f}M steps/s"
        if name in MULTI_STEP:
            detail += f"; MushroomRL {mushroom / 1e3:.0f}k"
            report(f"{name} over MushroomRL's Sarsa(λ)", rates[name] / mushroom, at_least=200, detail=detail)
        else:
            target = 0.5 if name in ONE_STEP else None
            report(f"{name} over QLearning", rates[name] / rates["QLearning"], at_least=target, detail=detail)


def large_table(n_states=1_000_000, steps=3_000_000):
    """Random successors and no end, so traces live as long as they can and no row is in the cache."""
    rng = np.random.default_rng(0)
    pairs = 4 * n_states
    transitions = sp.csr_array(
        (np.full(2 * pairs, 0.5), rng.integers(n_states, size=2 * pairs), np.arange(pairs + 1) * 2)
    )
    mdp = TabularMDP.from_arrays(transitions, rng.random((n_states, 4)), gamma=0.99)
    (seconds,) = best_seconds(learning(SarsaLambda, mdp, steps, lam=0.9), repeats=2)
    report("SarsaLambda(lam=0.9) on 1M states", steps / seconds / 1e6, at_least=1, unit="M/s")


def share_of_bare_step(work, env, kind, target, steps=100_000, **settings):
    actions = np.random.default_rng(0).integers(env.action_space.n, size=steps).tolist()

    def bare():
        env.reset(seed=0)
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    floor, ours = best_seconds(bare, learning(kind, env, steps, **settings))
    report(work, floor / ours, at_least=target, detail=f"bare step {steps / floor / 1e3:.0f}k steps/s")


def small_jobs():
    from stable_baselines3 import DQN

    table, network = QLearning(LAKE).learn(10_000), DQN("MlpPolicy", gym.make(LAKE))
    for deterministic in True, False:
        ours, sb3 = best_seconds(
            *(
                lambda a=agent, d=deterministic: [a.predict(5, deterministic=d) for _ in range(1000)]
                for agent in (table, network)
            )
        )
        detail = f"SB3's DQN {sb3 * 1e3:.0f} µs"
        report(f"predict, deterministic={deterministic}", ours * 1e3, at_most=5, unit=" µs", detail=detail)
    for name in "QLearning", *ONE_STEP, *MULTI_STEP, "DynaQ", "ModelBased":
        (seconds,) = best_seconds(learning(getattr(agents, name), "GridWorld-v0", 1_000), repeats=50)
        report(f'{name}("GridWorld-v0").learn(1_000)', seconds * 1e3, at_most=1, unit=" ms")
    for name in LAKE, "Taxi-v4":
        (seconds,) = best_seconds(learning(QLearning, gym.make(name), 1_000), repeats=50)
        report(f"QLearning(env).learn(1_000) on {name}", seconds * 1e3, at_most=1, unit=" ms")


def first_program():
    def run(cache):
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        subprocess.run([sys.executable, "-c", FIRST_PROGRAM], env=environment, check=True, capture_output=True)

    with tempfile.TemporaryDirectory() as folder:
        cold, warm = best_seconds(lambda: run(tempfile.mkdtemp(dir=folder)), lambda: run(folder), repeats=2)
    report("The first program, warm cache", warm, at_most=1.5, unit=" s")
    report("The first program, cold cache", cold, at_most=10, unit=" s")


def main():
    against_mdplib()
    each_rule()
    large_table()
    share_of_bare_step("QLearning in a wrapper, over bare env.step", gym.Wrapper(gym.make(LAKE)), QLearning, 0.75)
    car = gym.make("MountainCar-v0")
    share_of_bare_step("SarsaLambda with tiles, over bare env.step", car, SarsaLambda, 0.7, features=TileCoding())
    small_jobs()
    first_program()
