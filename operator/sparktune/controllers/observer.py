"""Looks at one run, be it a trial or a production run. It changes nothing, and waits only for the API server."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache

from sparktune.api.trial import PodRecord, TrialStatus
from sparktune.backends import registry, run_status
from sparktune.backends.base import Backend, RunState
from sparktune.controllers.resource import now
from sparktune.controllers.run_telemetry import RunTelemetry
from sparktune.controllers.services import Services
from sparktune.kube.calls import Pending
from sparktune.kube.client import EVENT, POD, Kind
from sparktune.kube.informers import Selection
from sparktune.safety.redaction import Redactor
from sparktune.spark.application import Application
from sparktune.spark.documents import Json, dig
from sparktune.telemetry.progress import ProgressWatch

POLL_SECONDS = 3.0
_LONGEST_QUIET_SECONDS = 30.0


class Observer:
    def __init__(
        self, services: Services, kind: Kind, namespace: str, name: str, pod_selector: str, wake: Callable[[], object]
    ) -> None:
        self._services, self._cluster, self._cache = services, services.cluster, services.cache
        self._kind, self._namespace, self._name, self._selector = kind, namespace, name, pod_selector
        self.telemetry, self.wake = RunTelemetry(services, namespace, wake), wake
        self._progress: ProgressWatch | None = None
        self._ended: Json | None = None
        services.observers[namespace, pod_selector] = self

    def close(self) -> None:
        self.telemetry.close()
        self._services.informers.unsubscribe(self)

    def watch_pods(self) -> None:
        """This is for pods that lack the labels of their run. It raises Pending until they are listed."""
        pods = Selection(POD, self._namespace, f"{self._selector},spark-role")
        if not self._services.informers.subscribe(self, {pods}, self.wake):
            raise Pending

    def may_have_ended(self, run: Json | None, before: TrialStatus) -> bool:
        return run is None or self._driver_ended(before) or registry.has_ended(run)

    def refresh(self, cached: Json | None, before: TrialStatus) -> Json | None:
        """Reads the run, and then its pods, from the API server. The final state is read only once."""
        if self._ended and dig(cached, "metadata", "resourceVersion") == self._ended["metadata"]["resourceVersion"]:
            return self._ended
        if (run := self._cluster.get(self._kind, self._namespace, self._name)) and cached:
            self._cache.note_run(run)
        # A watch that has told of the driver's end has told of everything before it, if it had the executors too.
        if not self._driver_ended(before) or self._kind == POD:
            listed = self._cluster.search(POD, self._namespace, labelSelector=self._selector)
            present = {pod["metadata"]["uid"] for pod in listed}
            for pod in self._cache.pods(self._namespace, self._selector):
                if pod["metadata"]["uid"] not in present:
                    self._cache.drop(POD, pod)
            for pod in listed:
                self._cache.remember(pod)
        self._ended = run if run and registry.has_ended(run) else None
        return run

    def look(self, before: TrialStatus, job: Backend, state: RunState | None, own_timer: bool) -> TrialStatus:
        """Raises Pending while it needs the log of a driver that has ended."""
        snapshot, pending_seconds = self._snapshot(before, job, state), self._services.config.pending_seconds
        return run_status.observe(before, snapshot, job.application, own_timer, now(), pending_seconds)

    def look_at_production(self, before: TrialStatus, job: Backend, state: RunState | None) -> TrialStatus:
        return run_status.observe_production(before, self._snapshot(before, job, state), job.application, now())

    def seconds_without_progress(self, status: TrialStatus, app: Application, timeout: float) -> float:
        """Once the driver's metrics have stood still for `timeout`, its log gets a say, since they may be stale."""
        watch = self._progress = self._progress or ProgressWatch(status.run_seconds)
        watch.answered_at = max(watch.answered_at, self.telemetry.answered_at)

        def recent_log(seconds: float) -> str:
            return self.telemetry.running_log(status.driver, app, sinceSeconds=str(math.ceil(seconds)))

        with suppress(Pending):
            return watch.seconds_without_progress(status, timeout, recent_log)
        return 0

    def quiet_seconds(self, status: TrialStatus) -> float:
        """Returns how long the run needs no look, unless a watch has news of it."""
        limits = self.telemetry.quiet_seconds(status), _LONGEST_QUIET_SECONDS, self._services.config.pending_seconds / 4
        return max(POLL_SECONDS, min(limits))

    def _pods(self, role: str, before: TrialStatus) -> list[PodRecord]:
        """An earlier run may have had the same name."""
        since = before.launched_at or now()
        return [pod for pod in self._cache.pods_seen(self._namespace, self._selector, role) if pod.created_at >= since]

    def _driver_ended(self, before: TrialStatus) -> bool:
        return any(pod.ended_at and pod.ending for pod in self._pods("driver", before))

    def _snapshot(self, before: TrialStatus, job: Backend, state: RunState | None) -> run_status.Snapshot:
        def seen(role: str) -> list[PodRecord]:
            found = self._pods(role, before)
            # The kubelet's messages are stored, and may quote a container's command.
            redact = lru_cache(Redactor(job.spec)) if any(pod.message for pod in found) else str
            return [pod.model_copy(update={"message": redact(pod.message)}) if pod.message else pod for pod in found]

        driver = next(iter(seen("driver")), before.driver)

        def log() -> str:
            if state and state.ended:
                return self.telemetry.final_log(driver, job.application)
            with suppress(Pending):  # A run that goes on must still be held to its budget.
                return self.telemetry.running_log(driver, job.application)
            return ""

        def warnings() -> list[str]:
            selector = f"involvedObject.name={driver and driver.name},type=Warning"
            events = self._cluster.search(EVENT, self._namespace, fieldSelector=selector)
            return [event.get("message", "") for event in events]

        return run_status.Snapshot(state, driver, seen("executor"), log, warnings)
