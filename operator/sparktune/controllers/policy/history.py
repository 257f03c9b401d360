"""Holds the operator's working copies of a SparkTuningPolicy and of the SparkTuningHistories that it owns."""

import math
import time
from functools import cached_property

from pydantic import ValidationError

from sparktune.api.base import FORMAT_VERSION, MANAGED_BY, POLICY_LABEL, POLICY_UID_LABEL, name_stem
from sparktune.api.history import HistorySpec
from sparktune.api.policy import PolicySpec
from sparktune.controllers.kinds import HISTORY, POLICY
from sparktune.controllers.resource import Resource
from sparktune.kube.client import Conflict
from sparktune.spark.documents import Json

_SAVE_INTERVAL_SECONDS = 60
_MAX_STORED_EXECUTORS = 1000


class Policy(Resource):
    kind = POLICY

    @cached_property
    def spec(self) -> PolicySpec:
        return PolicySpec.parse(self.body["spec"])

    @property
    def labels(self) -> dict[str, str]:
        return MANAGED_BY | {POLICY_LABEL: self.name_label, POLICY_UID_LABEL: self.uid}

    def history_name(self, job: str) -> str:
        """Returns the name of the job's history, which is also the name of its ConfigMap."""
        return name_stem(f"{self.name[:15]}-{job}".lower(), f"{self.uid}/{job}")


class StoredHistory:
    def __init__(self, job: str, body: Json | None) -> None:
        """A history that cannot be read is marked as stalled, and is never overwritten."""
        self.body, self.spec, self.readable = body, HistorySpec(job=job), True
        try:
            if body and body["spec"].get("formatVersion", 0) > FORMAT_VERSION:
                self._mark_unreadable("A later release wrote its history: upgrade sparktune.")
            elif body:
                self.spec = HistorySpec.model_validate(body["spec"])
        except ValidationError:
            self._mark_unreadable("Its SparkTuningHistory cannot be read: restore or delete it.")
        self._saved_at, self._saved_facts = (time.monotonic(), self._facts()) if body else (-math.inf, None)

    def save(self, policy: Policy) -> bool:
        """Returns whether it wrote. A running driver's metrics always change, so they alone do that once a minute."""
        if not self.readable:
            return False
        facts, running = self._facts(), [run for run in self.spec.runs if not run.status.outcome]
        if facts == self._saved_facts and not (running and time.monotonic() - self._saved_at > _SAVE_INTERVAL_SECONDS):
            return False
        spec = self.spec.document()
        if sum(len(run.status.executors or []) for run in running) > _MAX_STORED_EXECUTORS:
            for run in spec["runs"]:
                run["status"].pop("executors", None)  # A restarted operator lists the live ones again.
        if self.body:
            written = policy.cluster.replace(HISTORY, self.body | {"spec": spec})
        else:
            body = {"metadata": policy.owned_metadata(policy.history_name(self.spec.job)), "spec": spec}
            written = policy.cluster.create(HISTORY, policy.namespace, body)
        if written is None:
            raise Conflict
        self.body, self._saved_at, self._saved_facts = written, time.monotonic(), facts
        return True

    def _mark_unreadable(self, message: str) -> None:
        self.spec.state, self.spec.message, self.readable = "Stalled", message, False

    def _facts(self) -> object:
        running = [run.status.facts() | {"metrics": None} for run in self.spec.runs if not run.status.outcome]
        return self.spec.model_dump(exclude={"runs"}), running
