"""Where states look alike, the best policy is random, and a policy gradient finds it (Sutton & Barto, example 13.1)."""

from pathlib import Path

import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np

import gym_mdp
from agents import Callback, Exponential, Reinforce

LEFT, RIGHT = 0, 1


def corridor(cell, action):
    """Three cells before the goal. The middle one swaps the actions."""
    next_cell = cell + 1 if (action == RIGHT) != (cell == 1) else max(cell - 1, 0)
    yield 1.0, next_cell, -1.0, next_cell == 3


def main(quick: bool = False):
    steps = 80_000 if quick else 200_000
    mdp = gym_mdp.TabularMDP.from_function(corridor, initial=0, actions=[LEFT, RIGHT], gamma=1.0)
    env = gym.make("TabularMDP-v0", mdp=mdp, max_episode_steps=1_000)
    blind = gym.wrappers.TransformObservation(env, lambda cell: 0, gym.spaces.Discrete(1))

    def value(right):
        return gym_mdp.evaluate(mdp, np.tile([1 - right, right], (mdp.n_states, 1))).value

    agent = Reinforce(blind, episodes_per_update=8, learning_rate=Exponential(0.1, 0.001, steps), seed=0)
    agent.logits = np.log([[0.9, 0.1]])
    path = [0.1]
    agent.learn(steps, Callback(lambda agent: path.append(agent.action_probabilities(0)[RIGHT]), every=steps // 200))
    found, best = np.mean(path[len(path) // 2 :]), 2 - 2**0.5  # the second half averages out the noise
    print(f"REINFORCE settles on going right with probability {found:.3f}, which earns {value(found):.2f}.")
    print(f"The best probability is 2 - √2 = {best:.3f}, which earns {value(best):.2f}.")
    print(f"An ε-greedy policy with ε = 0.1 earns {value(0.95):.1f} or {value(0.05):.1f}.")

    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.5), sharey=True, layout="constrained")
    left.plot(np.linspace(0, steps / 1_000, len(path)), path)
    left.set(xlabel="thousands of steps", ylabel="probability of going right")
    chances = np.linspace(0.05, 0.95, 46)
    right.plot([value(chance) for chance in chances], chances)
    right.set(xlabel="exact value")
    for axes in left, right:
        axes.axhline(best, color="grey", linestyle="--")
    Path("results").mkdir(exist_ok=True)
    figure.savefig("results/short_corridor.png")
    plt.close(figure)
    return {"probability": found, "value": value(found)}


if __name__ == "__main__":
    main()
