"""Reads production runs into a history. It never changes or stops one."""

import math
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import datetime

from sparktune.api.base import GROUP
from sparktune.api.history import Choice, HistorySpec, ProductionRun
from sparktune.api.status import Fingerprint
from sparktune.api.trial import Cause, Outcome, TrialStatus
from sparktune.backends import pods
from sparktune.backends.source import Source
from sparktune.controllers.observer import Observer
from sparktune.controllers.resource import now
from sparktune.spark.prices import Prices
from sparktune.spark.application import Application
from sparktune.spark.documents import Json, dig, merge
from sparktune.spark.footprint import footprint

WORK_ANNOTATION = f"{GROUP}/work"
_MOST_RUNNING = 20
_MOST_BACKFILLED = 10
_FINAL_STATES = {"Completed": "COMPLETED"} | dict.fromkeys(("OOMKilled", "HeapFull", "DiskFull", "Error"), "FAILED")


def created_at(application: Json) -> datetime:
    return datetime.fromisoformat(application["metadata"]["creationTimestamp"])


def unrecorded(history: HistorySpec, applications: list[Json]) -> Iterator[Json]:
    """`applications` are in order of creation. Of those from before the policy, only the latest count."""
    if not history.seen and len(applications) > _MOST_BACKFILLED:
        history.forgotten_until = created_at(applications[-_MOST_BACKFILLED - 1])
    for application in applications:
        metadata = application["metadata"]
        last = next((run for run in reversed(history.runs) if run.uid == metadata["uid"]), None)
        if sum(not run.status.outcome for run in history.runs) >= _MOST_RUNNING:
            return
        if last is None:
            if not history.forgotten_until or created_at(application) > history.forgotten_until:
                yield application
        elif last.status.outcome and last.generation != metadata["generation"] and _resubmitted(application, last):
            yield application  # an edit of its spec has run it again


def _resubmitted(application: Json, last: ProductionRun) -> bool:
    return dig(application, "status", "submissionID") not in (None, "", last.status.submission_id)


def new_run(history: HistorySpec, application: Json, own: Fingerprint, choice: Choice) -> ProductionRun:
    metadata = application["metadata"]
    rerun = any(run.uid == metadata["uid"] for run in history.runs)
    since = max((run.status.finished_at for run in history.runs if run.status.finished_at), default=None)
    run = ProductionRun(
        name=metadata["name"],
        uid=metadata["uid"],
        generation=metadata["generation"],
        number=history.seen,
        fingerprint=own.settings,
        sizes=own.sizes,
        code=own.code,
        purpose=choice.purpose,
        settings=choice.settings,
        status=TrialStatus(launched_at=since.replace(microsecond=0) if rerun and since else created_at(application)),
    )
    with suppress(ValueError):
        if 0 < (work := float(dig(metadata, "annotations", WORK_ANNOTATION) or "")) < math.inf:
            run.work, run.work_kind = work, "Annotation"
    return run


def look(
    observer: Observer, prices: Prices, run: ProductionRun, cached: Json | None, departed: Collection[str]
) -> TrialStatus:
    """`cached` is the last that was seen of its application, which may have been deleted since."""
    application, gone = cached, run.uid in departed
    if not gone and observer.may_have_ended(run.name, cached):
        current = observer.refresh(run.name)
        gone = not current or current["metadata"]["uid"] != run.uid
        application = cached if gone else current
    if application is None:
        return _ended(run.status.ended(Cause.DELETED), None, prices)
    app = Application(Source.of({"kind": "SparkApplication", **application}).spec)
    status = observer.look_at_production(run.name, run.status, app, application)
    if gone and not status.outcome:
        # A scheduler may delete it as soon as the driver ends, before Kubeflow has said so.
        ending = status.driver.ending if status.driver else None
        state = _FINAL_STATES.get(ending or "")
        application = merge(application, {"status": {"applicationState": {"state": state}}})
        status = observer.look_at_production(run.name, run.status, app, application if state else None)
    status = observer.with_metrics(run.name, status, app, application)
    return _ended(status, app, prices) if status.outcome else status


def _ended(status: TrialStatus, app: Application | None, prices: Prices) -> TrialStatus:
    """A production run does not wait for its executors as a trial does, so its clock is the driver's whole time."""
    seconds = pods.running_seconds(status.driver, now()) if status.driver else 0
    cost = prices.of(status.core_hours, status.gib_hours)
    if app and not app.dynamic and status.outcome == Outcome.SUCCEEDED and not status.disturbed:
        cost = prices.per_second(footprint(app).total) * max(seconds, 0.5)
    kept = {"outcome", "cause", "launched_at", "memory_loss", "metrics", "submission_id", "run_seconds"}
    kept |= {"disturbed", "executors_started"}
    return TrialStatus(
        **{name: getattr(status, name) for name in kept},
        finished_at=now(),
        seconds=max(seconds, 0.5) if status.outcome == Outcome.SUCCEEDED else None,
        cost=float(f"{cost:.5g}"),
    )
