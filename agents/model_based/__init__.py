"""Agents that plan: on the true model, or on one that they count."""
