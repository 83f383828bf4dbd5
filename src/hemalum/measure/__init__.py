"""The shape and stain of cells."""
