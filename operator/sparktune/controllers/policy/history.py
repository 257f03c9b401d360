"""One SparkTuningHistory in the cluster, and the operator's working copy of it."""

import math
import time

from pydantic import ValidationError

from sparktune.api.base import FORMAT_VERSION, name_stem
from sparktune.api.history import HistorySpec
from sparktune.controllers.kinds import HISTORY
from sparktune.controllers.policy.resource import Policy
from sparktune.kube.client import Conflict
from sparktune.spark.documents import Json

_SAVED_EVERY_SECONDS = 60
_MOST_STORED_EXECUTORS = 1000


def history_name(policy: Policy, job: str) -> str:
    """The job's ConfigMap has the same name."""
    return name_stem(f"{policy.name[:15]}-{job}".lower(), f"{policy.uid}/{job}")


class StoredHistory:
    def __init__(self, job: str, body: Json | None) -> None:
        """A history that cannot be read is marked as stalled, and is never overwritten."""
        self.body, self.spec, self.readable = body, HistorySpec(job=job), True
        try:
            if body and body["spec"].get("formatVersion", 0) > FORMAT_VERSION:
                self._give_up("A later release wrote its history: upgrade sparktune.")
            elif body:
                self.spec = HistorySpec.model_validate(body["spec"])
        except ValidationError:
            self._give_up("Its SparkTuningHistory cannot be read: restore or delete it.")
        self._saved_at, self._saved_facts = (time.monotonic(), self._facts()) if body else (-math.inf, None)

    def save(self, policy: Policy) -> None:
        """A running driver's metrics change constantly, so a change to them alone is written at most once a minute."""
        facts, running = self._facts(), [run for run in self.spec.runs if not run.status.outcome]
        if facts == self._saved_facts and not (running and time.monotonic() - self._saved_at > _SAVED_EVERY_SECONDS):
            return
        spec = self.spec.document()
        if sum(len(run.status.executors or []) for run in running) > _MOST_STORED_EXECUTORS:
            for run in spec["runs"]:
                run["status"].pop("executors", None)  # A restarted operator lists the live ones again.
        if self.body:
            written = policy.cluster.replace(HISTORY, self.body | {"spec": spec})
        else:
            body = {"metadata": policy.owned_metadata(history_name(policy, self.spec.job)), "spec": spec}
            written = policy.cluster.create(HISTORY, policy.namespace, body)
        if written is None:
            raise Conflict
        self.body, self._saved_at, self._saved_facts = written, time.monotonic(), facts

    def _give_up(self, message: str) -> None:
        self.spec.state, self.spec.message, self.readable = "Stalled", message, False

    def _facts(self) -> object:
        running = [run.status.facts() | {"metrics": None} for run in self.spec.runs if not run.status.outcome]
        return self.spec.model_dump(exclude={"runs"}), running
