"""Dyna-Q: Q-learning on each real step, and on steps drawn from the counted model. Sutton & Barto (2018), §8.2.

The book's model keeps each pair's last outcome. Drawing from all of them is also right where steps are random.
"""

from functools import partial
from typing import Any

from agents.environments import EnvLike
from agents.model_based.counts import CountingAgent, Counts, record
from agents.settings import setting
from agents.td.dice import roll
from agents.td.learner import Learner, Transition, allowed
from agents.td.loops import compile_rule
from agents.td.one_step import OneStepAgent, q_learning
from gym_mdp.jit import inline
from gym_mdp.model.validation import check_count


@inline
def dyna_q(learner: Learner, counts: Counts, step: Transition) -> float:
    record(learner, counts, step)
    error = q_learning(learner, None, step)
    for _ in range(counts.setting):
        imagined = _imagine(learner, counts)
        if allowed(learner, imagined.state, imagined.action):
            q_learning(learner, None, imagined)
    return error


@inline
def _imagine(learner: Learner, counts: Counts) -> Transition:
    """Any pair that has been tried, and one of its outcomes in proportion to their counts."""
    place = roll(learner.dice) * counts.used[1]
    pair = counts.tried[int(place)]
    rank, outcome = int((place - int(place)) * counts.tries[pair]), counts.outcomes[counts.newest[pair]]
    while rank >= outcome["count"] and outcome["link"]:
        rank -= outcome["count"]
        outcome = counts.outcomes[outcome["link"]]
    state, action = divmod(pair, learner.n_actions)
    return Transition(state, action, outcome["reward"], outcome["next_state"], 0, outcome["terminated"] > 0, False)


class DynaQ(CountingAgent, OneStepAgent):
    """Q-learning with `planning_steps` further updates after each real one. With 0, it is `QLearning`."""

    planning_steps: int = setting(partial(check_count, minimum=0))
    _rule = compile_rule(dyna_q, acts_first=False)

    def __init__(self, env: EnvLike, *, planning_steps: int = 10, **common: Any) -> None:
        self.planning_steps = planning_steps
        super().__init__(env, **common)

    def _rule_setting(self) -> int:
        return self.planning_steps

    def _make_room(self, steps: int) -> int:
        return super()._make_room(min(steps, 1 + 10**7 // (1 + self.planning_steps)))  # so that Ctrl-C is soon seen
