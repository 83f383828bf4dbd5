"""Running a job over many inputs, here or on a cluster."""
