"""Searching for settings with Optuna, without ever seeing the test groups."""
