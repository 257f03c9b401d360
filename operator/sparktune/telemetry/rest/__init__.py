"""Reads the parts of a profile from a live driver. `driver_api` puts them together."""
