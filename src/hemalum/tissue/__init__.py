"""Where the tissue is, and its pieces."""
