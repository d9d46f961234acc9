"""Rust (1987): estimate what a bus engine costs to run and to replace, from when engines were replaced.

The likelihood needs the solution of the manager's problem at every trial value: the nested fixed point.
The counts are from John Rust's data on bus group 4, as published in OpenSourceEconomics/ruspy (MIT licence).
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import minimize

from gym_mdp import TabularMDP, solve

# Bus-months and replacements in each bin of 5,000 miles
MONTHS = """
    101 105 115 123 121 121 103 97 98 99 96 98 93 102 84 92 92 91 83 79 68 74 73 72 65 69 62 64 55 54 58 49 49 55 55
    51 52 51 50 51 57 60 49 52 49 46 45 50 47 48 45 51 42 45 38 35 37 31 35 27 27 26 23 23 23 22 14 15 17 16 8 5 4 2
    2 2 2 2 0 0 0 0 0 0 0 0 0 0 0 0
"""
REPLACEMENTS = """
    0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 1 1 0 0 0 0 1 0 0 1 1 1 0 0 0 0 0 1 2 0 1 0 0 1 0 1 1 2 2 1 3 0
    1 2 1 1 1 0 0 0 1 1 1 0 0 0 1 0 1 0 0 0 0 1 0 0 0 0 0 0 0 0 0 0 0 0
"""


def main(quick: bool = False):
    months, replaced = (np.array(counts.split(), int) for counts in (MONTHS, REPLACEMENTS))
    choices, bins = np.column_stack([months - replaced, replaced]), np.arange(90)
    mdp = TabularMDP.from_env("gym_mdp/BusEngine-v0")  # for its transitions, and γ = 0.9999

    def behaviour(replacement_cost, theta):
        costs = np.column_stack([0.001 * theta * bins, np.full(90, replacement_cost)])
        return solve(mdp.replace(rewards=-costs), temperature=1, tol=1e-8)

    fit = minimize(lambda x: -np.sum(choices * behaviour(*x).log_action_probabilities), [5, 1], method="Nelder-Mead")
    print(f"RC = {fit.x[0]:.3f}, θ = {fit.x[1]:.3f}, log-likelihood {-fit.fun:.3f}, after {fit.nfev} solutions.")

    figure, ax = plt.subplots(figsize=(6, 4), layout="constrained")
    ax.plot(5 * bins, behaviour(*fit.x).action_probabilities[:, 1], label="model")
    miles, replacements, exposure = (column[:70].reshape(-1, 10) for column in (5 * bins, replaced, months))
    ax.plot(miles.mean(axis=1), replacements.sum(axis=1) / exposure.sum(axis=1), "o", label="data")
    ax.set(xlabel="thousands of miles since the last replacement", ylabel="monthly probability of replacement")
    ax.legend()
    Path("results").mkdir(exist_ok=True)
    figure.savefig("results/bus_engine.png")
    plt.close(figure)
    return {"replacement_cost": fit.x[0], "theta": fit.x[1], "log_likelihood": -fit.fun}


if __name__ == "__main__":
    main()
