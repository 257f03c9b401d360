"""Says what is wrong with a job, and what would help."""
