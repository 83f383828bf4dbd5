"""Training of the survey's model, on the *train* sets with artifacts drawn at random."""
