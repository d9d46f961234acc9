"""Build the wheel, install it away from the checkout, and run the README's first program and the command from it."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent

with tempfile.TemporaryDirectory() as name:
    folder, site = Path(name), Path(name, "site")

    def run(*command: object) -> None:
        environment = os.environ | {"PYTHONPATH": str(site)}
        subprocess.run(list(map(str, command)), cwd=folder, env=environment, check=True)

    pip = sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"
    run(*pip, "wheel", "--no-deps", ROOT)
    run(*pip, "install", "--no-deps", "--target", site, *folder.glob("*.whl"))
    for package in "gym_mdp", "agents":
        assert (site / package / "py.typed").is_file()
        run(sys.executable, "-c", f"import {package}; assert {package}.__file__.startswith({str(site)!r})")
    run(sys.executable, "-c", re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)[0])
    run(site / "bin/gym-mdp", "compare", "--agents", "QLearning", "--seeds", 2, "--timesteps", 5_000, "--out", "out")
    assert list(folder.glob("out/*.html")), "the report is missing"
