"""Draws conclusions about a job from its runs. This package does no I/O."""
