"""Holds what the watches last saw of some objects, so that reading them costs no request.

It may be out of date. Anything that ends or launches a run is checked against the API server first.
"""

import math
import threading
import time

from sparktune.kube.client import Kind
from sparktune.spark.documents import Json

_RESYNC_SECONDS = 300
"""The objects are listed again this often, since a watch that restarts does not report what was deleted meanwhile."""


class Cache:
    def __init__(self, namespace: str) -> None:
        self.namespace = namespace
        self._lock = threading.RLock()
        self._bodies: dict[Kind, dict[str, Json]] = {}
        self._loaded_at = -math.inf

    @property
    def stale(self) -> bool:
        return time.monotonic() - self._loaded_at > _RESYNC_SECONDS

    def expire(self) -> None:
        self._loaded_at = -math.inf

    def begin_loading(self) -> None:
        """Empties the cache before the caller lists every object again. Events that arrive meanwhile are kept."""
        with self._lock:
            self._bodies.clear()
            self._loaded_at = time.monotonic()

    def note(self, kind: Kind, body: Json, gone: bool = False) -> bool:
        """Stores the object. Returns False if this version or a later one is cached already."""
        metadata = body["metadata"]
        metadata.pop("managedFields", None)  # They would take most of the memory.
        with self._lock:
            if gone:
                return self.drop(kind, body)
            bodies = self._bodies.setdefault(kind, {})
            known = bodies.get(metadata["name"], {}).get("metadata")
            if known and int(known["resourceVersion"]) >= int(metadata["resourceVersion"]):
                return False
            bodies[metadata["name"]] = body
            return True

    def drop(self, kind: Kind, body: Json) -> bool:
        """Removes the object, and returns whether it was cached."""
        with self._lock:
            known = self.get(kind, body["metadata"]["name"])
            held = known is not None and known["metadata"]["uid"] == body["metadata"]["uid"]
            if held:
                del self._bodies[kind][body["metadata"]["name"]]
            return held

    def get(self, kind: Kind, name: str) -> Json | None:
        with self._lock:
            return self._bodies.get(kind, {}).get(name)

    def all(self, *kinds: Kind) -> list[Json]:
        with self._lock:
            return [body for kind in kinds for body in self._bodies.get(kind, {}).values()]
