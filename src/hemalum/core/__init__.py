"""The types that carry the data, geometry and errors."""
