"""Timing and reporting for every benchmark."""

import time


def best_seconds(*functions, repeats=5):
    """Each function's shortest time, after a warm-up. They take turns, so that noise hits them alike."""
    times = [[] for _ in functions]
    for _ in range(repeats + 1):
        for function, record in zip(functions, times, strict=True):
            start = time.perf_counter()
            function()
            record.append(time.perf_counter() - start)
    return [min(record[1:]) for record in times]


def report(work, figure, *, at_least=None, at_most=None, unit="x", detail=""):
    """Print one figure beside its target, if it has one."""
    verdict = ""
    if at_least is not None:
        verdict = f">= {at_least:g}{unit} {'met' if figure >= at_least else 'MISSED'}"
    elif at_most is not None:
        verdict = f"<= {at_most:g}{unit} {'met' if figure <= at_most else 'MISSED'}"
    print(f"{work:<62} {f'{figure:.4g}{unit}':>12}  {verdict:<20} {detail}", flush=True)
