"""The constants of a tuning's supervision and of its proof."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TuningConfig:
    retries: int = 6  # extra launches, for runs that were interrupted or disturbed
    rescue_runs: int = 3  # that must complete to confirm the rescue of a job that runs out of memory
    job_errors_in_a_row: int = 3  # after which the job is taken to fail whatever its settings
    reserve_margin: float = 1.15  # on the budget that is kept for the confirmation

    # A trial is cut off at these multiples of the best run, the allowed time and the first baseline run.
    # The last is for both sides of a confirmation, so that one slow outlier does not end it.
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


@dataclass(frozen=True)
class ProofConfig:
    """Sizes are natural logarithms of ratios, so 0.04 is about 4%. benchmarks/verdicts.py checks the error rates."""

    fewest_pairs: int = 2  # runs of each side before any verdict
    most_runs: int = 12  # in one confirmation, apart from retries
    doubt: float = 0.0007  # the chance of no gain under which a gain is proven
    last_doubt: float = 0.003  # the same, after the last run
    futility: float = 0.6  # the chance of a worthwhile gain under which the confirmation gives up
    slowdown_doubt: float = 0.1  # the chance of error with which a cheaper candidate is called in time or too slow
    least_cost_gain_when_late: float = 0.15  # under which a late job's fix is proven by its time, not by its cost
    interval_tail: float = 0.015  # under 2.5%, because stopping as soon as the runs look clear costs coverage

    # What is assumed before the runs are seen.
    noise: float = 0.07
    noise_spread: float = 0.8
    known_noise_spread: float = 0.45  # around the noise of earlier tunings, since one job is steadier than another
    known_noise_trust: float = 0.3  # with more, a cluster that has grown noisier would give over 1% of false gains
    drift: float = 1 / 3  # for each run, as a share of the noise
    cold_rate: float = 0.8
    cold: float = 0.18  # by which cold caches slow the first run
    cold_spread: float = 0.1
    outlier_rate: float = 0.05
    outlier: float = 0.6
    outlier_spread: float = 0.3
    metrics_overhead: float = 0.03  # by which runs that give metrics may differ from those that do not


TUNING, PROOF = TuningConfig(), ProofConfig()
