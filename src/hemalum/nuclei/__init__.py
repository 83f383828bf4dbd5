"""From pixels to separated, measured nuclei."""
