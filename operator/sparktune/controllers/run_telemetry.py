"""Asks a run's driver, its kubelet, its event-log store and Prometheus, each on threads of its own.

A method whose answer is needed and has not come raises Pending, and is called again when it has.
"""

import math
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

from sparktune.analysis.stored_profile import stored_metrics
from sparktune.api.metrics import RunMetrics
from sparktune.api.trial import Outcome, PodRecord, TrialStatus
from sparktune.controllers.resource import now
from sparktune.controllers.services import Services
from sparktune.kube.calls import Call, Pending
from sparktune.kube.client import POD, ApiError
from sparktune.spark.application import Application
from sparktune.telemetry import driver_api, event_log
from sparktune.telemetry.errors import MetricsUnknown, NoTaskYet
from sparktune.telemetry.event_log_locations import Folder
from sparktune.telemetry.limits import LIMITS
from sparktune.telemetry.promql import NoAnswer

T = TypeVar("T")

_LOG_QUERY = {"tailLines": "20000", "limitBytes": str(16 * 2**20)}
# Shares of the run so far. Each question costs the driver time, and one that a firewall drops costs ours.
_GAP_AFTER_ANSWER = 0.03
_GAP_AFTER_SILENCE = 0.15
_SILENT_SECONDS = 1
_RUNNING_LOG_SECONDS = 15


class _Answer(NamedTuple):
    run_seconds: float
    metrics: RunMetrics | MetricsUnknown
    silent: bool


