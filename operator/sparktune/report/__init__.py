"""Renders a tuning as one self-contained HTML page."""
