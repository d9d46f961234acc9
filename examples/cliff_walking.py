"""Q-learning finds the shortest path, and Sarsa earns more while it learns (Sutton & Barto, example 6.6)."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from agents import EpsilonGreedy, QLearning, Sarsa
from gym_mdp import TabularMDP, evaluate, plots


def main(quick: bool = False):
    mdp, results = TabularMDP.from_env("gym_mdp/Cliff-v0"), {}
    figure, axes = plt.subplot_mosaic(
        [["curves", "QLearning"], ["curves", "Sarsa"]], figsize=(11, 4.5), layout="constrained"
    )
    for kind in QLearning, Sarsa:
        runs = [
            kind(mdp, learning_rate=0.3, exploration=EpsilonGreedy(0.1), seed=seed).learn(total_episodes=500)
            for seed in range(30 if quick else 1_000)
        ]
        name, curve = kind.__name__, np.mean([agent.history.returns for agent in runs], axis=0)
        greedy = np.median([evaluate(mdp, agent).value for agent in runs])
        results[name] = {"learning": curve[-200:].mean(), "greedy": greedy}
        print(f"{name} earns {curve[-200:].mean():.1f} an episode while it explores, and {greedy:.0f} once it stops.")
        axes["curves"].plot(curve, label=name)
        plots.policy(mdp, runs[0], ax=axes[name]).set_title(name)
    axes["curves"].set(xlabel="episode", ylabel="mean return", ylim=(-100, 0))
    axes["curves"].legend()
    Path("results").mkdir(exist_ok=True)
    figure.savefig("results/cliff_walking.png")
    plt.close(figure)
    return results


if __name__ == "__main__":
    main()
