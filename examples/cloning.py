"""Cloning gets as good as its teacher, mistakes and all. A policy gradient that starts from the clone gets better."""

from pathlib import Path

import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np

import gym_mdp
from agents import ActorCritic, BehaviorCloning, Callback

ENV = "FrozenLake8x8-v1"


def main(quick: bool = False):
    steps = 40_000 if quick else 120_000
    mdp = gym_mdp.TabularMDP.from_env(gym.make(ENV))
    solution = gym_mdp.solve(mdp)
    teacher = 0.8 * np.eye(mdp.n_actions)[solution.policy] + 0.2 / mdp.n_actions  # one move in five is random
    log = gym_mdp.simulate(mdp, teacher, episodes=200, seed=0)
    clone = BehaviorCloning(ENV, demonstrations=log, seed=0).learn()

    def value(policy):
        return gym_mdp.evaluate(mdp, policy, deterministic=False).value

    def curve(agent):
        values = [value(agent)]
        agent.learn(steps, Callback(lambda agent: values.append(value(agent)), every=steps // 40))
        return values

    curves = {
        "from the clone": curve(ActorCritic(ENV, initial_policy=clone, seed=0)),
        "from scratch": curve(ActorCritic(ENV, seed=0)),
    }
    levels = {"optimum": mdp.initial @ solution.values, "teacher": value(teacher)}
    results = levels | {"clone": value(clone)} | {name: values[-1] for name, values in curves.items()}
    print(f"Exact values on {ENV}, with {steps:,} steps of ActorCritic:")
    for name, result in results.items():
        print(f"{name:>16} {result:.3f}")

    figure, axes = plt.subplots(figsize=(6, 3.5), layout="constrained")
    for name, values in curves.items():
        axes.plot(np.linspace(0, steps, len(values)), values, label=name)
    for (name, level), style in zip(levels.items(), ["--", ":"], strict=True):
        axes.axhline(level, color="grey", linestyle=style, label=name)
    axes.set(xlabel="steps", ylabel="exact value of the stochastic policy")
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    Path("results").mkdir(exist_ok=True)
    figure.savefig("results/cloning.png")
    plt.close(figure)
    return results


if __name__ == "__main__":
    main()
