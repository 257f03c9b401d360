"""Defines the ways in which reading a run's profile can fail."""


class MetricsUnknown(Exception):
    """A run's metrics cannot be read. The tuning goes on without them."""


class NoTaskYet(MetricsUnknown):
    """The driver answered, but no stage has begun or no task has finished."""
