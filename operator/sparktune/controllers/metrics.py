"""The operator's own metrics."""

from prometheus_client import Counter, Histogram

TRIALS = Counter("sparktune_trials", "Finished trials.", ["namespace", "role", "outcome"])
CORE_HOURS = Counter("sparktune_trial_core_hours", "Requested core-hours that finished trials spent.", ["namespace"])
JOBS = Counter("sparktune_jobs_finished", "Finished tunings, by verdict or Failed.", ["namespace", "result"])
RECONCILE_SECONDS = Histogram("sparktune_reconcile_seconds", "Time taken by one pass over one job.")
RECONCILE_ERRORS = Counter("sparktune_reconcile_errors", "Passes that ended in an error and will be retried.")
