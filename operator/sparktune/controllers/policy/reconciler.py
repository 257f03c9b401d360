"""Reconciles one SparkTuningPolicy: it watches what it selects, keeps a reconciler for each job, and sums them up."""

import threading
import time

from sparktune.api.policy import Mode, PolicyStatus
from sparktune.backends import registry
from sparktune.controllers import metrics
from sparktune.controllers.index import notes_of
from sparktune.controllers.kinds import HISTORY, POLICY
from sparktune.controllers.policy import selection
from sparktune.controllers.policy.apply_mode import ConfirmedResult, confirmed_results
from sparktune.controllers.policy.history import Policy
from sparktune.controllers.policy.job_reconciler import Assignment, RecurringJobReconciler
from sparktune.controllers.policy.status import summarise
from sparktune.controllers.resource import now, timestamp
from sparktune.controllers.services import Services
from sparktune.errors import UserError
from sparktune.kube.cache import IndexKey
from sparktune.policy import retirement
from sparktune.policy.config import CONFIG
from sparktune.spark.documents import Json

_RESYNC_SECONDS = 300.0
_STATUS_SECONDS = 0.5
"""However many runs end, their jobs are summed up at most this often."""


class PolicyReconciler:
    def __init__(self, services: Services, body: Json) -> None:
        self.namespace: str = body["metadata"]["namespace"]
        self.name: str = body["metadata"]["name"]
        self._uid: str = body["metadata"]["uid"]
        self._services, self._cache, self._queue = services, services.cache, services.queue
        self._lock = threading.Lock()
        self._jobs: dict[str, RecurringJobReconciler] = {}
        self._deleted_runs: dict[str, list[Json]] = {}
        """These belong to jobs that have no reconciler yet."""
        self._edits = 0
        self._results: dict[str | None, ConfirmedResult] = {}
        self._results_due = 0.0

    def note_edit(self) -> None:
        """This policy, or another in its namespace, was created, edited or deleted."""
        self._edits += 1
        self.note_result()

    def note_result(self) -> None:
        self._results_due = 0
        self._queue.wake(self)

    def note_job(self, name: str, deleted_run: Json | None) -> None:
        """Airflow deletes a run the moment that it ends, so its last state is kept until it has been read."""
        with self._lock:
            job = self._jobs.get(name)
            if deleted_run and job:
                job.note_deleted(deleted_run)
            elif deleted_run:
                self._deleted_runs.setdefault(name, []).append(deleted_run)
        self._queue.wake(job or self)

    def reconcile(self) -> float | None:
        edits, body = self._edits, self._cache.get(POLICY, self.namespace, self.name)
        if body is None or body["metadata"]["uid"] != self._uid or "deletionTimestamp" in body["metadata"]:
            self._stop()
            metrics.forget_policy(self.namespace, self.name)
            return None
        policy = Policy(self._services.cluster, body)
        try:
            selections = selection.to_watch(policy.spec, self.namespace)
        except UserError as user_error:
            self._stop()
            policy.set_condition("Ready", False, user_error.reason, user_error.message)
            return self._write(policy, PolicyStatus.model_validate(body.get("status", {})))
        if not self._services.informers.subscribe(self, selections, lambda: self._queue.wake(self)):
            return _RESYNC_SECONDS
        self._read_results(policy)
        notes = self._follow(policy, edits) + sorted(self._cache.names(self.namespace, notes_of(self._uid)))
        summaries = [job.summary for job in self._jobs.values() if job.summary]
        if len(summaries) < len(self._jobs):
            return _RESYNC_SECONDS  # The totals would be too low. Each job wakes its policy once it has been read.
        return self._write(policy, summarise(policy, summaries, notes, bool(self._services.config.webhook)))

    def _stop(self) -> None:
        self._services.informers.unsubscribe(self)
        for name in list(self._jobs):
            self._drop(name)

    def _drop(self, name: str) -> None:
        with self._lock:
            self._jobs.pop(name).assign(None)
        self._services.decisions.publish(self._uid, name, None)

    def _read_results(self, policy: Policy) -> None:
        if policy.spec.mode != Mode.APPLY:
            self._results = {}
        elif time.monotonic() >= self._results_due:
            self._results_due = time.monotonic() + _RESYNC_SECONDS
            try:
                self._results = confirmed_results(self._services, policy)
            except Exception:
                self._results_due = 0
                raise

    def _follow(self, policy: Policy, edits: int) -> list[str]:
        """Gives each job that has a history, a recent run or a result its reconciler. Returns notes for the user."""
        with_results = {result.schedule for result in self._results.values() if result.schedule}
        with self._lock:
            deleted = {name: len(runs) for name, runs in self._deleted_runs.items()}
        known = self._cache.names(self.namespace, self._uid) | with_results | deleted.keys()
        for name in [name for name, job in self._jobs.items() if name not in known and job.is_idle]:
            self._drop(name)
        # The job that has run most lately is the likeliest to run next, so it is read first.
        newest = {name: self._newest_run(name) for name in known - self._jobs.keys()}
        newest |= dict.fromkeys(newest.keys() & {*with_results, *deleted}, timestamp(now()))
        new = sorted(newest, key=lambda name: newest[name], reverse=True)
        stored = {name for name in new if self._cache.version(HISTORY, self.namespace, policy.history_name(name))}

        def wanted(crowded: bool) -> list[str]:
            since = timestamp(now() - retirement.least_idle(policy.spec, crowded))
            return [name for name in new if name not in stored and newest[name] >= since]

        crowded = len(self._jobs) + len(stored) + len(wanted(crowded=True)) > CONFIG.max_jobs
        self._forget_retired(policy, crowded, but=with_results)
        waiting, room = wanted(crowded), max(0, CONFIG.max_jobs - len(self._jobs) - len(stored))
        admitted = stored | set(waiting[:room])
        with self._lock:
            for name in filter(admitted.__contains__, new):
                self._jobs[name] = job = RecurringJobReconciler(self._services, policy, name, self._wake)
                for run in self._deleted_runs.pop(name, []):
                    job.note_deleted(run)
            for name in deleted:
                self._deleted_runs.pop(name, None)
        for name, job in self._jobs.items():
            job.assign(Assignment(edits, self._results.get(None if policy.spec.result_of else name), policy))
        if len(waiting) > room:
            return [f"A policy follows at most {CONFIG.max_jobs} jobs, so {len(waiting) - room} are left alone."]
        return []

    def _wake(self) -> None:
        self._queue.wake_after(self, _STATUS_SECONDS)

    def _newest_run(self, job: str) -> str:
        return self._cache.newest(IndexKey(self.namespace, self._uid, job), *registry.run_kinds())

    def _forget_retired(self, policy: Policy, crowded: bool, but: set[str]) -> None:
        cluster, at = self._services.cluster, now()
        for name, job in list(self._jobs.items()):
            activity = job.summary and job.summary.activity
            if name in but or not activity or not retirement.is_retired(activity, policy.spec, crowded, at):
                continue
            if self._newest_run(name) > timestamp(activity.last_at) or not job.is_idle:
                continue  # Its reconciler has yet to read that run.
            # A schedule may be suspended, or run once a year.
            if not crowded and time.monotonic() < job.scheduled_until:
                continue
            if not crowded and registry.find_schedule(cluster, self.namespace, name):
                job.scheduled_until = time.monotonic() + 12 * _RESYNC_SECONDS
                continue
            self._drop(name)
            cluster.delete(HISTORY, self.namespace, history_name := policy.history_name(name))
            if history := self._cache.get(HISTORY, self.namespace, history_name):
                self._cache.drop(HISTORY, history)
            policy.event("JobForgotten", f"{name} has not run since {activity.last_at:%Y-%m-%d}, and is forgotten.")

    def _write(self, policy: Policy, status: PolicyStatus) -> float:
        status.observed_generation, status.conditions = policy.generation, list(policy.conditions.values())
        if status != PolicyStatus.model_validate(policy.body.get("status", {})):
            policy.replace_status(status.document())
            self._cache.note(POLICY, policy.body)
        return _RESYNC_SECONDS
