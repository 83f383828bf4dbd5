"""Nuclear marker scores and the checks on them."""
