"""A Gaussian policy swings a pendulum up. Doing nothing earns about -1,200."""

import gymnasium as gym
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

from agents import ActorCritic, Linear


def main(quick: bool = False):
    steps = 200_000 if quick else 400_000
    agent = ActorCritic(
        "Pendulum-v1",
        gamma=0.95,  # a swing takes about 20 steps
        n_envs=16,  # one environment's steps are too much alike
        normalize_advantage=True,
        net_arch={"pi": [32, 32], "vf": [128, 128]},
        activation_fn="SiLU",
        learning_rate=Linear(2e-3, 1e-4, steps),
        seed=0,
    ).learn(steps)
    env = Monitor(gym.make("Pendulum-v1"))
    env.reset(seed=1)
    mean, spread = evaluate_policy(agent, env, n_eval_episodes=20)
    print(f"After {steps:,} steps the mean return is {mean:.0f}, with a standard deviation of {spread:.0f}.")
    return mean


if __name__ == "__main__":
    main()
