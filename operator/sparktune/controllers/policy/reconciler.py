"""Reconciles one SparkTuningPolicy: it brings each of its jobs up to date, and then writes its status."""

import logging
import time
from collections import defaultdict

from sparktune.api.base import POLICY_UID_LABEL
from sparktune.api.policy import Mode, PolicyStatus
from sparktune.backends import registry
from sparktune.controllers import metrics
from sparktune.controllers.kinds import HISTORY, POLICY
from sparktune.controllers.observer import Observer
from sparktune.controllers.policy import selection
from sparktune.controllers.policy.apply_mode import ConfirmedResult, confirmed_results
from sparktune.controllers.policy.history import Policy
from sparktune.controllers.policy.recurring_job import RecurringJob
from sparktune.controllers.run_cache import RunCache
from sparktune.controllers.services import Services
from sparktune.controllers.webhook.decisions import Decisions
from sparktune.errors import UserError
from sparktune.kube.client import POD, Conflict, Kind
from sparktune.kube.work_queue import RECONCILE_ERRORS
from sparktune.policy import machine
from sparktune.policy.states import holds_deadline
from sparktune.spark.documents import Json

log = logging.getLogger(__name__)

MAX_JOBS = 200
_RESYNC_SECONDS = 300.0
_RETRY_SECONDS = 5.0


