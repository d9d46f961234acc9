"""Bellman operators, solvers and exact evaluation."""
