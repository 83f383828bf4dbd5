"""Files other than slides: annotations, tables, models and results."""
