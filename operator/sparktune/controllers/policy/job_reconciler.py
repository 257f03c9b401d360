"""Reconciles one job of a policy: it loads its history and runs, advances it, and hands on and stores the outcome."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from sparktune.api.history import HistorySpec
from sparktune.api.policy import Mode
from sparktune.backends import registry
from sparktune.controllers.kinds import HISTORY
from sparktune.controllers.policy.apply_mode import ConfirmedResult
from sparktune.controllers.policy.history import Policy, StoredHistory
from sparktune.controllers.policy.production_runs import created_at, unrecorded
from sparktune.controllers.policy.recurring_job import RecurringJob
from sparktune.controllers.policy.status import JobSummary
from sparktune.controllers.resource import timestamp
from sparktune.controllers.services import Services
from sparktune.kube.cache import IndexKey
from sparktune.policy import machine, retirement
from sparktune.spark.documents import Json


@dataclass(frozen=True)
class Assignment:
    """A job is reconciled again whenever its policy gives it a different one."""

    edits: int
    result: ConfirmedResult | None
    policy: Policy = field(compare=False)


class RecurringJobReconciler:
    def __init__(self, services: Services, policy: Policy, job: str, wake_policy: Callable[[], object]) -> None:
        self.namespace, self.name = policy.namespace, policy.history_name(job)
        self.summary: JobSummary | None = None
        self.scheduled_until = 0.0
        """Until this time, its policy takes its schedule to exist."""
        self._key = IndexKey(policy.namespace, policy.uid, job)
        self._services, self._cache, self._wake_policy = services, services.cache, wake_policy
        self._assignment: Assignment | None = None
        self._deleted: dict[str, Json] = {}
        self._job = self._new_job()
        self._version: int | None = None
        self._stored: StoredHistory | None = None
        """This working copy is kept only while it is newer than the stored history, which is while a run goes on."""

    @property
    def is_idle(self) -> bool:
        return not self._deleted

    def assign(self, assignment: Assignment | None) -> None:
        """With None, the policy no longer follows the job."""
        before, self._assignment = self._assignment, assignment
        if assignment != before:
            self._services.queue.wake_in_turn(self)

    def note_deleted(self, run: Json) -> None:
        self._deleted[run["metadata"]["uid"]] = run

    def reconcile(self) -> float | None:
        if not (assignment := self._assignment):
            self._job.close()
            return None
        stored = self._load()
        try:
            if self.summary is None and self._is_up_to_date(assignment, stored):
                # After a restart the webhook needs thousands of decisions at once. Checking each of them again takes
                # requests to the API server, so that is left for later.
                self._services.decisions.publish(*self._key[1:], stored.spec)
                self._services.queue.recheck(self)
                delay = math.inf
            else:
                delay = self._advance(assignment, stored)
        except Exception:
            # The job's latest runs are unread, and its current decision may be what made one of them fail.
            self._services.decisions.withhold(*self._key[1:])
            self._stored = None
            self._job.forget_decision()
            self.summary = self.summary or JobSummary.of(stored.spec, None)
            self._wake_policy()
            raise
        created = created_at(stored.body) if stored.body else None
        summary = JobSummary.of(stored.spec, retirement.activity_of(stored.spec, created) if stored.readable else None)
        if summary != self.summary or not stored.body:
            self.summary = summary
            self._wake_policy()
        return None if delay == math.inf else delay

    def _new_job(self) -> RecurringJob:
        return RecurringJob(self._key.name, self._services, lambda: self._services.queue.wake(self))

    def _load(self) -> StoredHistory:
        version = self._cache.version(HISTORY, self.namespace, self.name)
        if version != self._version:
            # Someone else has edited or deleted it.
            self._job.close()
            self._job, self._stored, self._version = self._new_job(), None, version
        return self._stored or StoredHistory(self._key.name, self._cache.get(HISTORY, self.namespace, self.name))

    def _runs(self, history: HistorySpec) -> list[Json]:
        """Leaves out the runs that the history has forgotten."""
        starts = (run.status.launched_at for run in history.runs if not run.status.outcome)
        since = timestamp(min([history.forgotten_until, *filter(None, starts)])) if history.forgotten_until else ""
        return self._cache.all(self._key, *registry.run_kinds(), since=since)

    def _is_up_to_date(self, assignment: Assignment, stored: StoredHistory) -> bool:
        """Tells whether the stored decision already takes account of every run, and of the policy as it is now."""
        history, spec = stored.spec, assignment.policy.spec
        return (
            spec.mode != Mode.APPLY  # The result that it applies may have changed.
            and history.progress.sizes is not None  # Release 0.1.0 had none, and made no safety check.
            and history.progress.policy_key == machine.policy_key(spec)
            and history.state not in ("Choosing", "Stalled")
            and all(run.status.outcome for run in history.runs)
            and not self._deleted
            and not any(unrecorded(history, self._runs(history)))
        )

    def _advance(self, assignment: Assignment, stored: StoredHistory) -> float:
        history, deleted, decisions = stored.spec, dict(self._deleted), self._services.decisions
        runs = {run["metadata"]["uid"]: run for run in self._runs(history)}
        gone = {uid: run for uid, run in deleted.items() if uid not in runs}
        delay, exists = math.inf, bool(stored.body or runs or gone or assignment.result)
        if exists and stored.readable:
            everything = [*runs.values(), *gone.values()]
            delay = self._job.advance(assignment.policy, history, everything, gone.keys(), assignment.result)
        decisions.publish(*self._key[1:], history)
        if self._job.has_unread_failure:
            decisions.withhold(*self._key[1:])
        if exists and stored.save(assignment.policy) and stored.body:
            self._version = int(stored.body["metadata"]["resourceVersion"])
            self._cache.note(HISTORY, stored.body)
        running = {run.uid for run in history.runs if not run.status.outcome}
        for uid in deleted.keys() - running:
            del self._deleted[uid]
        self._stored = stored if running else None
        return delay
