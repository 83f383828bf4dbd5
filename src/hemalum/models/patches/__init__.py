"""Patch dictionaries."""
