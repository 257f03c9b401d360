"""What the webhook answers from: the policies, and each job's decision. It asks nothing of anyone."""

import threading
import time
from dataclasses import dataclass

from sparktune.api.history import Decision, HistorySpec
from sparktune.api.policy import Mode, PolicySpec, Selector
from sparktune.backends import injection
from sparktune.backends.registry import source_of
from sparktune.controllers.policy import selection
from sparktune.errors import UserError
from sparktune.policy import machine
from sparktune.spark.documents import Json, dig

_CLAIM_SECONDS = 60
"""A run that was given a step and is not seen by then was refused further on."""


@dataclass(frozen=True)
class _Known:
    name: str
    generation: int
    spec: PolicySpec
    key: str


class Decisions:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._policies: dict[str, dict[str, _Known]] = {}
        self._deleted: set[str] = set()
        self._decisions: dict[tuple[str, str], Decision] = {}
        self._latest_unproven: dict[tuple[str, str], str] = {}
        self._claims: dict[tuple[str, str], float] = {}

    def note_policy(self, body: Json, gone: bool = False) -> None:
        metadata = body["metadata"]
        try:
            spec = PolicySpec.parse(body["spec"])
        except UserError:
            # It changes nothing itself, and still keeps other policies off its runs.
            spec = PolicySpec(selector=Selector.model_validate(body["spec"]["selector"]))
        with self._lock:
            uid, policies = metadata["uid"], self._policies.setdefault(metadata["namespace"], {})
            if gone or "deletionTimestamp" in metadata:
                policies.pop(uid, None)
                self._deleted.add(uid)
                self._decisions = {key: each for key, each in self._decisions.items() if key[0] != uid}
            elif uid not in self._deleted and (
                uid not in policies or policies[uid].generation < metadata["generation"]
            ):
                policies[uid] = _Known(metadata["name"], metadata["generation"], spec, machine.policy_key(spec))

    def selecting(self, namespace: str, labels: dict[str, str] | None) -> dict[str, str]:
        """The names of the policies, by UID."""
        with self._lock:
            policies = self._policies.get(namespace, {})
            return {uid: known.name for uid, known in policies.items() if selection.selects(known.spec, labels)}

    def publish(self, policy_uid: str, job: str, history: HistorySpec | None) -> None:
        with self._lock:
            key = policy_uid, job
            if not history or not history.decision:
                self._decisions.pop(key, None)
                return
            self._decisions[key] = history.decision
            latest = next((run.uid for run in reversed(history.runs) if run.purpose.unproven), "")
            if self._latest_unproven.get(key, "") != latest:
                self._latest_unproven[key] = latest
                self._claims.pop(key, None)

    def withhold(self, policy_uid: str, job: str) -> None:
        """For a job whose latest runs could not be read. It keeps only what it cannot do without."""
        with self._lock:
            if (decision := self._decisions.get((policy_uid, job))) and not decision.essential:
                del self._decisions[policy_uid, job]

    def patch_for(self, namespace: str, run: Json, dry_run: bool) -> list[Json]:
        """Empty for a run that is left alone."""
        selecting = self.selecting(namespace, run["metadata"].get("labels"))
        if len(selecting) != 1 or selection.why_advice_only(run):
            return []
        if dig(run, "metadata", "annotations", injection.RECORD_ANNOTATION):
            return []  # the API server may ask twice
        [uid], source = selecting, source_of(run)
        own = source.application
        with self._lock:
            if not (known := self._policies[namespace].get(uid)) or known.spec.mode == Mode.RECOMMEND:
                return []
            key = uid, selection.job_of(known.spec, run) or ""
            if not (decision := self._decisions.get(key)):
                return []
            choice = machine.choice_for(decision, known.key, own)
            if choice.purpose.unproven and not self._claim(key, dry_run):
                choice = machine.choice_for(decision.model_copy(update={"next": decision.meanwhile}), known.key, own)
        return injection.admission_patch(run, source, choice, known.name) if choice.settings else []

    def _claim(self, key: tuple[str, str], dry_run: bool) -> bool:
        """Only one run at a time gets settings that are not proven."""
        if time.monotonic() < self._claims.get(key, 0):
            return False
        if not dry_run:
            self._claims[key] = time.monotonic() + _CLAIM_SECONDS
        return True
