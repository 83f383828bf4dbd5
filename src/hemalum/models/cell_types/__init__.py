"""Models that tell tumor from other cells."""
