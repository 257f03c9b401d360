"""Joins a study to sparktune_rl: experience, states and rewards, and the strategies."""
