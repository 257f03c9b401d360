"""Defines the ways in which reading a run's profile can fail."""

import errno
import os

from sparktune.errors import UserError


class MetricsUnknown(Exception):
    """A run's metrics cannot be read. The tuning goes on without them."""


class NoTaskYet(MetricsUnknown):
    """The driver answered, but no stage has begun or no task has finished."""


def explain(error: BaseException) -> str:
    """Says why a log was not read. A library's own message may quote credentials or the log, so it is left out."""
    if isinstance(error, MetricsUnknown):
        return str(error)
    if isinstance(error, UserError):
        return error.message
    return f"the event log cannot be read ({cause(error)})"


def cause(error: BaseException) -> str:
    number = error.errno if isinstance(error, OSError) else None
    return os.strerror(number) if number and number in errno.errorcode else type(error).__name__
