"""Drawn tissue with known answers, for the demo and the tests."""
