"""Which states lead to which."""

from typing import NamedTuple

import numpy as np

from gym_mdp.jit import kernel
from gym_mdp.model.table import Flags, Indices, Integers
from gym_mdp.planning.problem import Problem


class Routes(NamedTuple):
    """Shortest ways to some goals."""

    order: Indices  # the states that can reach a goal, nearest first
    steps: Integers  # each state's least number of steps to a goal, or -1


def routes_to(problem: Problem, goals: Flags, allowed: Flags | None = None) -> Routes:
    """Search backwards from the goal states, through the allowed pairs."""
    allowed = np.ones(len(problem.rewards), bool) if allowed is None else allowed
    starts, sources = np.zeros(problem.n_states + 2, np.uint32), np.empty(problem.n_outcomes, np.uint32)
    _list_predecessors(problem, allowed, starts, sources)
    order, steps = np.empty(problem.n_states, np.uint32), goals.astype(np.int64) - 1
    return Routes(order[: _search(starts, sources, order, steps)], steps)


def reaching(problem: Problem, goals: Flags, allowed: Flags | None = None) -> Flags:
    """Which states can reach a goal."""
    return routes_to(problem, goals, allowed).steps >= 0 if goals.any() else goals.copy()


def any_by_state(problem: Problem, pair_flags: Flags) -> Flags:
    return np.logical_or.reduceat(pair_flags, problem.pair_starts[:-1])


def any_by_pair(problem: Problem, outcome_flags: Flags) -> Flags:
    """Which pairs have a flagged outcome that does not end the episode."""
    return np.logical_or.reduceat(outcome_flags & (problem.weights > 0), problem.outcome_starts[:-1])


def absorbing_states(problem: Problem) -> Flags:
    """The states that no action leaves."""
    flags = np.ones(problem.n_states, bool)
    _flag_absorbing(problem, flags)
    return flags


def has_traps(problem: Problem) -> bool:
    """Whether from some state no episode ends, and yet not every state leads to every other."""
    if reaching(problem, any_by_state(problem, problem.ending_pairs())).all():
        return False
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    edges = problem.weights > 0, problem.next_states, problem.outcome_starts[problem.pair_starts]
    graph = csr_array(edges, shape=(problem.n_states,) * 2, copy=True)
    graph.sum_duplicates()
    graph.eliminate_zeros()
    return bool(connected_components(graph, connection="strong")[0] > 1)


def end_components(problem: Problem, allowed: Flags) -> tuple[Integers, Flags]:
    """The largest sets of states in which the allowed pairs can go on for ever, visiting every member.

    Return each state's set, numbered from 0 or else -1, and the pairs that stay in their set. On a chain these
    sets are the closed classes.
    """
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    owners, pairs = problem.pair_states(), problem.outcome_pairs()
    staying = allowed & ~problem.ending_pairs()
    while staying.any():
        edges = staying[pairs] & (problem.weights > 0)
        sources, targets = owners[pairs[edges]], problem.next_states[edges]
        graph = csr_array((np.ones(len(sources), bool), (sources, targets)), shape=(problem.n_states,) * 2)
        labels = connected_components(graph, connection="strong")[1]
        leaving = pairs[edges][labels[sources] != labels[targets]]
        if not len(leaving):
            members = any_by_state(problem, staying)
            sets = np.full(problem.n_states, -1)
            sets[members] = np.unique(labels[members], return_inverse=True)[1]
            return sets, staying
        staying[leaving] = False
        drop_dead_ends(problem, staying)
    return np.full(problem.n_states, -1), staying


def is_small_world(chain: Problem) -> bool:
    """Whether most states are a few steps apart, in either direction, even without the hubs."""
    from scipy.sparse.csgraph import connected_components, dijkstra

    graph = chain.matrix()
    graph = (graph + graph.T) > 0
    degrees = np.diff(graph.indptr)
    ordinary = degrees <= 10 * degrees.mean()
    graph = graph[ordinary][:, ordinary]
    labels = connected_components(graph)[1]
    largest = np.flatnonzero(labels == np.bincount(labels).argmax())
    return bool(dijkstra(graph, indices=largest[0], unweighted=True)[largest].max() ** 3 < len(largest))


def drop_dead_ends(problem: Problem, allowed: Flags) -> None:
    """Disallow, in place, each pair that risks a state with no allowed pair, until none does."""
    risks = problem.matrix()
    risks.eliminate_zeros()
    risks = risks.tocsc()
    counts = np.add.reduceat(allowed, problem.pair_starts[:-1], dtype=np.int64)
    arrays = risks.indptr.astype(np.uint32), risks.indices.astype(np.uint32), problem.pair_states()
    _drop_dead_ends(*arrays, allowed, counts, np.empty_like(counts))


@kernel
def _list_predecessors(problem: Problem, allowed: Flags, starts: Indices, sources: Indices) -> None:
    """A counting sort of the edges by target: count them, and then place them."""
    for placing in range(2):
        for state in range(len(starts) - 2):
            for pair in range(problem.pair_starts[state], problem.pair_starts[state + 1]):
                for outcome in range(problem.outcome_starts[pair], problem.outcome_starts[pair + 1]):
                    if allowed[pair] and problem.weights[outcome] > 0:
                        slot = problem.next_states[outcome] + 2 - placing
                        if placing:
                            sources[starts[slot]] = state
                        starts[slot] += 1
        if not placing:
            for slot in range(1, len(starts)):
                starts[slot] += starts[slot - 1]


@kernel
def _search(starts: Indices, sources: Indices, order: Indices, steps: Integers) -> int:
    done = found = 0
    for state in range(len(steps)):
        if steps[state] == 0:
            order[found] = state
            found += 1
    while done < found:
        target = order[done]
        done += 1
        for edge in range(starts[target], starts[target + 1]):
            if steps[sources[edge]] < 0:
                steps[sources[edge]] = steps[target] + 1
                order[found] = sources[edge]
                found += 1
    return found


@kernel
def _flag_absorbing(problem: Problem, flags: Flags) -> None:
    starts = problem.outcome_starts
    for state in range(len(flags)):
        for outcome in range(starts[problem.pair_starts[state]], starts[problem.pair_starts[state + 1]]):
            if problem.next_states[outcome] != state and problem.weights[outcome] > 0:
                flags[state] = False
                break


@kernel
def _drop_dead_ends(
    starts: Indices, risky_pairs: Indices, owners: Integers, allowed: Flags, counts: Integers, stack: Integers
) -> None:
    height = 0
    for state in range(len(counts)):
        stack[height] = state
        height += counts[state] == 0
    while height:
        height -= 1
        dead = stack[height]
        for edge in range(starts[dead], starts[dead + 1]):
            pair = risky_pairs[edge]
            if allowed[pair]:
                allowed[pair] = False
                counts[owners[pair]] -= 1
                stack[height] = owners[pair]
                height += counts[owners[pair]] == 0
