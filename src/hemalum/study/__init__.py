"""From a folder of results to a study's tables: groups, agreement, and cells for other tools."""
