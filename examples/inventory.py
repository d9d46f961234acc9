"""From a spreadsheet to the best orders (Puterman, Markov Decision Processes, §3.2).

inventory.csv has a row for each stock, order and demand. The shelf holds 3 units. A unit sells for 8 and costs 1 a
month to hold, and an order costs 4 plus 2 a unit.
"""

from pathlib import Path

import gym_mdp
from agents import QLearning


def main(quick: bool = False):
    mdp = gym_mdp.load(Path(__file__).with_name("inventory.csv"), gamma=0.9)
    solution = gym_mdp.solve(mdp)
    print("For ever, discounted by 0.9:", solution.to_frame(), sep="\n")

    quarter = gym_mdp.solve(mdp.replace(gamma=1), horizon=3)
    for month, orders in enumerate(quarter.policy, 1):
        print(f"Month {month} of 3, by stock:", ", ".join(mdp.action_labels[order] for order in orders))

    gain = gym_mdp.solve_average(mdp).gain
    regret = gym_mdp.evaluate(mdp, QLearning(mdp, seed=0).learn(5_000_000)).regret
    print(f"The best long-run profit is {gain:.4f} a month. Q-learning, told nothing, has a regret of {regret:.4f}.")
    return {"values": solution.values, "quarter": quarter.values[0], "gain": gain}


if __name__ == "__main__":
    main()
