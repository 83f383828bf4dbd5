"""Optical density, and which stains a slide holds."""
