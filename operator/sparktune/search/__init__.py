"""The strategies that suggest settings, and the experience that they learn from."""
