"""Our agents by name."""

import agents
from agents.base import Agent

AGENT_NAMES = (
    *("ValueIteration", "PolicyIteration", "ModelBased", "DynaQ"),
    *("Sarsa", "QLearning", "ExpectedSarsa", "DoubleQLearning"),
    *("NStepSarsa", "SarsaLambda", "QLambda", "MonteCarlo", "TDLambda"),
    *("SemiGradientSarsa", "SemiGradientQLearning", "DQN", "FittedQIteration"),
    *("Reinforce", "VanillaPolicyGradient", "ActorCritic", "BehaviorCloning"),
)


def agent_class(name: str) -> type[Agent]:
    """The class with this name, in any letter case."""
    for known in AGENT_NAMES:
        if known.lower() == name.strip().lower():
            return getattr(agents, known)
    raise ValueError(f"unknown agent {name!r}; the agents are {', '.join(AGENT_NAMES)}")
