"""Comparisons of agents over many seeds: `compare` plans the runs, and `Comparison` presents them."""
