"""Caches the policies and each job's decision, so that the webhook can answer without calling the API server."""

import threading
import time
from dataclasses import dataclass

from sparktune.api.history import Choice, Decision, HistorySpec
from sparktune.api.policy import Mode, PolicySpec, Selector
from sparktune.backends import injection
from sparktune.backends.registry import source_of_run
from sparktune.controllers.policy import selection
from sparktune.controllers.policy.production_runs import work_of
from sparktune.errors import UserError
from sparktune.policy import machine
from sparktune.spark.documents import Json, dig

_LEASE_SECONDS = 60
"""If a run that was given a step has not appeared after this long, a later admission check has rejected it."""


@dataclass(frozen=True)
class CachedPolicy:
    name: str
    generation: int
    spec: PolicySpec
    key: str


class Decisions:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._policies: dict[str, dict[str, CachedPolicy]] = {}
        self._deleted: set[str] = set()
        self._decisions: dict[tuple[str, str], Decision] = {}
        self._latest_unproven: dict[tuple[str, str], str] = {}
        self._leases: dict[tuple[str, str], float] = {}

    def note_policy(self, body: Json, gone: bool = False) -> None:
        metadata = body["metadata"]
        try:
            spec = PolicySpec.parse(body["spec"])
        except UserError:
            # An invalid policy changes no run, but it still keeps other policies off the runs that it selects.
            spec = PolicySpec(selector=Selector.model_validate(body["spec"]["selector"]))
        with self._lock:
            uid, policies = metadata["uid"], self._policies.setdefault(metadata["namespace"], {})
            cached = policies.get(uid)
            if gone or "deletionTimestamp" in metadata:
                policies.pop(uid, None)
                self._deleted.add(uid)
                for by_job in (self._decisions, self._latest_unproven, self._leases):
                    for key in [key for key in by_job if key[0] == uid]:
                        del by_job[key]
            elif uid not in self._deleted and (not cached or cached.generation < metadata["generation"]):
                policies[uid] = CachedPolicy(metadata["name"], metadata["generation"], spec, machine.policy_key(spec))

    def has_policy(self, namespace: str) -> bool:
        return bool(self._policies.get(namespace))

    def selecting(self, namespace: str, labels: dict[str, str] | None) -> dict[str, CachedPolicy]:
        """Returns the policies that select these labels, by UID."""
        with self._lock:
            policies = self._policies.get(namespace, {})
            return {uid: policy for uid, policy in policies.items() if selection.selects(policy.spec, labels)}

    def publish(self, policy_uid: str, job: str, history: HistorySpec | None) -> None:
        with self._lock:
            key = policy_uid, job
            if not history or not history.decision or policy_uid in self._deleted:
                self._decisions.pop(key, None)
                if not history:
                    self._latest_unproven.pop(key, None)
                    self._leases.pop(key, None)
                return
            self._decisions[key] = history.decision
            latest = next((run.uid for run in reversed(history.runs) if run.purpose.unproven), "")
            if self._latest_unproven.get(key, "") != latest:
                self._latest_unproven[key] = latest
                self._leases.pop(key, None)

    def withhold(self, policy_uid: str, job: str) -> None:
        """Drops the decision of a job whose latest runs could not be read, unless the job cannot do without it."""
        with self._lock:
            if (decision := self._decisions.get((policy_uid, job))) and not decision.essential:
                del self._decisions[policy_uid, job]

    def patch_for(self, namespace: str, run: Json, dry_run: bool) -> list[Json]:
        """Returns the JSON patch for a new run. It is empty if the run is left alone."""
        selecting = self.selecting(namespace, run["metadata"].get("labels"))
        if len(selecting) != 1 or selection.why_advice_only(run):
            return []
        if dig(run, "metadata", "annotations", injection.RECORD_ANNOTATION):
            return []  # The API server may ask twice.
        [uid], source = selecting, source_of_run(run)
        own = source.application
        with self._lock:
            if not (policy := self._policies[namespace].get(uid)) or policy.spec.mode == Mode.RECOMMEND:
                return []
            key = uid, selection.job_of(policy.spec, run) or ""
            decision = self._decisions.get(key)
            choice = machine.choice_for(decision, policy.key, own, work_of(run)) if decision else Choice()
            if decision and choice.purpose.unproven and not self._acquire_lease(key, dry_run):
                choice = machine.choice_for(decision.model_copy(update={"next": decision.meanwhile}), policy.key, own)
        return injection.admission_patch(run, source, choice, policy.name, measure=policy.spec.mode == Mode.TUNE)

    def _acquire_lease(self, key: tuple[str, str], dry_run: bool) -> bool:
        """Only one run at a time gets settings that are not proven."""
        if time.monotonic() < self._leases.get(key, 0):
            return False
        if not dry_run:
            self._leases[key] = time.monotonic() + _LEASE_SECONDS
        return True
