"""Turns the pods of one job's plain spark-submit runs into runs, with their settings.

In cluster mode those are in the driver's ConfigMap. In client mode only the event log has them, once the run is over.
"""

import math
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import timedelta

from sparktune.analysis.observed import application_of, held, seconds_of
from sparktune.analysis.stored_profile import stored_metrics
from sparktune.api.history import HistorySpec
from sparktune.api.trial import Cause, TrialStatus
from sparktune.backends import spark_submit
from sparktune.backends.spark_submit import SparkSubmit
from sparktune.controllers.policy.production_runs import MAX_BACKFILLED, created_at
from sparktune.controllers.resource import now
from sparktune.controllers.services import Services
from sparktune.kube.calls import Call, Pending
from sparktune.kube.client import CONFIG_MAP
from sparktune.spark.documents import Json, dig, merge
from sparktune.spark.profile import RunProfile
from sparktune.telemetry import event_log
from sparktune.telemetry.errors import MetricsUnknown
from sparktune.telemetry.event_log_locations import Folder
from sparktune.telemetry.limits import LIMITS

_CONFIG_MAP_DUE = timedelta(minutes=2)
_FIRST_LOOK_SECONDS, _LAST_LOOK_SECONDS = 5, 3600


class Drivers:
    def __init__(self, services: Services) -> None:
        self._cluster = services.cluster
        self._additions: dict[str, Json | None] = {}

    def runs(self, history: HistorySpec, drivers: list[Json]) -> tuple[list[Json], float]:
        """Returns the runs that still matter among sorted `drivers`, and the seconds until another look is due."""
        finished = {run.uid for run in history.runs if run.status.outcome}
        wanted = [pod for pod in drivers if pod["metadata"]["uid"] not in finished or pod is drivers[-1]]
        wanted = wanted if history.seen else wanted[-MAX_BACKFILLED - 1 :]
        known, runs, delay = self._additions, [], math.inf
        self._additions = {uid: known[uid] for pod in wanted if (uid := pod["metadata"]["uid"]) in known}
        for pod in wanted:
            uid, age = pod["metadata"]["uid"], now() - created_at(pod)
            if uid not in self._additions:
                name = spark_submit.config_map_name(pod) or ""
                if config_map := self._cluster.get(CONFIG_MAP, pod["metadata"]["namespace"], name):
                    self._additions[uid] = spark_submit.additions_from(config_map)
                elif age > _CONFIG_MAP_DUE:
                    self._additions[uid] = None
                else:
                    delay = min(delay, 0.2 + age.total_seconds() / 4)
            if additions := self._additions.get(uid):
                runs.append(merge(pod, additions))
        return runs, delay


@dataclass
class _ClientRun:
    executor: Json
    pause: float = _FIRST_LOOK_SECONDS
    due: float = 0
    calls: list[tuple[Folder, Call[RunProfile]]] | None = None


class Clients:
    """A client-mode run is known by its executors. Whenever it has none, its event log says whether it is over."""

    def __init__(self, services: Services, wake: Callable[[], object]) -> None:
        self._services, self._wake = services, wake
        self._open: dict[str, _ClientRun] = {}

    def finished(
        self, history: HistorySpec, executors: list[Json], deleted: Collection[str]
    ) -> tuple[list[tuple[Json, TrialStatus]], float]:
        """Returns the runs that are newly over with their statuses, and the seconds until another look is due."""
        recorded, alive = {run.uid for run in history.runs}, set()
        for pod in executors:
            if (application_id := spark_submit.application_id(pod)) not in recorded:
                run = self._open.setdefault(application_id, _ClientRun(pod))
                if pod["metadata"]["uid"] not in deleted and dig(pod, "status", "phase") in ("Pending", "Running"):
                    alive.add(application_id)
                    run.pause, run.due, run.calls = _FIRST_LOOK_SECONDS, 0, None
        found, delay = [], math.inf
        for application_id in [each for each in self._open if each not in alive]:
            run = self._open[application_id]
            try:
                profile = self._profile(run) if time.monotonic() >= run.due else None
            except Pending:
                delay = min(delay, _FIRST_LOOK_SECONDS)
                continue
            if profile or application_id in recorded or run.pause > _LAST_LOOK_SECONDS:
                del self._open[application_id]
                found += [self._finished(run, profile)] if profile else []
            else:
                delay = min(delay, max(0, run.due - time.monotonic()))
        return found, delay

    def _profile(self, run: _ClientRun) -> RunProfile | None:
        """Nothing says where the run logs, so each of the namespace's locations is tried."""
        stores, application_id = self._services.pools.stores, spark_submit.application_id(run.executor)
        if run.calls is None:
            run.calls = []
            for folder in self._services.config.event_logs.folders_of(run.executor["metadata"]["namespace"]):
                reading = stores.of(folder).submit(event_log.read, folder.url, application_id, folder.tenant)
                run.calls.append((folder, Call(reading, LIMITS.log_wait_seconds, self._wake)))
        for folder, call in run.calls:
            if not call.ended and stores.of(folder).is_silent(folder, self._wake):
                call.give_up()
            try:
                if (profile := call.result()).run.ending in ("Succeeded", "Failed"):
                    return profile
            except (MetricsUnknown, TimeoutError):
                continue
        run.calls, run.due, run.pause = None, time.monotonic() + run.pause, 2 * run.pause
        return None

    def _finished(self, run: _ClientRun, profile: RunProfile) -> tuple[Json, TrialStatus]:
        document = spark_submit.client_run(run.executor, application_of(profile))
        seconds, succeeded = max(0.5, seconds_of(profile)), profile.run.ending == "Succeeded"
        hours = held(SparkSubmit.of(document).application, seconds, profile.executor_totals.time / 1000)
        status = TrialStatus(
            launched_at=created_at(document),
            finished_at=now(),
            seconds=seconds if succeeded else None,
            run_seconds=seconds,
            cost=self._services.prices.of_hours(hours),
            metrics=stored_metrics(profile),
        )
        ran_out = profile.executor_totals.killed_for_memory or profile.executor_totals.heap_errors
        status.memory_loss = Cause.EXECUTOR_HEAP if ran_out else None
        return document, status.ended(None if succeeded else status.memory_loss or Cause.JOB_ERROR)
