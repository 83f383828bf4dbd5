"""One module for each command, and the cohort runner."""
