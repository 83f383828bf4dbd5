"""A pathologist's corrections to a result, and the figures that follow from them."""
