"""Looks inside a trial: through its driver while it runs, and through its event log once it has ended."""

from collections.abc import Sequence
from contextlib import suppress

from sparktune.api.metrics import RunMetrics
from sparktune.api.trial import Trial, TrialStatus
from sparktune.controllers.job import Job
from sparktune.runners import driver_api, event_log
from sparktune.runners.tally import MetricsUnknown
from sparktune.spark.application import Application, Json, dig

_LEAST_GAP_SECONDS = 2
_GAP_SHARE = 0.03
"""Of the run so far. Each look costs the driver time, and each answer is a write to the API server."""


def with_metrics(
    status: TrialStatus, app: Application, application: Json, pods: list[Json], locations: Sequence[str]
) -> TrialStatus:
    """With the best metrics to be had now. `application` is the trial's live SparkApplication."""
    status = status.model_copy()
    if not status.outcome:
        with suppress(MetricsUnknown):
            status.metrics = _from_driver(status, app, application, pods) or status.metrics
    elif folder := event_log.listed_folder(app, locations):
        try:
            status.metrics = event_log.read(folder, dig(application, "status", "sparkApplicationId") or "")
        except MetricsUnknown as unknown:
            status.event_log_error = str(unknown)
    return status


def set_condition(job: Job, baseline: Trial) -> None:
    metrics, error = baseline.status.metrics, baseline.status.event_log_error
    unread = f"The event log was not read: {error or 'the job writes none within the chart value eventLogs.locations'}."
    if metrics is None:
        reason, message = "NoMetrics", f"Tuning goes on without run metrics: the driver's REST API gave none. {unread}"
    elif metrics.source == "Rest":
        reason, message = "DriverAnswered", f"Run metrics come from the driver's REST API. {unread}"
    else:
        reason, message = "EventLogRead", "Run metrics come from the event log."
    job.set_condition("MetricsKnown", metrics is not None, reason, message)


def _from_driver(status: TrialStatus, app: Application, application: Json, pods: list[Json]) -> RunMetrics | None:
    if status.metrics and status.run_seconds < status.metrics.asked_at * (1 + _GAP_SHARE) + _LEAST_GAP_SECONDS:
        return None
    name = dig(application, "status", "driverInfo", "podName")
    pod = next((pod for pod in pods if pod["metadata"]["name"] == name), None)
    url = driver_api.address(pod, app) if pod else None
    return driver_api.read(url).model_copy(update={"asked_at": status.run_seconds}) if url else None
