"""Implements the `sparktune` command."""
