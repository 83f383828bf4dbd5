"""Separating touching nuclei in a probability map."""
