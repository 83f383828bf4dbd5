"""Trains the shipped model of cell types."""
