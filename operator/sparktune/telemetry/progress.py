"""Uses a driver's metrics and log to decide whether its run is stuck or only slow."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from sparktune.api.trial import TrialStatus
from sparktune.telemetry import logs
from sparktune.telemetry.limits import LIMITS


@dataclass
class ProgressWatch:
    """All times are values of the trial's `run_seconds`."""

    progressed_at: float
    answered_at: float = -math.inf
    """This says when the driver's REST API last answered."""
    _done: object = None

    def seconds_without_progress(
        self, status: TrialStatus, timeout: float, recent_log: Callable[[float], str]
    ) -> float:
        """Returns 0 until the time exceeds `timeout`. `recent_log(n)` is the driver's log of the last n seconds."""
        if metrics := status.metrics:
            self.answered_at = max(self.answered_at, metrics.asked_at)
            # A task that hangs still adds to task time, so only finished tasks and moved data count.
            done = metrics.tasks, metrics.input_mib, metrics.input_records, metrics.shuffle_mib, metrics.spill_mib
            if done != self._done:
                self._done, self.progressed_at = done, status.run_seconds
        idle = status.run_seconds - self.progressed_at
        metrics_stalled = self.answered_at - self.progressed_at > timeout
        if not metrics_stalled and idle <= LIMITS.silent_timeout_factor * timeout:
            return 0
        log = recent_log(idle)
        # Without metrics any output counts, except Spark's own complaint that it has no executors.
        other_output = any(line and "has not accepted any resources" not in line for line in log.splitlines())
        if logs.ran_tasks(log) or (other_output and not metrics_stalled):
            self.progressed_at = status.run_seconds
            return 0
        return idle
