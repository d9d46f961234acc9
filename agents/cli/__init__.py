"""The command `gym-mdp`: a thin layer over the library, which loads only once a command runs."""

import io
import sys
from collections.abc import Sequence

from agents.cli.options import app


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit. Bad input gets one line on standard error, and the status 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal without arrows
    try:
        app(arguments, prog_name="gym-mdp")
    except (ValueError, OSError, ImportError, ArithmeticError, MemoryError, RuntimeError) as error:
        from gym_mdp.text import for_terminal

        about_file = isinstance(error, OSError) and error.filename
        message = f"{error.filename}: {error.strerror}" if about_file else str(error) or repr(error)  # type: ignore[union-attr]
        print(f"Error: {for_terminal(message)}", file=sys.stderr)
        sys.exit(1)
