"""A cache that also remembers Spark's pods after they are gone, as a failed executor is within a second."""

from collections.abc import Sequence

from sparktune.api.trial import PodRecord
from sparktune.backends import pods, registry
from sparktune.controllers.resource import now
from sparktune.kube.cache import Cache
from sparktune.kube.client import POD, Kind
from sparktune.spark.documents import Json


class RunCache(Cache):
    def __init__(self, namespace: str, run_labels: Sequence[str]) -> None:
        """One of `run_labels` holds the name of each pod's run."""
        super().__init__(namespace)
        self.run_labels = run_labels
        self._records: dict[str, dict[tuple[str, str], PodRecord]] = {}

    def note(self, kind: Kind, body: Json, gone: bool = False) -> bool:
        metadata = body["metadata"]
        managers = [{"manager": each.get("manager", "")} for each in metadata.get("managedFields", [])]
        with self._lock:
            if kind == POD:
                record, seen = (
                    pods.record(body, now() if gone else None),
                    self._records.setdefault(self.run_of(body), {}),
                )
                key = metadata["labels"].get("spark-role", ""), record.name
                seen[key] = pods.updated(seen.get(key), record)
            is_news = super().note(kind, body, gone)
            if kind in registry.kinds():
                metadata["managedFields"] = managers  # they tell whether a deploy tool manages the run
        return is_news or (gone and kind == POD)

    def run_of(self, pod: Json) -> str:
        return next(filter(None, map(pod["metadata"]["labels"].get, self.run_labels)), "")

    def runs(self) -> list[Json]:
        return self.all(*registry.run_kinds())

    def run(self, name: str) -> Json | None:
        return next(filter(None, (self.get(kind, name) for kind in registry.run_kinds())), None)

    def note_run(self, run: Json, gone: bool = False) -> bool:
        return self.note(registry.backend_of(run).RUN, run, gone)

    def pods_seen(self, run: str, role: str) -> list[PodRecord]:
        with self._lock:
            return [record for (its_role, _), record in self._records.get(run, {}).items() if its_role == role]

    def forget_pods(self, but: set[str]) -> None:
        with self._lock:
            self._records = {run: seen for run, seen in self._records.items() if run in but}
