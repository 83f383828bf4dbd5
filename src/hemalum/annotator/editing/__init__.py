"""`annotate`: what the browser page shows, saves and trains."""
