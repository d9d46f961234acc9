"""Comparisons of agents over many seeds. `compare` plans the runs, and a `Comparison` presents them.

- The request: `tasks` (the environments), `algorithms` and `budget`.
- One run: `runs`, with `scoring`, `baselines` for Stable-Baselines3, and `isolation` from the rest of the process.
- Many runs: `workers`, which are sent `parcels`, and the `store`, which tells conditions apart by `fingerprints`.
- The result: `results`, with `statistics`, `curves` and the `report`.
"""
