"""Tells a slow setting from a busy neighbour."""

import statistics
from collections.abc import Sequence

from sparktune.api.trial import Trial, TrialStatus
from sparktune.tuning.config import TUNING


def comparable(one: TrialStatus, other: TrialStatus) -> bool:
    if one.neighbour_cpu is None or other.neighbour_cpu is None:
        return True
    return abs(one.neighbour_cpu - other.neighbour_cpu) <= TUNING.neighbour_tolerance


def disturbed(trial: Trial, earlier: Sequence[Trial]) -> bool:
    """A run is judged against recent runs, so that a neighbour who stays becomes the new normal."""
    status = trial.status
    if status.neighbour_cpu is not None:
        known = [t.status.neighbour_cpu for t in earlier if t.status.neighbour_cpu is not None]
        return (
            bool(known)
            and status.neighbour_cpu - statistics.median_low(known[-TUNING.recent_runs :]) > TUNING.neighbour_tolerance
        )
    # With only the nodes' total: the same settings do the same work, so extra CPU time is someone else's.
    twins = [t.status for t in earlier if t.settings == trial.settings and not t.status.cause]
    usual = [twin.node_cpu * twin.run_seconds for twin in twins if twin.node_cpu is not None]
    if status.node_cpu is None or not usual or not status.run_seconds:
        return False
    return (
        status.node_cpu - statistics.median_low(usual[-TUNING.recent_runs :]) / status.run_seconds
        > TUNING.inferred_neighbour_tolerance
    )
