"""Training the shipped membrane model."""
