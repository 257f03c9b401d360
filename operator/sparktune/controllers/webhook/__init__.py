"""The admission webhook that gives production runs their settings."""
