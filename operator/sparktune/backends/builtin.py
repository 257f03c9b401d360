"""Describes a built-in workload as a SparkApplication."""

from sparktune.api.job import HiBench
from sparktune.backends.kubeflow import Kubeflow
from sparktune.spark.application import ROLES
from sparktune.spark.documents import Json, merge
from sparktune.workloads.builtin import SCRIPT, SparkImage

_MOUNT = "/opt/sparktune"
_EXECUTORS = {"tiny": 1, "small": 2, "d1": 4, "d2": 4, "d3": 4}


def cluster_source(workload: HiBench, image: SparkImage, script_config_map: str) -> Kubeflow:
    generated = {
        "image": image.name,
        "sparkVersion": image.spark_version,
        "mainApplicationFile": f"local://{_MOUNT}/{SCRIPT.name}",
        "driver": {"serviceAccount": image.service_account},
        "executor": {},
    }
    spec = _spec(workload, generated)
    if "spark.executor.instances" not in spec.get("sparkConf", {}):
        spec["executor"].setdefault("instances", _EXECUTORS[workload.size])
    # These are added after the merge, which would replace these lists with the user's own.
    spec.setdefault("volumes", []).append({"name": "sparktune", "configMap": {"name": script_config_map}})
    for role in ROLES:
        spec[role].setdefault("volumeMounts", []).append({"name": "sparktune", "mountPath": _MOUNT})
    return Kubeflow(spec)


def local_source(workload: HiBench) -> Kubeflow:
    return Kubeflow(_spec(workload, {"mainApplicationFile": str(SCRIPT)}))


def _spec(workload: HiBench, generated: Json) -> Json:
    arguments = [workload.name, workload.size, *(["--data-path", workload.data_path] if workload.data_path else [])]
    spec = merge({"type": "Python", "mode": "cluster", "arguments": arguments, **generated}, workload.application or {})
    return Kubeflow.of({"spec": spec}).spec
