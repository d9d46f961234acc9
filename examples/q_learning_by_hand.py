"""Q-learning on the lecture's grid, one transition at a time, with the arithmetic written out."""

from agents import QLearning
from gym_mdp import TabularMDP

# The cell, the action, the reward and the next cell
TRANSITIONS = [
    ((3, 2), "North", -10, (3, 3)),
    ((3, 3), "East", 1, (3, 3)),
    ((3, 3), "West", 1, (2, 3)),
    ((2, 3), "East", 0, (3, 3)),
    ((3, 3), "East", 1, (3, 3)),
]


def main(quick: bool = False):
    mdp = TabularMDP.from_env("GridWorld-v0")
    agent, results = QLearning(mdp, learning_rate=0.5), []
    for cell, move, reward, next_cell in TRANSITIONS:
        state, action, next_state = mdp.state_index(cell), mdp.action_labels.index(move), mdp.state_index(next_cell)
        old, ahead = agent.q_values[state, action], agent.q_values[next_state].max()
        agent.update(state, action, reward, next_state)
        results.append(agent.q_values[state, action])
        print(f"Q({cell}, {move:5}) = {old:g} + 0.5 × ({reward} + 0.9 × {ahead:g} - {old:g}) = {results[-1]:g}")
    return {"results": results}


if __name__ == "__main__":
    main()
