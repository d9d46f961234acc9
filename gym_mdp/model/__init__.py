"""The model: its table, its validation, and the ways to build, save and sample it."""
