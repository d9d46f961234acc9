"""Counting a model gets more out of each step than Q-learning does, and pays for it in computing time."""

from agents import compare


def main(quick: bool = False):
    steps, seeds, jobs = (100_000, 3, 1) if quick else (500_000, 10, None)
    names = ["ModelBased", "DynaQ", "QLearning"]
    result = compare("FrozenLake8x8-v1", names, total_timesteps=steps, seeds=seeds, checkpoints=50, n_jobs=jobs)
    summary = result.summary(target_regret=0.0125).set_index("agent")  # 3% of the optimal value
    print(summary[["steps_to_target", "regret_median", "seconds"]])
    result.plot("results/model_based.png")
    return summary["steps_to_target"].to_dict()


if __name__ == "__main__":
    main()
