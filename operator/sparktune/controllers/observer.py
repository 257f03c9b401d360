"""Looks at a run, be it a trial or a production run. It changes nothing."""

import math
import time
from contextlib import suppress
from functools import lru_cache

from sparktune.analysis.stored_profile import stored_metrics
from sparktune.api.metrics import RunMetrics
from sparktune.api.trial import Outcome, PodRecord, TrialStatus
from sparktune.backends import registry, run_status
from sparktune.backends.base import Backend, RunState
from sparktune.controllers.resource import now
from sparktune.controllers.run_cache import RunCache
from sparktune.controllers.services import Services
from sparktune.kube.client import EVENT, POD, ApiError
from sparktune.safety.redaction import Redactor
from sparktune.spark.application import Application
from sparktune.spark.documents import Json
from sparktune.telemetry import driver_api, event_log
from sparktune.telemetry.errors import MetricsUnknown, NoTaskYet
from sparktune.telemetry.progress import ProgressWatch
from sparktune.telemetry.promql import NoAnswer

POLL_SECONDS = 3.0
_LONGEST_QUIET_SECONDS = 30.0
_LOG_QUERY = {"tailLines": "20000", "limitBytes": str(16 * 2**20)}
# Shares of the run so far. Each question costs the driver time, and one that a firewall drops costs ours.
_GAP_AFTER_ANSWER = 0.03
_GAP_AFTER_SILENCE = 0.15


