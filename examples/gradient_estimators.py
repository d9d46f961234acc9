"""Every REINFORCE estimator is unbiased. Reward-to-go and baselines only take away variance."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import gym_mdp
from agents import Reinforce

HORIZON = 30


def problem():
    """A random model, and the logits of a random policy."""
    rng = np.random.default_rng(0)
    transitions, rewards = rng.dirichlet(np.ones(6), (6, 2)), rng.uniform(0, 2, (6, 2))
    mdp = gym_mdp.TabularMDP.from_arrays(
        transitions, rewards, gamma=0.9, terminal_states=[5], max_episode_steps=HORIZON
    )
    return mdp, rng.normal(size=(6, 2))


def main(quick: bool = False):
    n = 500 if quick else 2_000
    mdp, logits = problem()
    exact = gym_mdp.policy_gradient(mdp, logits, horizon=HORIZON)

    rows = []
    for reward_to_go in False, True:
        for baseline in None, "mean", "optimal", "value":
            agent = Reinforce(mdp, baseline=baseline, reward_to_go=reward_to_go, episodes_per_update=8, seed=0)
            agent.logits = logits
            estimates = agent.gradient_samples(n)
            bias, variance = np.linalg.norm(estimates.mean(axis=0) - exact), estimates.var(axis=0).sum()
            rows.append((reward_to_go, baseline or "none", bias, np.sqrt(variance / n), variance))
    table = pd.DataFrame(rows, columns=["reward_to_go", "baseline", "bias", "standard_error", "variance"])
    print(f"The exact gradient has length {np.linalg.norm(exact):.3f}. Each estimate uses 8 episodes.")
    print(table.round(4).to_string(index=False))

    names = table.baseline + np.where(table.reward_to_go, ", reward-to-go", "")
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.5), sharey=True, layout="constrained")
    left.barh(names, table.bias / table.standard_error)
    left.axvline(3, color="grey", linestyle="--")
    left.set(xlabel="bias, in standard errors", ylabel="baseline")
    left.invert_yaxis()
    right.bar_label(right.barh(names, table.variance), fmt="%.2f", padding=3)
    right.set(xlabel="variance", xmargin=0.2)
    Path("results").mkdir(exist_ok=True)
    figure.savefig("results/gradient_estimators.png")
    plt.close(figure)
    return table


if __name__ == "__main__":
    main()
