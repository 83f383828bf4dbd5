"""Rebuilds the shipped nucleus network on a CPU: `python -m training.network`."""
