"""What the table and linear learners reach with their default settings."""

import numpy as np

import agents
from benchmarks.measure import report
from gym_mdp import TabularMDP, evaluate

SEEDS = range(5)
PROBLEMS = "GridWorld-v0", "FrozenLake-v1", "Taxi-v4"
CONTROL = "QLearning", "Sarsa", "ExpectedSarsa", "DoubleQLearning", "NStepSarsa", "SarsaLambda", "QLambda"


def shortfall(agent):
    """Regret in percent of the optimal value."""
    score = evaluate(TabularMDP.from_env(agent.env), agent)
    return 100 * score.regret / abs(score.optimal_value)


def steps_to_three_percent(kind, seed):
    stop = agents.Callback(lambda agent: shortfall(agent) > 3, every=5_000)
    return kind("FrozenLake8x8-v1", seed=seed).learn(5_000_000, stop).num_timesteps


def main():
    for name in *CONTROL, "MonteCarlo", "DynaQ", "ModelBased":
        for problem in PROBLEMS[: 1 if name == "MonteCarlo" else None]:
            gaps = [shortfall(getattr(agents, name)(problem, seed=seed).learn(5_000_000)) for seed in SEEDS]
            work = f"{name}, {problem}: median regret after 5M steps"
            report(work, np.median(gaps), at_most=3, unit="%", detail=f"worst seed {max(gaps):.2f}%")
    counting, sampling = (
        np.median([steps_to_three_percent(kind, seed) for seed in range(15)])
        for kind in (agents.ModelBased, agents.QLearning)
    )
    detail = f"{counting:,.0f} against {sampling:,.0f}"
    report("FrozenLake8x8: ModelBased's steps to 3%, over QLearning's", counting / sampling, at_most=0.2, detail=detail)
    runs = (agents.SarsaLambda("MountainCar-v0", features=agents.TileCoding(), seed=seed) for seed in SEEDS)
    returns = [agent.learn(200_000).history.returns[-100:].mean() for agent in runs]
    report("MountainCar: SarsaLambda's last 100 returns, worst seed", min(returns), at_least=-130, unit="")
