"""Value iteration on the grid of Shen Shen's lecture. Sweep k gives the values with k rewards to go."""

from pathlib import Path

import matplotlib.pyplot as plt

from gym_mdp import TabularMDP, plots, solve


def main(quick: bool = False):
    mdp, sweeps = TabularMDP.from_env("GridWorld-v0"), []
    solution = solve(mdp, "value_iteration", callback=sweeps.append)
    for sweep in sweeps[:4]:
        print(f"Sweep {sweep.iterations}, within {sweep.error_bound:.3g} of V*:\n{sweep.values.reshape(3, 3).round(2)}")
    print(f"V*, after {solution.iterations} sweeps:\n{solution.values.reshape(3, 3).round(2)}")

    figure, axes = plt.subplots(2, 3, figsize=(11, 6.5), layout="constrained")
    limits = -10, 10
    for sweep, ax in zip(sweeps, axes[0], strict=False):
        plots.values(sweep, limits=limits, ax=ax).set_title(f"Sweep {sweep.iterations}")
    plots.values(solution, limits=limits, ax=axes[1, 0]).set_title("V*")
    plots.q_values(solution, limits=limits, ax=axes[1, 1]).set_title("Q*")
    plots.policy(solution, ax=axes[1, 2]).set_title("Optimal actions")
    Path("results").mkdir(exist_ok=True)
    figure.savefig("results/value_iteration.png")
    plt.close(figure)
    return {"third_sweep": sweeps[2].values, "values": solution.values}


if __name__ == "__main__":
    main()
