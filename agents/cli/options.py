"""The commands' arguments and help. This imports only Typer, so that `--help` answers at once."""

from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

app = typer.Typer(
    help="Solve Markov decision problems exactly, and train, score and compare agents on them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

# By its own defaults, SB3's DQN would refresh its target network once in the default budget.
DEFAULT_AGENTS = "QLearning,Sarsa,sb3:DQN(target_update_interval=250),sb3:A2C"


def _count(text: str) -> int:
    with suppress(ValueError):
        if float(text).is_integer():
            return int(Decimal(text))
    raise typer.BadParameter(f"{text} is not a whole number")


def _counting(text: str) -> Any:
    """An option that also takes 100_000 and 1e5."""
    return Option(help=text, parser=_count, metavar="N")


_ENV_HELP = "An id, perhaps with parameters as in 'GridWorld-v0(slip=0.1)', or a model's .npz or .csv file."
Env = Annotated[str, Argument(metavar="ENV_OR_FILE", help=_ENV_HELP)]
Gamma = Annotated[float | None, Option(metavar="G", help="The discount. By default the model's own, or else 0.99.")]
Rewards = Annotated[Path | None, Option(metavar="FILE", help="A second CSV file, with the rewards.")]
Episodes = Annotated[int | None, _counting("A budget of episodes, in place of steps.")]
Stochastic = Annotated[bool, Option("--stochastic", help="Score the action probabilities, not the greedy policy.")]


@app.command()
def compare(
    envs: Annotated[list[str] | None, Argument(metavar="[ENV]...", help=f"{_ENV_HELP} [default: GridWorld-v0]")] = None,
    agents: Annotated[
        list[str], Option(metavar="LIST", help="Names with commas between them, as in 'Sarsa,QLambda(lam=0.5)'.")
    ] = [DEFAULT_AGENTS],  # noqa: B006 (a list, so that a repeated --agents adds to it)
    timesteps: Annotated[int | None, _counting("The steps of each run. [default: 10000]")] = None,
    episodes: Episodes = None,
    seeds: Annotated[int, _counting("The runs of each agent.")] = 3,
    checkpoints: Annotated[int, _counting("How often each run is scored.")] = 20,
    gamma: Gamma = None,
    stochastic: Stochastic = False,
    jobs: Annotated[int | None, _counting("Local processes. [default: all cores]")] = None,
    cluster: Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler to run on.")] = None,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", file_okay=False, help="Where to keep and resume. [default: a new folder in results/]"),
    ] = None,
) -> None:
    """Train agents on equal budgets, score them, and write a report."""
    arguments = dict(locals())
    from agents.cli import comparing

    if not comparing.compare(**arguments):
        raise typer.Exit(1)


@app.command()
def solve(
    env: Env,
    gamma: Gamma = None,
    horizon: Annotated[int | None, _counting("Count only this many rewards.")] = None,
    temperature: Annotated[float, Option(metavar="T", help="Above 0, choices are logit.")] = 0.0,
    method: Annotated[str, Option(metavar="NAME", help="Such as value_iteration or policy_iteration.")] = "auto",
    rewards: Rewards = None,
    out: Annotated[Path | None, Option(metavar="FILE.csv", dir_okay=False, help="Write the table.")] = None,
    plot: Annotated[Path | None, Option(metavar="FILE.png", dir_okay=False, help="Draw values and policy.")] = None,
) -> None:
    """Print the optimal action and value of each state."""
    arguments = dict(locals())
    from agents.cli import solving

    solving.solve(**arguments)


@app.command(context_settings={"allow_extra_args": True})  # so that one --set takes several settings
def train(
    context: typer.Context,
    agent: Annotated[str, Argument(metavar="AGENT", help="A name from `gym-mdp list`.")],
    env: Env,
    timesteps: Annotated[int | None, _counting("The steps to take. [default: 100000]")] = None,
    episodes: Episodes = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE ...", help="Settings, such as 'exploration=EpsilonGreedy(0.2)'."),
    ] = None,
    seed: Annotated[int, _counting("Fixes every draw.")] = 0,
    gamma: Gamma = None,
    rewards: Rewards = None,
    out: Annotated[Path | None, Option(metavar="FILE", dir_okay=False, help="Save the agent.")] = None,
) -> None:
    """Train one agent and print its score."""
    arguments = dict(locals())
    from agents.cli import training

    arguments["settings"] = [*(settings or ()), *arguments.pop("context").args]
    training.train(**arguments)


@app.command()
def evaluate(
    file: Annotated[Path, Argument(metavar="FILE", help="A saved agent.")],
    env: Env,
    gamma: Gamma = None,
    rewards: Rewards = None,
    stochastic: Stochastic = False,
) -> None:
    """Print the score of a saved agent."""
    arguments = dict(locals())
    from agents.cli import training

    training.evaluate(**arguments)


@app.command("list")
def list_names() -> None:
    """Print the environments and the agents."""
    from agents.cli import listing

    listing.print_names()
