"""Linear Sarsa(λ) on tiles learns to swing a weak car out of a valley (Sutton & Barto, example 10.1)."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from agents import EpsilonGreedy, SarsaLambda, TileCoding


def main(quick: bool = False):
    # Weights of 0 are optimistic where every step costs 1, so the car explores with ε = 0.
    agent = SarsaLambda(
        "MountainCar-v0",
        features=TileCoding(n_tilings=8, n_tiles=8),
        learning_rate=0.5 / 8,
        exploration=EpsilonGreedy(0),
        lam=0.9,
        trace="replacing",
        gamma=1,
        seed=0,
    )
    lengths = agent.learn(total_episodes=200 if quick else 2_000).history.lengths
    print(f"The first 5 episodes take {lengths[:5].mean():.0f} steps each, and the last 50 {lengths[-50:].mean():.0f}.")

    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    left.plot(np.convolve(lengths, np.ones(20) / 20, "valid"))
    left.set(xlabel="episode", ylabel="steps, as a mean of 20 episodes")
    grid = np.meshgrid(*np.linspace(agent.observation_space.low, agent.observation_space.high, 100).T)
    cost = -agent.action_values(np.stack(grid, axis=-1).reshape(-1, 2)).max(axis=1)
    figure.colorbar(right.pcolormesh(*grid, cost.reshape(100, 100)), label="estimated steps to go")
    right.set(xlabel="position", ylabel="velocity")
    Path("results").mkdir(exist_ok=True)
    figure.savefig("results/mountain_car.png")
    plt.close(figure)
    return {"first": lengths[:5].mean(), "last": lengths[-50:].mean()}


if __name__ == "__main__":
    main()
