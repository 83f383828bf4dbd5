"""What `nuclei` and `score` share: tiles of nuclei, their tally, checks and pictures."""
