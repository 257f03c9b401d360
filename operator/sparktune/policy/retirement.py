"""Tells a job that no longer runs from one that seldom does."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise

from sparktune.api.history import HistorySpec
from sparktune.api.policy import PolicySpec
from sparktune.policy.config import CONFIG
from sparktune.spark import units


@dataclass(frozen=True)
class Activity:
    last_at: datetime
    longest_gap: timedelta
    dependent: bool


def activity_of(history: HistorySpec, created: datetime | None) -> Activity | None:
    """Returns None while a run goes on. A job with no runs counts from when its history was `created`."""
    starts = sorted(filter(None, (run.status.launched_at for run in history.runs)))
    if not (last_at := starts[-1] if starts else created) or not all(run.status.outcome for run in history.runs):
        return None
    longest_gap = max((later - earlier for earlier, later in pairwise(starts)), default=timedelta())
    return Activity(last_at, longest_gap, bool(history.decision and history.decision.essential))


def least_idle(policy: PolicySpec, crowded: bool) -> timedelta:
    """Returns for how long a job must not have run before it is forgotten. A full policy is less patient."""
    asked = policy.forget_after and timedelta(seconds=units.duration_seconds(policy.forget_after))
    return min(asked or CONFIG.forget_after, CONFIG.forget_after_when_full if crowded else timedelta.max)


def is_retired(activity: Activity, policy: PolicySpec, crowded: bool, now: datetime) -> bool:
    idle = now - activity.last_at
    # Its next run would fail or be late without the policy, and that run may be a year away.
    if activity.dependent and not policy.forget_after and idle < CONFIG.forget_dependent_after:
        return False
    return idle > max(least_idle(policy, crowded), CONFIG.missed_runs * activity.longest_gap)
