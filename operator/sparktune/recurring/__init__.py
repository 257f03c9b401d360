"""Tuning a recurring job from its own runs, as pure functions of its history."""
