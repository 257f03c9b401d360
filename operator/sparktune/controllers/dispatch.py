"""Takes each watch event to the cache, and wakes the jobs and policies that it concerns."""

from sparktune.api.base import JOB_UID_LABEL, POLICY_UID_LABEL
from sparktune.backends import registry
from sparktune.controllers.index import PODS, TUNINGS, notes_of
from sparktune.controllers.job.reconciler import JobReconciler
from sparktune.controllers.job.resource import settled
from sparktune.controllers.kinds import HISTORY, JOB, POLICY, TRIAL
from sparktune.controllers.policy.reconciler import PolicyReconciler
from sparktune.controllers.services import Services
from sparktune.kube.cache import IndexKey
from sparktune.kube.client import POD, Kind
from sparktune.kube.informers import Selection
from sparktune.spark.documents import Json, dig


class Dispatch:
    def __init__(self, services: Services) -> None:
        self._services, self._cache, self._queue = services, services.cache, services.queue
        self._jobs: dict[str, JobReconciler] = {}
        self._policies: dict[str, dict[str, PolicyReconciler]] = {}
        self._generations: dict[str, int] = {}

    def start(self) -> None:
        """Watches sparktune's own objects and the runs of its trials. Each policy adds the runs that it selects."""
        labels = {JOB: "", POLICY: "", TRIAL: "", HISTORY: POLICY_UID_LABEL, POD: f"{JOB_UID_LABEL},spark-role"}
        labels |= dict.fromkeys(registry.trial_kinds(), JOB_UID_LABEL)
        namespaces: list[str | None] = [*self._services.config.namespaces] or [None]
        selections = {Selection(kind, namespace, labels[kind]) for kind in labels for namespace in namespaces}
        self._services.informers.start(self.handle)
        self._services.informers.subscribe(self, selections, self._queue.start)

    def handle(self, kind: Kind, body: Json, gone: bool) -> None:
        if kind == JOB:
            self._job(body, gone)
        elif kind == POLICY:
            self._policy(body, gone)
        else:
            deleted_run = body if gone and kind in registry.run_kinds() else None
            for key in self._cache.note(kind, body, gone):
                self._wake(key, deleted_run)

    def _job(self, body: Json, gone: bool) -> None:
        uid, over = body["metadata"]["uid"], gone or settled(body)
        is_news = self._cache.note(JOB, body, gone)
        if over and dig(body, "status", "verdict"):
            for policy in self._policies.get(body["metadata"]["namespace"], {}).values():
                policy.note_result()
        if not over and uid not in self._jobs:
            self._jobs[uid] = JobReconciler(self._services, body)
        if (reconciler := self._jobs.pop(uid, None) if over else self._jobs[uid]) and (is_news or over):
            self._queue.wake(reconciler)

    def _policy(self, body: Json, gone: bool) -> None:
        metadata = body["metadata"]
        uid, policies = metadata["uid"], self._policies.setdefault(metadata["namespace"], {})
        self._cache.note(POLICY, body, gone)
        if not gone and self._generations.get(uid) == metadata["generation"]:
            return
        self._generations[uid] = metadata["generation"]
        self._services.decisions.note_policy(body, gone)
        if uid not in policies:
            policies[uid] = PolicyReconciler(self._services, body)
        # What each of them selects, or selects alone, may have changed.
        self._cache.reindex(metadata["namespace"], registry.run_kinds())
        for policy in policies.values():
            policy.note_edit()
        if gone:
            del policies[uid], self._generations[uid]

    def _wake(self, key: IndexKey, deleted_run: Json | None) -> None:
        if key.owner == PODS and (observer := self._services.observers.get((key.namespace, key.name))):
            observer.wake()
        elif key.owner == TUNINGS and (job := self._jobs.get(key.name)) and job.namespace == key.namespace:
            self._queue.wake(job)
        for uid, policy in self._policies.get(key.namespace, {}).items():
            if key.owner == uid:
                policy.note_job(key.name, deleted_run)
            elif key.owner == notes_of(uid):
                self._queue.wake(policy)
