"""The operator's own metrics."""

from prometheus_client import Counter, Gauge, Histogram

TRIALS = Counter("sparktune_trials", "Finished trials.", ["namespace", "role", "outcome"])
CORE_HOURS = Counter("sparktune_trial_core_hours", "Requested core-hours that finished trials spent.", ["namespace"])
JOBS = Counter("sparktune_jobs_finished", "Finished tunings, by verdict or Failed.", ["namespace", "result"])
NODE_LOAD_KNOWN = Gauge("sparktune_node_load_known", "Whether Prometheus gives node load.")
ADMISSION_SECONDS = Histogram("sparktune_admission_seconds", "Time that the webhook took to answer.")
MISSED_RUNS = Counter(
    "sparktune_policy_missed_runs", "Runs that started without settings that they depend on.", ["namespace", "policy"]
)
_OF_POLICY = [
    Gauge(f"sparktune_policy_{name}", about, ["namespace", "policy"])
    for name, about in {
        "jobs": "Recurring jobs that a policy follows.",
        "runs": "Their finished runs.",
        "saved_cost": "An estimate of the cost that it has saved, at the chart's prices.",
        "late_jobs": "Jobs that miss its deadline at their limits.",
        "dependent_jobs": "Jobs that would run out of memory or miss the deadline without its settings.",
    }.items()
]


def show_policy(namespace: str, name: str, *figures: float) -> None:
    MISSED_RUNS.labels(namespace, name)
    for gauge, figure in zip(_OF_POLICY, figures, strict=True):
        gauge.labels(namespace, name).set(figure)


def forget_policy(namespace: str, name: str) -> None:
    for metric in (*_OF_POLICY, MISSED_RUNS):
        metric.remove(namespace, name)
