"""An agent of one's own, in plain Python, compared with ours. It explores by optimism alone."""

import gymnasium as gym
import numpy as np

from agents import Agent, compare


class Optimist(Agent):
    def __init__(self, env, hope=10.0, **settings):
        super().__init__(env, **settings)
        self.q = np.full((self.observation_space.n, self.action_space.n), hope)

    def act(self, state, deterministic=False):
        best = np.flatnonzero(self.q[state] == self.q[state].max())
        return best[0] if deterministic else self.rng.choice(best)

    def update(self, state, action, reward, next_state, terminated):
        target = reward + (0 if terminated else self.gamma * self.q[next_state].max())
        self.q[state, action] += self.step_size() * (target - self.q[state, action])


def main(quick: bool = False):
    algorithms = {
        "optimist": (Optimist, {"hope": 1.0, "learning_rate": 1.0}),
        "pessimist": (Optimist, {"hope": -1.0, "learning_rate": 1.0}),
        "QLearning": "QLearning",
    }
    maze = gym.make("gym_mdp/DynaMaze-v0", step_reward=-0.001)  # so that a return shows the path's length
    result = compare({"Dyna maze": maze}, algorithms, total_timesteps=8_000, seeds=3 if quick else 20, n_jobs=1)
    summary = result.summary().set_index("agent")
    print(summary[["regret_median", "share_optimal", "steps_to_target"]])
    result.plot("results/own_agent.png")
    return summary["regret_median"].to_dict()


if __name__ == "__main__":
    main()
