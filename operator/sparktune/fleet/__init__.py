"""Analyses every job in a set of event logs."""
