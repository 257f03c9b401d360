"""These numbers decide how a policy behaves."""

import math
from dataclasses import dataclass
from datetime import timedelta

WEEK = 7
"""A daily job's pattern of heavy and light days repeats after this many runs."""


@dataclass(frozen=True)
class PolicyConfig:
    max_jobs: int = 2000
    # A job is forgotten once it has been idle for this long, and has missed this many runs at its slowest pace.
    forget_after: timedelta = timedelta(days=100)
    forget_after_when_full: timedelta = timedelta(days=8)
    forget_dependent_after: timedelta = timedelta(days=400)
    missed_runs: int = 3
    kept_runs: int = 30
    kept_profiles: int = 5
    # Reference runs are recent runs of the good settings, with which other runs are compared.
    # A step needs enough of them, and the newest may be only so many runs old.
    max_references: int = 6
    min_own_references: int = 3
    min_tuned_references: int = 2
    max_reference_age: int = 5
    # The search converges when it reaches any of these limits. The loss is in runs of the user's own settings.
    max_steps: int = 24
    max_steps_without_gain: int = 7
    max_regressions: int = 2
    max_rejected_steps: int = 5
    max_loss: float = 0.5
    # A slow run is a regression only if it is also this many standard errors slower than the references.
    candidate_errors: float = 1
    good_errors: float = 2.5
    regression_window: int = 5
    """A second regression within this many runs withdraws the good settings."""
    max_withdrawn: int = 10
    revalidation_runs: int = 2
    """The good settings must hold for this many runs of new code before the search goes on."""
    frequent_deploys: int = 3
    """With this many versions in a week, new code counts as noise. Otherwise the job would never get a step."""
    advice_interval: int = 10
    """In Recommend mode, the advice is renewed after this many runs."""
    advice_tolerance: float = 0.25
    """Advice stays as it is while the analysis calls for the same changes, with values within this share."""
    price_cut_errors: float = 1.65
    """A cut of the price is confirmed once its runs have cost less by this many standard errors."""
    time_held_errors: float = 0.75
    """Its time must also be this many standard errors within the slowdown that is allowed."""
    longer_stride: float = 0.1
    """A stride takes the place of one that is not yet confirmed if it cuts the price by this share more."""
    drift_ratio: float = 1.5
    """A converged search restarts when a week's runs are this many times longer or shorter than they were."""
    # The estimator in comparison.py assumes these of a job until its runs show otherwise.
    prior_slope: float = 0.8
    prior_slope_std: float = 0.3
    prior_noise: float = 0.05
    prior_noise_runs: int = 2
    """The assumed noise weighs as much as this many runs."""
    clock_error_seconds: float = 0.4
    deadline_headroom: float = 0.05
    """The top of the deadline controller's dead band lies this far below the deadline."""
    max_deadline_error: float = math.log(2)
    """The controller treats a larger error as this one, which limits the size of one move."""
    least_active_share: float = 0.05
    """A job whose driver alone takes the whole deadline is sized as if its stages had this share of it."""
    correction_gain: float = 0.3
    """The controller corrects the model by this share of an error, since one late run may be chance."""
    forecast_errors: float = 1.5
    """A run is sized for this many standard errors more work than it is expected to have."""
    unknown_growth: float = 0.05
    """Until the weekly pattern is known, a run may have this much more work than the heaviest of the last week."""
    max_executors: int = 100_000
    starved_share: float = 0.75
    """A run that got a smaller share of its executors would not be helped by asking for more."""


CONFIG = PolicyConfig()
