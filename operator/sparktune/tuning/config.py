"""The constants of a tuning's supervision. Those of its proof are with the sequential test."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TuningConfig:
    retries: int = 6  # extra launches, for runs that were interrupted or disturbed
    rescue_runs: int = 3  # that must complete to confirm the rescue of a job that runs out of memory
    job_errors_in_a_row: int = 3  # after which the job is taken to fail whatever its settings
    reserve_margin: float = 1.15  # on the budget that is kept for the confirmation

    # A trial is cut off at these multiples of the best run, the allowed time and the first baseline run.
    cutoff_of_best: float = 2.0
    cutoff_of_allowed: float = 1.5
    cutoff_of_baseline: float = 4.0
    cutoff_grace_seconds: float = 10

    implausible_share: float = 0.2  # of the baseline's time, under which a trial must show that it did the work
    same_work_share: float = 0.5  # the REST API misses the end of a run, and a broadcast can let a scan skip files
    skipped_work_share: float = 0.4  # of its first time, under which the baseline is not doing the same work

    neighbour_tolerance: float = 0.15  # of the nodes' CPU, by which neighbours' use may differ between compared runs
    inferred_neighbour_tolerance: float = 0.25  # the same, when only the nodes' total is known
    recent_runs: int = 3  # that say what neighbours' use is normal


TUNING = TuningConfig()
