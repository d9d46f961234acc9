"""The torch agents' steps per second beside their peers', with the same network, batch size and updates per step."""

import importlib.util
import time

import gymnasium as gym
import stable_baselines3 as sb3
import torch

from agents import DQN, ActorCritic
from benchmarks.measure import best_seconds, report

ENVS = "CartPole-v1", "FrozenLake8x8-v1"
COMMON = {"device": "cpu", "seed": 0}  # every network here has two hidden layers of 64
# Stable-Baselines3's defaults, but for a smaller buffer.
DQN_SETTINGS = {
    "learning_rate": 1e-4,
    "buffer_size": 100_000,
    "learning_starts": 100,
    "batch_size": 32,
    "train_freq": 4,
    "target_update_interval": 10_000,
    "max_grad_norm": 10,
}
A2C_SETTINGS = {"learning_rate": 7e-4, "n_steps": 5, "gae_lambda": 1.0, "max_grad_norm": 0.5}


def learning(agent, steps):
    return lambda: agent.learn(steps, reset_num_timesteps=False)


def side_by_side(work, ours, theirs, steps, target):
    own, peer = best_seconds(ours, theirs)
    report(work, peer / own, at_least=target, detail=f"{steps / own:,.0f} and {steps / peer:,.0f} steps/s")


def against_sb3(steps=2_000):
    for ours, theirs, settings, target in (DQN, sb3.DQN, DQN_SETTINGS, 2.5), (ActorCritic, sb3.A2C, A2C_SETTINGS, 4):
        for env in ENVS:
            pair = (
                ours(env, net_arch=[64, 64], **settings, **COMMON),
                theirs("MlpPolicy", gym.make(env), **settings, **COMMON),
            )
            work = f"{ours.__name__} on {env}, against SB3's {theirs.__name__}"
            side_by_side(work, *(learning(agent, steps) for agent in pair), steps, target)


def rejax_dqn(steps):
    """It compiles the environment too, and its whole loop is one call."""
    import jax
    import rejax

    algorithm = rejax.DQN.create(
        env="CartPole-v1",
        agent_kwargs={"activation": "relu"},
        num_envs=4,
        ddqn=False,
        fill_buffer=DQN_SETTINGS["learning_starts"],
        target_update_freq=DQN_SETTINGS["target_update_interval"],
        total_timesteps=steps,
        eval_freq=steps,
        skip_initial_evaluation=True,
        **{name: DQN_SETTINGS[name] for name in ("learning_rate", "buffer_size", "batch_size", "max_grad_norm")},
    ).replace(eval_callback=lambda *_: None)
    train = jax.jit(algorithm.train)
    return lambda: jax.block_until_ready(train(jax.random.PRNGKey(0)))


def compiled(steps=10_000):
    """Four environments, and one update for each four steps."""
    eager, ours = (
        learning(DQN("CartPole-v1", n_envs=4, compile=compile, **DQN_SETTINGS | {"train_freq": 1}, **COMMON), steps)
        for compile in (False, True)
    )
    start = time.perf_counter()
    ours()
    report("DQN(n_envs=4, compile=True), first call", time.perf_counter() - start, unit=" s")
    side_by_side("DQN(n_envs=4, compile=True), against compile=False", ours, eager, steps, None)
    if importlib.util.find_spec("rejax"):
        side_by_side("DQN(n_envs=4, compile=True), against rejax's DQN", ours, rejax_dqn(steps), steps, 2)
    else:
        print("rejax is not installed, so that comparison is left out")


def main():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # Stable-Baselines3 is fastest so, at this size
    try:
        against_sb3()
        compiled()
    finally:
        torch.set_num_threads(threads)
