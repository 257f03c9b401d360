"""The operator's cache. It also remembers Spark's pods after they are gone, as a failed executor is within a second."""

from collections.abc import MutableMapping

from cachetools import TTLCache

from sparktune.api.trial import PodRecord
from sparktune.backends import pods, registry
from sparktune.controllers.index import PODS, selector_of
from sparktune.controllers.resource import now
from sparktune.kube.cache import Cache, Index, IndexKey
from sparktune.kube.client import POD, Kind
from sparktune.spark.documents import Json

# Each look at a run copies its pods into its status, so they need to be kept only until the next.
_REMEMBERED_RUNS, _REMEMBERED_SECONDS = 20_000, 900
_Pods = dict[tuple[str, str], PodRecord]
"""These are a run's pods, by role and name."""


class RunCache(Cache):
    def __init__(self, index: Index) -> None:
        super().__init__(index)
        self._records: MutableMapping[tuple[str, str], _Pods] = TTLCache(_REMEMBERED_RUNS, _REMEMBERED_SECONDS)

    def note(self, kind: Kind, body: Json, gone: bool = False) -> frozenset[IndexKey]:
        # They would take most of the memory. A run's managers tell whether a deploy tool manages it.
        fields = body["metadata"].pop("managedFields", [])
        if kind in registry.run_kinds():
            body["metadata"]["managedFields"] = [{"manager": each.get("manager", "")} for each in fields]
        if kind == POD:
            self.remember(body, gone)
        return super().note(kind, body, gone)

    def note_run(self, run: Json) -> None:
        self.note(registry.backend_of(run).RUN, run)

    def remember(self, pod: Json, gone: bool = False) -> None:
        if selector := selector_of(pod):
            run, record = (pod["metadata"]["namespace"], selector), pods.record(pod, now() if gone else None)
            key = pod["metadata"]["labels"]["spark-role"], record.name
            with self._lock:
                seen = self._records[run] = self._records.get(run, {})
                seen[key] = pods.updated(seen.get(key), record)

    def pods(self, namespace: str, selector: str) -> list[Json]:
        return self.all(IndexKey(namespace, PODS, selector), POD)

    def pods_seen(self, namespace: str, selector: str, role: str) -> list[PodRecord]:
        with self._lock:
            seen = self._records.get((namespace, selector))
            if seen is None:
                for pod in self.pods(namespace, selector):
                    self.remember(pod)
            seen = self._records[namespace, selector] = self._records.get((namespace, selector), {})
            return [record for (its_role, _), record in seen.items() if its_role == role]
