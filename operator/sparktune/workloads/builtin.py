"""A built-in workload as a SparkApplication, and what it prints."""

import json
import re
from dataclasses import dataclass
from importlib import resources

from sparktune.api.job import HiBench
from sparktune.backends.source import Source
from sparktune.spark.application import ROLES, Json, merge
from sparktune.spark.footprint import Resources

SCRIPT = resources.files(__package__).joinpath("hibench.py")
_MOUNT = "/opt/sparktune"

LIMITS = {
    "tiny": Resources(4, 8 * 1024),
    "small": Resources(8, 16 * 1024),
    # The paper's cluster had 48 cores and 48 GB.
    **dict.fromkeys(("d1", "d2", "d3"), Resources(48, 48 * 1024)),
}
_EXECUTORS = {"tiny": 1, "small": 2, "d1": 4, "d2": 4, "d3": 4}


@dataclass(frozen=True)
class SparkImage:
    name: str = "apache/spark:4.0.4"
    spark_version: str = "4.0.4"
    service_account: str = "spark-operator-spark"


@dataclass(frozen=True)
class Report:
    seconds: float
    checksum: str


def cluster_source(workload: HiBench, image: SparkImage, script_config_map: str) -> Source:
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
    # Added after the merge, which would replace these lists with the user's own.
    spec.setdefault("volumes", []).append({"name": "sparktune", "configMap": {"name": script_config_map}})
    for role in ROLES:
        spec[role].setdefault("volumeMounts", []).append({"name": "sparktune", "mountPath": _MOUNT})
    return Source(spec)


def local_source(workload: HiBench) -> Source:
    return Source(_spec(workload, {"mainApplicationFile": str(SCRIPT)}))


def read_report(log: str) -> Report | None:
    match = re.search(r"^SPARKTUNE_RESULT (\{.*\})$", log, re.MULTILINE)
    return Report(**json.loads(match[1])) if match else None


def _spec(workload: HiBench, generated: Json) -> Json:
    arguments = [
        workload.name,
        workload.size,
        *(["--data-path", workload.data_path] if workload.data_path else []),
    ]
    spec = merge({"type": "Python", "mode": "cluster", "arguments": arguments, **generated}, workload.application or {})
    return Source.of({"kind": "SparkApplication", "spec": spec}).spec
