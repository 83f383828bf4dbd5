"""Models that map where nuclei are."""
