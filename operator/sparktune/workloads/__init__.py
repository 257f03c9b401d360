"""Provides the built-in workloads."""
