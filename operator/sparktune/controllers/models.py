"""SparkTuningModels in the cluster."""

from sparktune.api.model import ModelSpec, Run, Weights
from sparktune.controllers.cluster import MODEL, Cluster
from sparktune.learning.experience import Memory


def read(cluster: Cluster, namespace: str, name: str) -> Memory | None:
    body = cluster.get(MODEL, namespace, name)
    return Memory.read(body["spec"]) if body else None


def add(cluster: Cluster, namespace: str, name: str, runs: list[Run], weights: Weights | None) -> ModelSpec:
    """Creates the model if need be. Someone else may be adding to it too, hence the loop."""
    while True:
        body = cluster.get(MODEL, namespace, name)
        memory = Memory.read(body["spec"] if body else {})
        written_before = weights and memory.weights and memory.weights.job == weights.job
        spec = memory.adding(runs, None if written_before else weights).stored()
        if body and cluster.replace(MODEL, body | {"spec": spec.document()}):
            return spec
        if not body and cluster.create(MODEL, namespace, {"metadata": {"name": name}, "spec": spec.document()}):
            return spec
