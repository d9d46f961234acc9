"""Each part imports only the parts below it."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
TORCH = ["torch", "stable_baselines3"]
FORBIDDEN = {
    "gym_mdp": ["agents", *TORCH],
    "gym_mdp/model": ["gym_mdp.planning", "gym_mdp.plots", "matplotlib"],
    "gym_mdp/planning": ["gym_mdp.plots", "matplotlib"],
    "gym_mdp/envs": ["gym_mdp.planning"],
    "agents/td": ["agents.model_based", "agents.deep", "agents.experiments", "agents.cli", *TORCH],
    "agents/model_based": ["agents.deep", "agents.experiments", "agents.cli", *TORCH],
    "agents/deep": ["agents.model_based", "agents.experiments", "agents.cli", "stable_baselines3"],
    "agents/experiments": ["agents.cli"],
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("part", FORBIDDEN)
def test_import_rules(part):
    files = list((ROOT / part).rglob("*.py"))
    assert files
    banned = tuple(f"{name}." for name in FORBIDDEN[part])
    assert [(path.name, name) for path in files for name in imports(path) if f"{name}.".startswith(banned)] == []


def test_importing_the_packages_loads_nothing_heavy():
    heavy = "{'torch', 'stable_baselines3', 'pandas', 'matplotlib', 'numba', 'scipy'}"
    program = f"import sys, gym_mdp, agents; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
