"""SparkTuningModels in the cluster."""

import json
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

from sparktune.api.model import ModelSpec, Run, Weights
from sparktune.controllers.kinds import MODEL
from sparktune.controllers.resource import Resource
from sparktune.errors import UserError
from sparktune.kube.client import Cluster
from sparktune.search.experience import ExperienceStore

_KEPT_SECONDS = 600


def read(cluster: Cluster, namespace: str, name: str) -> ExperienceStore | None:
    body = cluster.get(MODEL, namespace, name)
    return ExperienceStore.read(body["spec"]) if body else None


def add(cluster: Cluster, namespace: str, name: str, runs: list[Run], weights: Weights | None) -> ModelSpec:
    """Creates the model if need be. Someone else may be adding to it too, hence the loop."""
    while True:
        body = cluster.get(MODEL, namespace, name)
        store = ExperienceStore.read(body["spec"] if body else {})
        written_before = weights and store.weights and store.weights.job == weights.job
        spec = store.adding(runs, None if written_before else weights).stored()
        if body and cluster.replace(MODEL, body | {"spec": spec.document()}):
            return spec
        if not body and cluster.create(MODEL, namespace, {"metadata": {"name": name}, "spec": spec.document()}):
            return spec


@dataclass(frozen=True)
class _Snapshot:
    read_at: float
    spec: str
    user_error: UserError | None


class ModelCache:
    """Jobs share a snapshot, since each new one means training the critics."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._snapshots: dict[tuple[str, str], _Snapshot] = {}
        self._writers: dict[tuple[str, str], threading.Lock] = {}

    def of(self, owner: Resource, name: str, fresh: bool = False) -> str:
        """Returns the model's spec in JSON. One that cannot be read costs its user a head start, and nothing more."""
        key, oldest = (owner.namespace, name), time.monotonic() - _KEPT_SECONDS
        snapshot = self._snapshots.get(key)
        if fresh or not snapshot or snapshot.read_at < oldest:
            kept = {other: each for other, each in self._snapshots.items() if each.read_at >= oldest}
            self._snapshots = kept | {key: (snapshot := self._read(*key))}
        if user_error := snapshot.user_error:
            owner.set_condition("ModelUsable", False, user_error.reason, f"Tuning without {name}: {user_error}")
        else:
            owner.set_condition("ModelUsable", True, "ModelRead", f"Tuning with the experience of {name}.")
        return snapshot.spec

    def add(self, owner: Resource, name: str, runs: list[Run], weights: Weights | None = None) -> None:
        """A damaged model is left for its owner to restore."""
        with self._writers.setdefault((owner.namespace, name), threading.Lock()), suppress(UserError):
            add(self._cluster, owner.namespace, name, runs, weights)

    def _read(self, namespace: str, name: str) -> _Snapshot:
        body = self._cluster.get(MODEL, namespace, name)
        spec = json.dumps(body["spec"] if body else {})
        try:
            ExperienceStore.parse(spec)
        except UserError as user_error:
            return _Snapshot(time.monotonic(), "{}", user_error)
        return _Snapshot(time.monotonic(), spec, None)