class RunTelemetry:
    def __init__(self, services: Services, namespace: str, wake: Callable[[], object]) -> None:
        self._services, self._pools, self._namespace, self._wake = services, services.pools, namespace, wake
        self._calls: dict[str, Call[Any]] = {}
        self._driver: tuple[str, driver_api.Driver] | None = None
        self._metrics: RunMetrics | None = None
        self._ask_at: float | None = None
        self._silent = self._store_probed = False
        self.answered_at = -math.inf
        """The driver last answered at this value of the run's `run_seconds`."""

    def close(self) -> None:
        for call in self._calls.values():
            call.give_up()

    def quiet_seconds(self, status: TrialStatus) -> float:
        """A call that is under way may have to be given up, and a driver is asked again when that is due."""
        if any(not call.ended for key, call in self._calls.items() if key != "driver"):
            return 0
        return math.inf if self._ask_at is None or "driver" in self._calls else self._ask_at - status.run_seconds

    def final_log(self, driver: PodRecord | None, app: Application) -> str:
        try:
            return self._log_call(f"log of {driver and driver.created_at}", driver, app).result()
        except Pending:
            raise
        except Exception:
            self._calls = {key: call for key, call in self._calls.items() if not key.startswith("log of")}
            raise

    def running_log(self, driver: PodRecord | None, app: Application, **query: str) -> str:
        """An answer serves for a few looks. A failure counts as no answer yet, so that it stops no run."""
        key = f"running log {sorted(query)}"
        if key in self._calls and time.monotonic() - self._calls[key].answered_at > _RUNNING_LOG_SECONDS:
            del self._calls[key]
        try:
            return self._log_call(key, driver, app, **query).result()
        except Exception as error:
            raise Pending from error

    def with_driver_metrics(self, status: TrialStatus, app: Application) -> TrialStatus:
        """Adds the driver's latest answer. It never waits for one."""
        if not (self._store_probed or status.outcome):
            self._store_probed = True
            # By the time that the run ends, it is then known whether its log is worth waiting for.
            if folder := self._services.config.event_logs.folder_of(app, self._namespace):
                self._pools.stores.of(folder).probe(folder)
        if call := self._calls.get("driver"):
            with suppress(Pending):
                self._take(call.result())
                del self._calls["driver"]
        elif not status.outcome and status.driver and status.run_seconds >= (self._ask_at or 0):
            self._ask_driver(status, status.driver, app)
        return status.model_copy(update={"metrics": self._metrics or status.metrics})

    def with_event_log(self, status: TrialStatus, app: Application, application_id: str | None) -> TrialStatus:
        """Completes the metrics of a run that has ended."""
        status = status.model_copy()
        if folder := self._services.config.event_logs.folder_of(app, self._namespace):
            store = self._pools.stores.of(folder)
            reading = partial(store.submit, _metrics_in, folder, application_id or "")
            call = self._call("event log", reading, LIMITS.log_wait_seconds)
            if not call.ended and store.is_silent(folder, self._wake):
                call.give_up()
            try:
                status.metrics = call.result()
            except TimeoutError:
                status.event_log_error = "its store gave no answer in time"
            except MetricsUnknown as unknown:
                status.event_log_error = str(unknown)
        if status.outcome == Outcome.SUCCEEDED:
            with suppress(NoAnswer, TimeoutError):
                status.metrics = self._with_working_sets(status)
        return status

    def with_node_cpu(self, status: TrialStatus) -> TrialStatus:
        if not ((driver := status.driver) and (start := driver.started_at)):
            return status
        pods, end, prometheus = [driver, *(status.executors or [])], driver.ended_at or now(), self._services.prometheus
        with suppress(NoAnswer, TimeoutError):
            cpu = self._of_prometheus("CPU", lambda: prometheus.cpu_during(self._namespace, pods, start, end))
            return status.model_copy(update={"node_cpu": cpu.node, "neighbour_cpu": cpu.neighbours})
        return status

    def _with_working_sets(self, status: TrialStatus) -> RunMetrics | None:
        metrics, driver = status.metrics, status.driver
        if not (metrics and metrics.memory and driver and driver.started_at):
            return metrics
        during, prometheus = (driver.started_at, driver.ended_at or now()), self._services.prometheus
        sizes = self._of_prometheus(
            "working sets",
            lambda: {
                f"{role}_working_set_mib": prometheus.working_set_mib(self._namespace, pods, *during)
                for role, pods in (("driver", [driver]), ("executor", status.executors or []))
            },
        )
        return metrics.model_copy(update={"memory": metrics.memory.model_copy(update=sizes)})

    def _of_prometheus(self, key: str, ask: Callable[[], T]) -> T:
        self._services.prometheus.check_available()
        return self._call(key, lambda: self._pools.prometheus.submit(ask), LIMITS.prometheus_wait_seconds).result()

    def _call(self, key: str, start: Callable[[], Future[T]], timeout_seconds: float) -> Call[T]:
        if key not in self._calls:
            self._calls[key] = Call(start(), timeout_seconds, self._wake)
        return self._calls[key]

    def _log_call(self, key: str, driver: PodRecord | None, app: Application, **query: str) -> Call[str]:
        query |= _LOG_QUERY | {"container": app.pods["driver"].container.get("name", "spark-kubernetes-driver")}

        def read() -> str:
            try:
                return self._services.cluster.log(self._namespace, driver.name, **query) if driver else ""
            except ApiError as error:
                # The kubelet's own failures come as 500, and a retry would not help.
                if error.status in (429, 502, 503, 504):
                    raise
                return ""

        return self._call(key, lambda: self._pools.kubelets.submit(read), math.inf)

    def _ask_driver(self, status: TrialStatus, record: PodRecord, app: Application) -> None:
        pod = self._services.cache.get(POD, self._namespace, record.name)
        if not (pod and (url := driver_api.address(pod, app))):
            return
        # A run that is restarted keeps its name, and numbers its stages afresh.
        if not self._driver or self._driver[0] != pod["metadata"]["uid"]:
            self._driver = pod["metadata"]["uid"], driver_api.Driver(url)
        driver, run_seconds, queued = self._driver[1], status.run_seconds, time.monotonic()

        def ask() -> _Answer:
            asked = time.monotonic()
            at = round(run_seconds + asked - queued, 1)
            try:
                return _Answer(at, driver.metrics(), silent=False)
            except MetricsUnknown as unknown:
                # A driver that is still starting says so at once.
                return _Answer(at, unknown.with_traceback(None), silent=time.monotonic() - asked >= _SILENT_SECONDS)

        pool = self._pools.silent_drivers if self._silent else self._pools.drivers
        self._call("driver", lambda: pool.submit(ask), math.inf)

    def _take(self, answer: _Answer) -> None:
        if isinstance(answer.metrics, RunMetrics):
            self._metrics = answer.metrics.model_copy(update={"asked_at": answer.run_seconds})
        if isinstance(answer.metrics, RunMetrics | NoTaskYet):
            self.answered_at = answer.run_seconds
        self._silent = answer.silent
        self._ask_at = answer.run_seconds * (1 + (_GAP_AFTER_SILENCE if answer.silent else _GAP_AFTER_ANSWER)) + 2


def _metrics_in(folder: Folder, application_id: str) -> RunMetrics:
    return stored_metrics(event_log.read(folder.url, application_id, folder.tenant))
