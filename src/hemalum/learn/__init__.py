"""What `train` and `evaluate` do for each kind of model."""
