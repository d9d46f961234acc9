"""How quickly iterates approach the optimal values."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from gym_mdp.model.mdp import TabularMDP
from gym_mdp.model.validation import as_numbers
from gym_mdp.planning import ConvergenceError, Solution, solve
from gym_mdp.plots import style
from gym_mdp.plots.subjects import model_and_subject, state_values
from gym_mdp.text import for_plot

_METHODS = "value_iteration", "gauss_seidel", "modified_policy_iteration", "policy_iteration"
_FLOOR = 1e-10  # errors are known to about this, and 0 has no logarithm


def convergence(
    source: Any,
    iterates: Any = None,
    *,
    methods: str | Sequence[str] | None = None,
    max_iterations: int = 1_000,
    ax: Axes | None = None,
) -> Axes:
    """max|V - V*| after each iteration.

    Given a model, an environment or a solution, it runs the textbook `methods`. It also takes a list of iterates, or
    a mapping from names to such lists: solutions from `solve`'s callback, errors, or value arrays after a model.
    """
    if isinstance(source, list | tuple | np.ndarray | Mapping):
        source, iterates = None, source
    if iterates is None:
        curves = _run(source, methods, max_iterations)
    else:
        runs = iterates if isinstance(iterates, Mapping) else {"": iterates}
        curves = {name: _errors(source, list(run)) for name, run in runs.items()}
    ax = style.axes(ax)
    lines = []
    for errors, colour, marker in zip(curves.values(), cycle(style.PALETTE), cycle("os^Dv")):
        marks: dict[str, Any] = {"marker": marker, "markersize": 4, "markevery": max(1, len(errors) // 20)}
        lines += ax.semilogy(range(1, len(errors) + 1), np.maximum(errors, _FLOOR), color=colour, **marks)
    if any(curves):
        ax.legend(lines, [for_plot(name) for name in curves])
    ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    ax.set(xlabel="iteration", ylabel="max |V − V*|")
    return ax


def _run(source: Any, methods: str | Sequence[str] | None, max_iterations: int) -> dict[str, list[float]]:
    mdp, subject = model_and_subject(source, None)
    if methods is None:
        methods = subject.method if getattr(subject, "method", None) in _METHODS else _METHODS
    temperature = getattr(subject, "temperature", 0.0)
    optimum = _optimum(mdp, subject)

    def errors_of(method: str) -> list[float]:
        errors: list[float] = []

        def watch(iterate: Solution) -> None:
            errors.append(np.abs(iterate.values - optimum).max())

        with suppress(ConvergenceError):  # a slow method's curve just ends
            solve(mdp, method, callback=watch, temperature=temperature, max_iterations=max_iterations)
        return errors

    return {
        method.replace("_", " "): errors_of(method) for method in ([methods] if isinstance(methods, str) else methods)
    }


def _errors(source: Any, iterates: list) -> list[float]:
    if not iterates:
        raise ValueError("there are no iterates to plot")
    last = iterates[-1]
    if np.isscalar(last):
        return as_numbers("errors", iterates).tolist()
    mdp, _ = model_and_subject(last if source is None else source, None)
    optimum = _optimum(mdp, last)
    return [np.abs(state_values(mdp, iterate, 0)[1] - optimum).max() for iterate in iterates]


def _optimum(mdp: TabularMDP, like: Any) -> Any:
    if isinstance(like, Solution) and like.horizon is not None:
        raise ValueError("backward induction is exact at each step, so it has no convergence to plot")
    return solve(mdp, tol=_FLOOR, temperature=getattr(like, "temperature", 0.0)).values
