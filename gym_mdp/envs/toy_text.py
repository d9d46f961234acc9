"""Reads the tables `P[state][action] = [(probability, next_state, reward, terminated), ...]` of other environments."""

import copy
from collections import deque
from typing import Any

import gymnasium as gym
import numpy as np

from gym_mdp.model.assembly import Draft, assemble
from gym_mdp.model.endings import idle_states
from gym_mdp.model.grid import EAST, NORTH, SOUTH, WEST, Grid
from gym_mdp.model.mdp import TabularMDP
from gym_mdp.model.table import run_starts
from gym_mdp.model.validation import as_integers, as_numbers

DEFAULT_GAMMA = 0.99  # Stable-Baselines3's, for an environment without a discount of its own

_TOY_TEXT = "FrozenLakeEnv", "TaxiEnv", "CliffWalkingEnv"
_TRIAL_STEPS = 2_000

# Users edit `P` in place, so a model is reused only for equal contents. Comparing is far quicker than reading.
_recent: deque[tuple[Any, TabularMDP]] = deque(maxlen=4)


def toy_text_class(core: gym.Env) -> type[gym.Env] | None:
    """The one of Gymnasium's table environments that this is or derives from."""
    for kind in type(core).__mro__:
        if kind.__name__ in _TOY_TEXT and kind.__module__.startswith("gymnasium.envs.toy_text"):
            return kind
    return None


def read_table(core: Any, initial: Any = None) -> TabularMDP:
    """The model in `core.P`, at the default discount and without a time limit."""
    spaces = core.observation_space, core.action_space
    if not all(isinstance(space, gym.spaces.Discrete) and space.start == 0 for space in spaces):
        raise ValueError(f"a table needs Discrete observations and actions that start at 0, not {spaces}")
    n_states, n_actions = (int(space.n) for space in spaces)
    starts = getattr(core, "initial_state_distrib", getattr(core, "isd", None))
    if toy_text_class(core) is None:
        return _checked_by_trial(core, _parse(core.P, n_states, n_actions, starts), starts, initial)
    grid = _grid(core)
    contents = n_states, n_actions, np.asarray(starts).tobytes(), grid, core.P
    for seen, mdp in tuple(_recent):
        if seen == contents:
            return mdp
    mdp = _parse(core.P, n_states, n_actions, starts)
    mdp.grid = grid
    rows = {state: {action: list(map(copy.copy, run)) for action, run in _items(row)} for state, row in _items(core.P)}
    _recent.appendleft(((*contents[:-1], rows), mdp))
    return mdp


def _grid(core: Any) -> Grid | None:
    """The cells of FrozenLake and CliffWalking."""
    name = getattr(toy_text_class(core), "__name__", None)
    if name == "FrozenLakeEnv":
        kinds = np.select([core.desc == symbol for symbol in (b"S", b"G", b"H")], list("SGP"), ".")
        grid = Grid(tuple(map("".join, kinds.tolist())), (WEST, SOUTH, EAST, NORTH))
    elif name == "CliffWalkingEnv":
        grid = Grid((*["." * 12] * 3, "SCCCCCCCCCCG"), (NORTH, EAST, SOUTH, WEST))
    else:
        return None
    fits = (grid.kinds.size, len(grid.headings)) == (core.observation_space.n, core.action_space.n)
    return grid if fits else None


def _items(table: Any) -> Any:
    return table.items() if hasattr(table, "items") else enumerate(table)


def _parse(table: Any, n_states: int, n_actions: int, initial: Any) -> TabularMDP:
    try:
        runs = [(state, action, run) for state, row in _items(table) for action, run in _items(row) if len(run)]
        states, actions, outcomes = zip(*runs, strict=True)
        chances, next_states, rewards, ends = zip(*(outcome for run in outcomes for outcome in run), strict=True)
    except (TypeError, ValueError):
        raise ValueError("P[state][action] must list (probability, next_state, reward, terminated)") from None
    draft = Draft(
        as_integers("P's states", states),
        as_integers("P's actions", actions),
        run_starts(np.array([len(run) for run in outcomes])),
        as_integers("P's next states", next_states),
        as_numbers("P's probabilities", chances),
        outcome_rewards=as_numbers("P's rewards", rewards),
        terminated=np.array(ends, bool),
    )
    return assemble(
        draft,
        n_states,
        n_actions,
        gamma=DEFAULT_GAMMA,
        initial=initial,
        terminal_states=idle_states(draft, n_states),
    )


def _checked_by_trial(core: Any, mdp: TabularMDP, starts: Any, initial: Any) -> TabularMDP:
    """Step a copy of an unknown class, to see that it follows its table and where it starts."""
    if type(core).step is gym.Env.step or type(core).reset is gym.Env.reset:
        return mdp  # it is only a table
    try:
        trial = copy.deepcopy(core)
    except Exception as error:
        raise ValueError(f"{type(core).__name__} cannot be copied to check its table `P`: {error}") from None
    trial.render_mode = None
    rng = np.random.default_rng(0)
    seen = {int(trial.reset(seed=0)[0])} | {int(trial.reset()[0]) for _ in range(_TRIAL_STEPS)}
    if starts is None and initial is None:
        if len(seen) > 1:
            raise ValueError(f"{type(core).__name__} starts at random and has no initial_state_distrib: pass initial=")
        mdp = mdp.replace(initial=seen.pop())
    state = int(trial.reset()[0])
    for _ in range(_TRIAL_STEPS):
        action = int(rng.choice(np.flatnonzero(mdp.action_mask[state])))
        next_state, reward, terminated, truncated, _ = trial.step(action)
        happened = int(next_state), float(reward), bool(terminated)
        if not any(np.allclose(outcome[1:], happened, rtol=1e-9) for outcome in mdp.outcomes(state, action)):
            raise ValueError(
                f"state {state}, action {action}: `step` gave (next_state, reward, terminated) = {happened}, "
                "which the table `P` does not list"
            )
        state = int(trial.reset()[0] if terminated or truncated else next_state)
    return mdp