class Observer:
    def __init__(self, services: Services, cache: RunCache) -> None:
        self._cluster, self._config, self._cache = services.cluster, services.config, cache
        self._prometheus = services.prometheus
        self._ask_at: dict[str, float] = {}
        self._drivers: dict[str, tuple[str, driver_api.Driver]] = {}
        self._progress: dict[str, ProgressWatch] = {}

    def refresh(self, name: str) -> Json | None:
        """Reads the run, and then its pods, from the API server."""
        namespace = self._cache.namespace
        run = registry.find_run(self._cluster, namespace, name)
        listed = {
            pod["metadata"]["uid"]: pod
            for label in self._cache.run_labels
            for pod in self._cluster.search(POD, namespace, labelSelector=f"{label}={name}")
        }
        for pod in self._cache.all(POD):
            if self._cache.run_of(pod) == name and pod["metadata"]["uid"] not in listed:
                self._cache.drop(POD, pod)
        for pod in listed.values():
            self._cache.note(POD, pod)
        return run

    def may_have_ended(self, name: str, run: Json | None) -> bool:
        driver_ended = any(pod.ended_at for pod in self._cache.pods_seen(name, "driver"))
        return run is None or driver_ended or registry.has_ended(run)

    def look(
        self, name: str, before: TrialStatus, job: Backend, state: RunState | None, own_timer: bool
    ) -> TrialStatus:
        snapshot = self._snapshot(name, before, job, state)
        return run_status.observe(before, snapshot, job.application, own_timer, now(), self._config.pending_seconds)

    def look_at_production(self, name: str, before: TrialStatus, job: Backend, state: RunState | None) -> TrialStatus:
        return run_status.observe_production(before, self._snapshot(name, before, job, state), job.application, now())

    def seconds_without_progress(self, name: str, status: TrialStatus, app: Application, timeout: float) -> float:
        """Once the driver's metrics have stood still for `timeout`, its log gets a say, since they may be stale."""
        watch = self._progress.setdefault(name, ProgressWatch(status.run_seconds))
        return watch.seconds_without_progress(
            status, timeout, lambda seconds: self._log(status.driver, app, sinceSeconds=str(math.ceil(seconds)))
        )

    def _snapshot(self, name: str, before: TrialStatus, job: Backend, state: RunState | None) -> run_status.Snapshot:
        namespace, since = self._cache.namespace, before.launched_at or now()

        def seen(role: str) -> list[PodRecord]:
            """An earlier run may have had the same name."""
            found = [pod for pod in self._cache.pods_seen(name, role) if pod.created_at >= since]
            # The kubelet's messages are stored, and may quote a container's command.
            redact = lru_cache(Redactor(job.spec)) if any(pod.message for pod in found) else str
            return [pod.model_copy(update={"message": redact(pod.message)}) if pod.message else pod for pod in found]

        driver = next(iter(seen("driver")), before.driver)

        def warnings() -> list[str]:
            selector = f"involvedObject.name={driver and driver.name},type=Warning"
            return [
                event.get("message", "") for event in self._cluster.search(EVENT, namespace, fieldSelector=selector)
            ]

        return run_status.Snapshot(
            state, driver, seen("executor"), lambda: self._log(driver, job.application), warnings
        )

    def _log(self, driver: PodRecord | None, app: Application, **query: str) -> str:
        query |= _LOG_QUERY | {"container": app.pods["driver"].container.get("name", "spark-kubernetes-driver")}
        try:
            return self._cluster.log(self._cache.namespace, driver.name, **query) if driver else ""
        except ApiError as error:
            # The kubelet's own failures come as 500, and a retry would not help.
            if error.status in (429, 502, 503, 504):
                raise
            return ""

    def with_metrics(self, name: str, status: TrialStatus, app: Application, state: RunState | None) -> TrialStatus:
        """Adds the best metrics to be had now: the driver's while it runs, and the event log's once it has ended."""
        status = status.model_copy()
        if not status.outcome:
            self._ask_driver(name, status, app)
        elif folder := self._config.event_logs.folder_of(app, self._cache.namespace):
            application_id = (state.application_id if state else None) or ""
            try:
                status.metrics = stored_metrics(event_log.read(folder.url, application_id, folder.tenant))
            except MetricsUnknown as unknown:
                status.event_log_error = str(unknown)
        if status.outcome == Outcome.SUCCEEDED:
            with suppress(NoAnswer):
                status.metrics = self._with_working_sets(status)
        return status

    def _with_working_sets(self, status: TrialStatus) -> RunMetrics | None:
        metrics, driver = status.metrics, status.driver
        if not (metrics and metrics.memory and driver and driver.started_at):
            return metrics
        during = driver.started_at, driver.ended_at or now()
        sizes = {
            f"{role}_working_set_mib": self._prometheus.working_set_mib(self._cache.namespace, pods, *during)
            for role, pods in (("driver", [driver]), ("executor", status.executors or []))
        }
        return metrics.model_copy(update={"memory": metrics.memory.model_copy(update=sizes)})

    def quiet_seconds(self, name: str, status: TrialStatus) -> float:
        """Returns how long the run needs no look, unless a watch has news of it."""
        until_asked = self._ask_at.get(name, math.inf) - status.run_seconds
        return max(POLL_SECONDS, min(until_asked, _LONGEST_QUIET_SECONDS, self._config.pending_seconds / 4))

    def forget(self, but: set[str]) -> None:
        self._cache.forget_pods(but)
        self._ask_at = {name: seconds for name, seconds in self._ask_at.items() if name in but}
        self._drivers = {name: driver for name, driver in self._drivers.items() if name in but}
        self._progress = {name: watch for name, watch in self._progress.items() if name in but}

    def _ask_driver(self, name: str, status: TrialStatus, app: Application) -> None:
        pod = self._cache.get(POD, status.driver.name) if status.driver else None
        if not (pod and (url := driver_api.address(pod, app))) or status.run_seconds < self._ask_at.get(name, 0):
            return
        # A run that is restarted keeps its name, and numbers its stages afresh.
        uid, driver = self._drivers.get(name, (None, None))
        if not driver or uid != pod["metadata"]["uid"]:
            self._drivers[name] = pod["metadata"]["uid"], (driver := driver_api.Driver(url))
        asked, gap = time.monotonic(), _GAP_AFTER_ANSWER
        try:
            status.metrics = driver.metrics().model_copy(update={"asked_at": status.run_seconds})
        except MetricsUnknown as unknown:
            if isinstance(unknown, NoTaskYet) and name in self._progress:
                self._progress[name].answered_at = status.run_seconds
            # A driver that is still starting says so at once.
            gap = _GAP_AFTER_SILENCE if time.monotonic() - asked >= 1 else gap
        self._ask_at[name] = status.run_seconds * (1 + gap) + 2
