"""This admission webhook gives production runs their settings."""
