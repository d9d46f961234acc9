"""How well the torch agents learn with their default settings, as the median of five seeds."""

import gymnasium as gym
import numpy as np
from joblib import Parallel, delayed

import agents
import gym_mdp
from benchmarks.measure import report

SEEDS = range(5)
ONLINE = "SemiGradientSarsa", "SemiGradientQLearning", "DQN", "Reinforce", "VanillaPolicyGradient", "ActorCritic"


def share_of_optimum(agent, env):
    evaluation = gym_mdp.evaluate(gym_mdp.TabularMDP.from_env(gym.make(env)), agent)
    return evaluation.value / evaluation.optimal_value


def exact_value(agent, env):
    return gym_mdp.evaluate(gym_mdp.TabularMDP.from_env(gym.make(env)), agent).value


def mean_return(agent, env, episodes=20):
    """Of deterministic actions, in the first episode of each of some fresh environments."""
    envs = gym.make_vec(env, episodes)
    observations, returns, running = envs.reset(seed=1_000)[0], np.zeros(episodes), np.ones(episodes, bool)
    while running.any():
        observations, rewards, terminated, truncated, _ = envs.step(agent.predict(observations, deterministic=True)[0])
        returns += rewards * running
        running &= ~(terminated | truncated)
    return returns.mean()


TARGETS = [
    *((name, "GridWorld-v0", 50_000, share_of_optimum, 0.99) for name in ONLINE),
    ("DQN", "FrozenLake-v1", 50_000, exact_value, 0.5),
    ("ActorCritic", "FrozenLake-v1", 50_000, exact_value, 0.5),
    ("DQN", "CartPole-v1", 100_000, mean_return, 400),
    ("ActorCritic", "CartPole-v1", 100_000, mean_return, 475),
    ("Reinforce", "CartPole-v1", 300_000, mean_return, 475),
    ("VanillaPolicyGradient", "CartPole-v1", 300_000, mean_return, 475),
]


def run(name, env, steps, score, seed):
    return score(getattr(agents, name)(env, seed=seed).learn(steps), env)


def main():
    for name, env, steps, score, target in TARGETS:
        scores = Parallel(n_jobs=-1)(delayed(run)(name, env, steps, score, seed) for seed in SEEDS)
        detail = f"{score.__name__.replace('_', ' ')}: {' '.join(f'{each:.3g}' for each in scores)}"
        report(f"{name} on {env}, {steps:,} steps", np.median(scores), at_least=target, unit="", detail=detail)
