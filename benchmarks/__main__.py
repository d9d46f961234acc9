"""`python -m benchmarks [NAME ...]` runs the named benchmarks, or all, each in a fresh process."""

import subprocess
import sys
from pathlib import Path

known = sorted(
    path.stem for path in Path(__file__).parent.glob("[a-z]*.py") if "\ndef main(" in path.read_text("utf-8")
)
asked = sys.argv[1:] or known
if unknown := set(asked) - set(known):
    sys.exit(f"unknown benchmark {unknown.pop()!r}; there are {', '.join(known)}")
for name in asked:
    print(f"\n== {name}", flush=True)
    subprocess.run([sys.executable, "-c", f"from benchmarks.{name} import main; main()"], check=True)
