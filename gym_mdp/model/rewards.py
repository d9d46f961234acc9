"""New rewards on a model's transitions."""

from dataclasses import replace
from typing import Any

import numpy as np

from gym_mdp.model.arrays import with_rewards
from gym_mdp.model.assembly import Draft, assemble
from gym_mdp.model.mdp import TabularMDP
from gym_mdp.model.table import Integers
from gym_mdp.model.validation import as_numbers


def with_new_rewards(mdp: TabularMDP, rewards: Any) -> TabularMDP:
    table = mdp.table
    draft = Draft(
        mdp.pair_states,
        table.actions,
        table.outcome_starts.view(np.int32),
        table.next_states,
        table.probabilities,
    )
    if mdp.listed_pairs is not None and np.shape(rewards) == mdp.listed_pairs.shape:
        listed = as_numbers("rewards", rewards)[mdp.cached(_listed_positions, shared=True)]
        draft = replace(draft, pair_rewards=listed)
    else:
        draft = with_rewards(draft, rewards, mdp.n_states, mdp.n_actions, None)
    ending = np.repeat(table.terminal, np.diff(table.pair_starts))
    if draft.pair_rewards is not None:
        paid = np.where(ending, 0.0, draft.pair_rewards)
    else:
        paid = np.where(np.repeat(ending, np.diff(draft.starts)), 0.0, np.asarray(draft.outcome_rewards))
    if np.isfinite(paid).all():
        return mdp.paying(paid)
    # A -inf takes an action away, so the table changes. Anything else is refused there, by name.
    rebuilt = assemble(
        replace(draft, terminated=table.terminated),
        mdp.n_states,
        mdp.n_actions,
        gamma=mdp.gamma,
        initial=mdp.initial,
        terminal_states=table.terminal,
        state_labels=mdp.state_labels,
        action_labels=mdp.action_labels,
        max_episode_steps=mdp.max_episode_steps,
    )
    rebuilt.listed_pairs = mdp.listed_pairs
    return rebuilt


def _listed_positions(mdp: TabularMDP) -> Integers:
    """Where each of the table's pairs stood among the rows given to `from_pairs`."""
    assert mdp.listed_pairs is not None
    order = np.argsort(mdp.listed_pairs)
    wanted = mdp.pair_states * mdp.n_actions + mdp.table.actions
    return order[np.searchsorted(mdp.listed_pairs, wanted, sorter=order).clip(max=len(order) - 1)]
