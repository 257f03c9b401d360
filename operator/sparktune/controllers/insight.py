"""Looks inside a trial: through its driver while it runs, and through its event log once it has ended."""

from collections.abc import Sequence

from sparktune.api.metrics import RunMetrics
from sparktune.api.trial import TrialStatus
from sparktune.controllers.job import Job
from sparktune.runners import driver_api, event_log
from sparktune.runners.tally import MetricsUnknown
from sparktune.spark.application import Application, Json, dig

_CONDITION = "MetricsKnown"
_LEAST_GAP_SECONDS = 2
_GAP_SHARE = 0.03
"""Of the run so far. Each look costs the driver time, and each answer is a write to the API server."""


def look_inside(
    job: Job, status: TrialStatus, app: Application, application: Json, pods: list[Json], locations: Sequence[str]
) -> RunMetrics | None:
    """The best metrics to be had of a trial now. `application` is its live SparkApplication."""
    try:
        if not status.outcome:
            return _from_driver(status, app, application, pods) or status.metrics
        if folder := event_log.listed_folder(app, locations):
            metrics = event_log.read(folder, dig(application, "status", "sparkApplicationId") or "")
            job.set_condition(_CONDITION, True, "EventLogRead", "Run metrics come from the event log.")
            return metrics
        why = "The driver's REST API did not answer, and no event log is in the chart's eventLogs.locations"
    except MetricsUnknown as unknown:
        why = str(unknown).capitalize()
    if status.outcome and status.metrics:
        job.set_condition(_CONDITION, True, "DriverAnswered", "Run metrics come from the driver's REST API.")
    elif status.outcome and not status.cause:
        job.set_condition(_CONDITION, False, "NoMetrics", f"Tuning goes on without run metrics. {why}.")
    return status.metrics


def _from_driver(status: TrialStatus, app: Application, application: Json, pods: list[Json]) -> RunMetrics | None:
    if status.metrics and status.run_seconds < status.metrics.asked_at * (1 + _GAP_SHARE) + _LEAST_GAP_SECONDS:
        return None
    name = dig(application, "status", "driverInfo", "podName")
    pod = next((pod for pod in pods if pod["metadata"]["name"] == name), None)
    url = driver_api.address(pod, app) if pod else None
    return driver_api.read(url).model_copy(update={"asked_at": status.run_seconds}) if url else None
