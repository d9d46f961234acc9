"""An intermediate n or λ predicts the 19-state random walk best (Sutton & Barto, figures 7.2 and 12.8)."""

from pathlib import Path

import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np

from agents import Callback, NStepSarsa, SarsaLambda
from gym_mdp import solve

# The walk has one action, so Q is V, and these two are n-step TD and true online TD(λ).
METHODS = {
    "n": (lambda env, n, **common: NStepSarsa(env, n_steps=n, **common), [1, 2, 4, 8, 32, 512]),
    "λ": (lambda env, lam, **common: SarsaLambda(env, lam=lam, trace="true_online", **common), [0, 0.4, 0.8, 0.95, 1]),
}


def main(quick: bool = False):
    env = gym.make("gym_mdp/RandomWalk-v0", n_states=19, left_reward=-1)
    truth = solve(env.unwrapped.mdp).values
    rates, seeds = ([0.02, 0.1, 0.4, 0.8], 10) if quick else (np.linspace(0.1, 1, 14) ** 2, 100)

    def error(make, choice, rate):
        """The root mean square error, averaged over the first 10 episodes."""
        tables = []
        keep = Callback(lambda agent: tables.append(agent.q_values[:, 0].copy()), unit="episodes")
        for seed in range(seeds):
            make(env, choice, learning_rate=rate, seed=seed).learn(total_episodes=10, callback=keep)
        return np.sqrt(np.mean((np.array(tables) - truth)[:, 1:-1] ** 2, axis=1)).mean()

    figure, axes = plt.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
    best = {}
    for ax, (symbol, (make, choices)) in zip(axes, METHODS.items(), strict=True):
        errors = np.array([[error(make, choice, rate) for rate in rates] for choice in choices])
        best[symbol] = choices[errors.min(axis=1).argmin()]
        print(f"The least error, {errors.min():.3f}, is at {symbol} = {best[symbol]}.")
        ax.plot(rates, errors.T, label=[f"{symbol} = {choice}" for choice in choices])
        ax.set(xlabel="step size α", ylim=(0.17, 0.56))
        ax.legend(ncols=3, loc="lower center")
    axes[0].set_ylabel("error over the first 10 episodes")
    Path("results").mkdir(exist_ok=True)
    figure.savefig("results/random_walk.png")
    plt.close(figure)
    return best


if __name__ == "__main__":
    main()
