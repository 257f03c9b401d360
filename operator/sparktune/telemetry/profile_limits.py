"""Bounds the size of a profile, and the memory that building one takes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ProfileLimits:
    stages: int = 2000
    """A profile lists this many stages. The others count only in its totals."""
    stage_parents: int = 100
    """A stage lists this many parents, the latest ones."""
    name_length: int = 200
    executor_counts: int = 1000
    """A profile has this many points for its executors over time."""
    queries: int = 1000
    """A profile lists this many SQL executions, the longest ones."""
    query_items: int = 100
    """A query lists this many joins, and as many scans, writes and broadcasts."""
    settings: int = 2000
    setting_length: int = 4096
    exact_quantiles: int = 256
    """Quantiles over at most this many tasks are exact."""
    quantile_error: float = 0.01
    """This is the relative error of a quantile over more tasks. The minimum and the maximum are always exact."""

    running: int = 1000
    """This many stages, and as many queries, can run at once. Beyond that, the oldest is taken to have ended."""
    ended_stages: int = 200
    """This many stages stay open after their end, because a task can end later and a stage can be retried."""
    remembered_stages: int = 10_000
    """The shuffles of this many stages are remembered, because later jobs can reuse them."""
    query_accumulators: int = 20_000


PROFILE_LIMITS = ProfileLimits()
