"""The state machine that tunes a recurring job from its production runs. It does no I/O."""
