"""The published studies, repeated on public data."""
