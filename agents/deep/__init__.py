"""Agents that learn with torch."""