class PolicyReconciler:
    def __init__(self, services: Services, decisions: Decisions, body: Json) -> None:
        self.name: str = body["metadata"]["name"]
        self.cache = RunCache(body["metadata"]["namespace"], [each.RUN_LABEL for each in registry.BACKENDS])
        self._uid: str = body["metadata"]["uid"]
        self._services, self._cluster, self._decisions = services, services.cluster, decisions
        self._observer = Observer(services, self.cache)
        self._results: dict[str | None, ConfirmedResult] | None = None
        self._jobs: dict[str, RecurringJob] = {}
        self._deleted: dict[str, Json] = {}
        self._retry_at: dict[str, float] = {}

    def note(self, kind: Kind, body: Json, gone: bool) -> bool:
        """Airflow deletes a run the moment that it ends, so its last state is kept until it has been read."""
        if deleted := gone and kind in registry.run_kinds():
            self._deleted[body["metadata"]["uid"]] = body
        return self.cache.note(kind, body, gone) or deleted

    def reconcile(self) -> float | None:
        if self.cache.stale:
            self._load()
        body = self.cache.get(POLICY, self.name)
        if body is None or "deletionTimestamp" in body["metadata"]:
            metrics.forget_policy(self.cache.namespace, self.name)
            return None
        policy = Policy(self._cluster, body)
        try:
            delay, notes = self._advance(policy)
            self._summarise(policy, notes)
        except UserError as user_error:
            delay = _RESYNC_SECONDS
            policy.set_condition("Ready", False, user_error.reason, user_error.message)
            self._write(policy, PolicyStatus.model_validate(body.get("status", {})))
        return delay

    def _load(self) -> None:
        cache, namespace = self.cache, self.cache.namespace
        cache.begin_loading()
        self._results = None
        body = self._cluster.get(POLICY, namespace, self.name)
        if body is None or body["metadata"]["uid"] != self._uid:
            return
        cache.note(POLICY, body)
        self._decisions.note_policy(body)
        listed = [(registry.backend_of(run).RUN, run) for run in registry.list_runs(self._cluster, namespace, "")]
        for label in cache.run_labels:
            listed += [(POD, pod) for pod in self._cluster.search(POD, namespace, labelSelector=label)]
        for kind, each in listed:
            if self._uid in self._decisions.selecting(namespace, each["metadata"].get("labels")):
                cache.note(kind, each)
        stored = self._cluster.search(HISTORY, namespace, labelSelector=f"{POLICY_UID_LABEL}={self._uid}")
        histories = {each["spec"]["job"]: each for each in stored}
        for name in self._jobs.keys() - histories.keys():
            del self._jobs[name]
            self._decisions.publish(self._uid, name, None)
        for name, history in histories.items():
            self._job(name).load(history)

    def _job(self, name: str) -> RecurringJob:
        if name not in self._jobs:
            self._jobs[name] = RecurringJob(name, self._services, self._observer, lambda: self._services.wake(self))
        return self._jobs[name]

    def _confirmed_results(self, policy: Policy) -> dict[str | None, ConfirmedResult]:
        if self._results is None:
            self._results = confirmed_results(self._services, policy)
        return self._results

    def _advance(self, policy: Policy) -> tuple[float, list[str]]:
        deleted = dict(self._deleted)
        runs, notes = self._runs_by_job(policy, [*deleted.values(), *self.cache.runs()])
        results = self._confirmed_results(policy) if policy.spec.mode == Mode.APPLY else {}
        for name in sorted(runs.keys() | {result.schedule for result in results.values() if result.schedule}):
            if name in self._jobs or len(self._jobs) < MAX_JOBS:
                self._job(name)
            else:
                notes.append(f"A policy follows at most {MAX_JOBS} jobs, and the rest are left alone.")
        delay, unread = _RESYNC_SECONDS, set()
        for name, job in self._jobs.items():
            result = results.get(None if policy.spec.result_of else name)
            if time.monotonic() >= self._retry_at.get(name, 0):
                try:
                    delay = min(delay, job.advance(policy, runs[name], deleted.keys(), result))
                    self._decisions.publish(policy.uid, name, job.history)
                    job.stored.save(policy)
                    continue
                except Conflict:
                    self._retry_at[name] = 0
                except Exception:
                    about = {"namespace": policy.namespace, "object": policy.name}
                    log.exception("job %s will be retried", name, extra=about)
                    RECONCILE_ERRORS.inc()
                    self._retry_at[name] = time.monotonic() + _RETRY_SECONDS
            # The job's latest runs are unread, and its current decision may be what made one of them fail.
            self._decisions.withhold(policy.uid, name)
            job.stale = True
            delay = min(delay, max(0.2, self._retry_at[name] - time.monotonic()))
            unread |= {run["metadata"]["uid"] for run in runs[name]}
        for uid in deleted.keys() - unread:
            del self._deleted[uid]
        if not unread:
            running = {run.name for job in self._jobs.values() for run in job.history.runs if not run.status.outcome}
            self._observer.forget(but=running)
        return delay, notes

    def _runs_by_job(self, policy: Policy, applications: list[Json]) -> tuple[dict[str, list[Json]], list[str]]:
        runs, notes = defaultdict(list), []
        for run in applications:
            selecting = self._decisions.selecting(policy.namespace, run["metadata"].get("labels"))
            if policy.uid not in selecting:
                continue
            if len(selecting) > 1:
                notes.append(f"Runs that {' and '.join(sorted(selecting.values()))} both select are left alone.")
            elif name := selection.job_of(policy.spec, run):
                runs[name].append(run)
            else:
                notes.append("Runs with no schedule and no spec.groupBy label belong to no job, and are left alone.")
        return runs, notes

    def _summarise(self, policy: Policy, notes: list[str]) -> None:
        histories = [job.history for job in self._jobs.values()]
        saved, cost = sum(each.saved for each in histories), sum(each.cost for each in histories)
        finished, saving = sum(each.finished for each in histories), machine.saving_text(saved, cost)
        status = PolicyStatus(jobs=len(histories), runs=finished, saved=float(f"{saved:.3g}"), saving=saving)
        stalled = [f"{each.job}: {each.message}" for each in histories if each.state == "Stalled"]
        if policy.spec.mode != Mode.RECOMMEND and not self._services.config.webhook:
            ready = False, "WebhookOff", "It only gives advice: set the chart's webhook.enabled to change runs."
        elif stalled:
            ready = False, "JobsStalled", " ".join(stalled[:3])
        else:
            ready = True, "Following", "`kubectl get sparktuninghistories -o wide` shows each job."
        policy.set_condition("Ready", *ready[:2], " ".join([ready[2], *dict.fromkeys(notes)]))
        late = [f"{each.job}: {each.progress.late}." for each in histories if each.progress.late]
        if holds_deadline(policy.spec):
            message = " ".join(late[:3]) or "No job is late at its limits."
            reason = "WithinLimits" if not late else "LimitsTooTight" if "spec.limits" in message else "CannotGrow"
            policy.set_condition("DeadlineMet", not late, reason, message)
        else:
            policy.conditions.pop("DeadlineMet", None)
        dependent = sum(bool(each.decision and each.decision.essential) for each in histories)
        metrics.show_policy(policy.namespace, policy.name, status.jobs, finished, saved, len(late), dependent)
        self._write(policy, status)

    def _write(self, policy: Policy, status: PolicyStatus) -> None:
        status.observed_generation, status.conditions = policy.generation, list(policy.conditions.values())
        if status != PolicyStatus.model_validate(policy.body.get("status", {})):
            policy.replace_status(status.document())
            self.cache.note(POLICY, policy.body)
