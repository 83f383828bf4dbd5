"""Measures of agreement with truth."""
