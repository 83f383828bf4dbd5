"""Learners of tissue regions and cell types."""
