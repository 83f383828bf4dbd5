"""Learned models, as functions of arrays."""
