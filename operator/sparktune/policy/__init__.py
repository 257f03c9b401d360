"""This state machine tunes a recurring job from its production runs. It does no I/O."""
