"""Trains the shipped model of H&E components."""
