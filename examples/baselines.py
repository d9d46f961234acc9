"""Our agents beside Stable-Baselines3's, on one budget, scored exactly."""

from agents import compare


def main(quick: bool = False):
    algorithms = {
        "QLearning": "QLearning",
        "ModelBased": "ModelBased",
        "sb3:A2C": "sb3:A2C",
        "sb3:DQN": ("sb3:DQN", {"target_update_interval": 250}),  # its default suits far longer runs
    }
    steps, seeds, jobs = (1_500, 1, 1) if quick else (8_000, 3, None)
    result = compare("gym_mdp/FourByThree-v0", algorithms, total_timesteps=steps, seeds=seeds, n_jobs=jobs)
    summary = result.summary().set_index("agent")
    print(summary[["regret_median", "share_optimal", "seconds"]])
    result.plot("results/baselines.png")
    return summary["regret_median"].to_dict()


if __name__ == "__main__":
    main()
