"""Reads production runs into a history. It never changes or stops one."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING

from sparktune.api.base import GROUP
from sparktune.api.history import Choice, HistorySpec, ProductionRun
from sparktune.api.status import Fingerprint
from sparktune.api.trial import Cause, Outcome, TrialStatus
from sparktune.backends import pods, registry
from sparktune.backends.base import Backend, Phase
from sparktune.controllers.resource import now
from sparktune.policy.identity import fingerprint
from sparktune.spark.application import Application
from sparktune.spark.documents import Json, dig
from sparktune.spark.footprint import footprint
from sparktune.spark.prices import Prices

if TYPE_CHECKING:
    from sparktune.controllers.observer import Observer

WORK_ANNOTATION = f"{GROUP}/work"
_MOST_WORK = 1e30  # Beyond this, a forecast of its growth could overflow.
MAX_RUNNING = 20
MAX_BACKFILLED = 10
_FINAL_PHASES: dict[str, Phase] = {"Completed": "Completed"}
_FINAL_PHASES |= dict.fromkeys(("OOMKilled", "HeapFull", "DiskFull", "Error"), "Failed")


def created_at(application: Json) -> datetime:
    return datetime.fromisoformat(application["metadata"]["creationTimestamp"])


def fingerprint_of(source: Backend) -> Fingerprint:
    footprint(app := source.application)  # This raises for a size that Spark rejects, so a typo restarts no search.
    return fingerprint(app)


def unrecorded(history: HistorySpec, applications: list[Json]) -> Iterator[Json]:
    """Yields the new runs of sorted `applications`. Of those older than the policy, only the latest count."""
    if not history.seen and len(applications) > MAX_BACKFILLED:
        history.forgotten_until = created_at(applications[-MAX_BACKFILLED - 1])
    for application in applications:
        metadata = application["metadata"]
        last = next((run for run in reversed(history.runs) if run.uid == metadata["uid"]), None)
        if sum(not run.status.outcome for run in history.runs) >= MAX_RUNNING:
            return
        if last is None:
            if not history.forgotten_until or created_at(application) > history.forgotten_until:
                yield application
        elif last.status.outcome and last.generation != metadata.get("generation", 1):
            submission = registry.backend_of(application).state_of(application).submission_id
            if submission not in (None, last.status.submission_id):
                yield application  # An edit of its spec has run it again.


def new_run(history: HistorySpec, application: Json, own: Fingerprint, choice: Choice) -> ProductionRun:
    metadata = application["metadata"]
    rerun = any(run.uid == metadata["uid"] for run in history.runs)
    since = max((run.status.finished_at for run in history.runs if run.status.finished_at), default=None)
    run = ProductionRun(
        name=metadata["name"],
        uid=metadata["uid"],
        generation=metadata.get("generation", 1),
        number=history.seen,
        fingerprint=own.settings,
        sizes=own.sizes,
        code=own.code,
        purpose=choice.purpose,
        settings=choice.settings,
        status=TrialStatus(launched_at=since.replace(microsecond=0) if rerun and since else created_at(application)),
    )
    if work := work_of(application):
        run.work, run.work_kind = work, "Annotation"
    return run


def work_of(application: Json) -> float | None:
    with suppress(ValueError):
        if (
            1 / _MOST_WORK
            < (work := float(dig(application, "metadata", "annotations", WORK_ANNOTATION) or ""))
            < _MOST_WORK
        ):
            return work
    return None


def observe(observer: "Observer", prices: Prices, run: ProductionRun, cached: Json | None, gone: bool) -> TrialStatus:
    """Returns the run's status. `cached` is the last known state of its application, which may since be `gone`.

    Raises Pending while a run that has ended waits for its logs or metrics.
    """
    application = cached
    if cached and not (gone or registry.backend_of(cached).COPIES_LABELS or registry.has_ended(cached)):
        observer.watch_pods()
    if not gone and observer.may_have_ended(cached, run.status):
        current = observer.refresh(cached, run.status)
        gone = not current or current["metadata"]["uid"] != run.uid
        application = cached if gone else current
    if application is None:
        return _ended(run.status.ended(Cause.DELETED), None, prices)
    source, state = (
        registry.source_of_run(cached or application),
        registry.backend_of(application).state_of(application),
    )
    status = observer.look_at_production(run.status, source, state)
    if gone and not status.outcome:
        # A scheduler may delete it as soon as the driver ends, before the launcher has said so.
        phase = _FINAL_PHASES.get((status.driver.ending if status.driver else None) or "")
        status = observer.look_at_production(run.status, source, phase and replace(state, phase=phase))
    status = observer.telemetry.with_driver_metrics(status, source.application)
    if not status.outcome:
        return status
    # A failure must reach the next run's settings at once, and nothing is learned from the log of one.
    if status.outcome == Outcome.SUCCEEDED:
        status = observer.telemetry.with_event_log(status, source.application, state.application_id)
    return _ended(status, source.application, prices)


def _ended(status: TrialStatus, app: Application | None, prices: Prices) -> TrialStatus:
    """A production run does not wait for its executors as a trial does, so its clock is the driver's whole time."""
    seconds = pods.running_seconds(status.driver, now()) if status.driver else 0
    steady = app if status.measured else None
    kept = {"outcome", "cause", "launched_at", "memory_loss", "metrics", "submission_id", "run_seconds"}
    kept |= {"disturbed", "executors_started"}
    return TrialStatus(
        **{name: getattr(status, name) for name in kept},
        finished_at=now(),
        seconds=max(seconds, 0.5) if status.outcome == Outcome.SUCCEEDED else None,
        cost=prices.of_run(steady, max(seconds, 0.5), status.core_hours, status.gib_hours),
    )
