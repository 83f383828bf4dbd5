"""Stained slides to numbers on an ordinary CPU. For research, not diagnosis."""
