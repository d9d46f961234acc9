"""One model as an environment to learn in, a problem to solve, and a yardstick for what was learned."""

import gymnasium as gym

import gym_mdp
from agents import QLearning


def main(quick: bool = False):
    env = gym.make("GridWorld-v0")
    mdp = gym_mdp.TabularMDP.from_env(env)
    print("The optimal policy:", gym_mdp.plots.arrows(gym_mdp.solve(mdp)), sep="\n")

    agent, regrets = QLearning(env, seed=0), []
    for steps in 10, 90, 99_900:
        agent.learn(steps, reset_num_timesteps=False)
        regrets.append(gym_mdp.evaluate(mdp, agent).regret)
        print(f"After {agent.num_timesteps:,} steps, Q-learning's regret is {regrets[-1]:.3f}.")
    return {"regrets": regrets}


if __name__ == "__main__":
    main()
