"""What the watches last saw of one job's or policy's objects, so that a look at a running job costs no request.

It is only a hint. Whatever ends or launches a run is checked against the API server first.
"""

import math
import threading
import time

from sparktune.api.trial import PodRecord
from sparktune.backends import pods
from sparktune.controllers.resource import now
from sparktune.kube.client import APPLICATION, POD, Kind
from sparktune.spark.application import Json

_TRUSTED_SECONDS = 300
"""A watch that starts over does not tell what was deleted meanwhile."""


class Cache:
    def __init__(self, namespace: str, run_label: str) -> None:
        """`run_label` is the label that names a pod's run."""
        self.namespace, self.run_label = namespace, run_label
        self._lock = threading.RLock()
        self._bodies: dict[Kind, dict[str, Json]] = {}
        # A failed executor is gone before the next pass could list it.
        self._sightings: dict[str, dict[tuple[str, str], PodRecord]] = {}
        self._loaded_at = -math.inf

    @property
    def stale(self) -> bool:
        return time.monotonic() - self._loaded_at > _TRUSTED_SECONDS

    def expire(self) -> None:
        self._loaded_at = -math.inf

    def begin_loading(self) -> None:
        """The caller lists everything and notes it. Events that come meanwhile are kept."""
        with self._lock:
            self._bodies.clear()
            self._loaded_at = time.monotonic()

    def note(self, kind: Kind, body: Json, gone: bool = False) -> bool:
        """Says whether this is news, and not the echo of a write that was noted already."""
        metadata = body["metadata"]
        managed = metadata.pop("managedFields", [])
        if kind == APPLICATION:
            metadata["managedFields"] = [{"manager": entry.get("manager", "")} for entry in managed]
        with self._lock:
            if kind == POD:
                self._sight(body, gone)
            if gone:
                return self.drop(kind, body) or kind == POD
            bodies = self._bodies.setdefault(kind, {})
            known = bodies.get(metadata["name"], {}).get("metadata")
            if known and int(known["resourceVersion"]) >= int(metadata["resourceVersion"]):
                return False
            bodies[metadata["name"]] = body
            return True

    def drop(self, kind: Kind, body: Json) -> bool:
        """Says whether it was held."""
        with self._lock:
            known = self.get(kind, body["metadata"]["name"])
            held = known is not None and known["metadata"]["uid"] == body["metadata"]["uid"]
            if held:
                del self._bodies[kind][body["metadata"]["name"]]
            return held

    def get(self, kind: Kind, name: str) -> Json | None:
        with self._lock:
            return self._bodies.get(kind, {}).get(name)

    def all(self, kind: Kind) -> list[Json]:
        with self._lock:
            return list(self._bodies.get(kind, {}).values())

    def pods_seen(self, run: str, role: str) -> list[PodRecord]:
        with self._lock:
            return [record for (its_role, _), record in self._sightings.get(run, {}).items() if its_role == role]

    def forget_pods(self, but: set[str]) -> None:
        with self._lock:
            self._sightings = {run: seen for run, seen in self._sightings.items() if run in but}

    def _sight(self, pod: Json, gone: bool) -> None:
        labels, record = pod["metadata"]["labels"], pods.record(pod, now() if gone else None)
        seen = self._sightings.setdefault(labels.get(self.run_label, ""), {})
        key = labels.get("spark-role", ""), record.name
        seen[key] = pods.updated(seen.get(key), record)
