"""Reading slides, finding their tissue and cutting them into tiles."""
