"""`gym-mdp list`."""

import textwrap

from agents.cli.printing import print_table
from agents.experiments.algorithms import BASELINE_NAMES
from agents.names import AGENT_NAMES
from gym_mdp.envs.registry import descriptions


def print_names() -> None:
    print("Environments (any other Gymnasium id works too):")
    print_table([(f"  {name}", line) for name, line in descriptions().items()], left=2)
    for title, names in ("Agents", AGENT_NAMES), ("Stable-Baselines3's agents, for compare", BASELINE_NAMES):
        print(f"\n{title}:\n{textwrap.indent(textwrap.fill(', '.join(names), 100), '  ')}")
