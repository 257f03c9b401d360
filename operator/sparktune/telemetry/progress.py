"""Tells a run that is stuck from one that is slow, by its driver's metrics and its log."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from sparktune.api.trial import TrialStatus
from sparktune.telemetry import logs

_PATIENCE_WITHOUT_METRICS = 4
"""A healthy driver may log nothing at all, so silence alone must last this many times as long."""


@dataclass
class ProgressWatch:
    """Times are on the run's own clock, `run_seconds`."""

    progressed_at: float
    answered_at: float = -math.inf
    """When the driver's REST API last answered."""
    _done: object = None

    def seconds_without_progress(
        self, status: TrialStatus, timeout: float, recent_log: Callable[[float], str]
    ) -> float:
        """Zero until that is over `timeout`. `recent_log` gives what the driver wrote in so many seconds."""
        if metrics := status.metrics:
            self.answered_at = max(self.answered_at, metrics.asked_at)
            # A task that hangs still adds to task time, so only finished tasks and moved data count.
            done = metrics.tasks, metrics.input_mib, metrics.input_records, metrics.shuffle_mib, metrics.spill_mib
            if done != self._done:
                self._done, self.progressed_at = done, status.run_seconds
        idle = status.run_seconds - self.progressed_at
        seen_idle = self.answered_at - self.progressed_at > timeout
        if not seen_idle and idle <= _PATIENCE_WITHOUT_METRICS * timeout:
            return 0
        log = recent_log(idle)
        # Without metrics any output counts, except Spark's own complaint that it has no executors.
        other_output = any(line and "has not accepted any resources" not in line for line in log.splitlines())
        if logs.ran_tasks(log) or (other_output and not seen_idle):
            self.progressed_at = status.run_seconds
            return 0
        return idle
