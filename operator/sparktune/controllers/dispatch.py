"""Takes each watch event to the job or the policies that it concerns, and wakes them. It runs on the event loop."""

from sparktune.api.base import JOB_UID_LABEL
from sparktune.controllers.job.reconciler import JobReconciler
from sparktune.controllers.job.resource import settled
from sparktune.controllers.kinds import JOB, POLICY
from sparktune.controllers.policy.reconciler import PolicyReconciler
from sparktune.controllers.services import Services
from sparktune.controllers.webhook.decisions import Decisions
from sparktune.kube.client import Kind
from sparktune.spark.documents import Json, dig


class Dispatch:
    def __init__(self, services: Services, decisions: Decisions) -> None:
        self._services, self._decisions = services, decisions
        self._jobs: dict[str, JobReconciler] = {}
        self._policies: dict[str, PolicyReconciler] = {}

    def job(self, body: Json, gone: bool) -> None:
        uid, over = body["metadata"]["uid"], gone or settled(body)
        if over and dig(body, "status", "verdict"):
            self._reload_policies(body["metadata"]["namespace"], only_mode="Apply")
        if not over and uid not in self._jobs:
            self._jobs[uid] = JobReconciler(self._services, body)
        if (reconciler := self._jobs.pop(uid, None) if over else self._jobs[uid]) and reconciler.cache.note(
            JOB, body, gone
        ):
            self._services.wake(reconciler)

    def policy(self, body: Json, gone: bool) -> None:
        metadata = body["metadata"]
        self._decisions.note_policy(body, gone)
        if metadata["uid"] not in self._policies:
            self._policies[metadata["uid"]] = PolicyReconciler(self._services, self._decisions, body)
        reconciler = self._policies[metadata["uid"]]
        before = reconciler.cache.get(POLICY, reconciler.name)
        if gone or dig(before, "metadata", "generation") != metadata["generation"]:
            # What each of them selects, or selects alone, may have changed.
            self._reload_policies(metadata["namespace"])
        if gone:
            del self._policies[metadata["uid"]]
        reconciler.cache.note(POLICY, body, gone)

    def history(self, body: Json, gone: bool) -> None:
        if gone:
            self._reload_policies(body["metadata"]["namespace"])

    def child(self, kind: Kind, body: Json, gone: bool) -> None:
        """Takes an event about a trial, a run or a pod."""
        namespace, labels = body["metadata"]["namespace"], body["metadata"].get("labels") or {}
        job = self._jobs.get(labels.get(JOB_UID_LABEL, ""))
        if job and job.cache.namespace == namespace and job.cache.note(kind, body, gone):
            self._services.wake(job)
        for uid in self._decisions.selecting(namespace, labels):
            if (policy := self._policies.get(uid)) and policy.note(kind, body, gone):
                self._services.wake(policy)

    def _reload_policies(self, namespace: str, only_mode: str | None = None) -> None:
        for policy in self._policies.values():
            mode = dig(policy.cache.get(POLICY, policy.name), "spec", "mode")
            if policy.cache.namespace == namespace and only_mode in (None, mode):
                policy.cache.expire()
                self._services.wake(policy)
