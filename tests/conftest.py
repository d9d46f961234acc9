import os

from hypothesis import HealthCheck, settings

os.environ["MPLBACKEND"] = "Agg"

# The same examples on every run, and no deadline, since a first call may compile.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")
