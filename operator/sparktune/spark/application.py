"""A SparkApplication's spec, read as the Kubeflow operator and Spark read it."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from sparktune.errors import UserError
from sparktune.spark import units
from sparktune.spark.catalogue import ADAPTIVE, CATALOGUE, INITIAL_PARTITIONS, PARALLELISM, SHUFFLE_PARTITIONS, Settings

Json = dict[str, Any]
T = TypeVar("T")

GROUP = "sparkoperator.k8s.io"
API_VERSION = f"{GROUP}/v1beta2"
KINDS = ("SparkApplication", "ScheduledSparkApplication")
ROLES = ("driver", "executor")
WHOLE_NUMBER_FIELDS = {"cores", "instances", "minExecutors", "initialExecutors", "maxExecutors"}

TYPED_FIELDS = {
    "spark.executor.instances": ("executor", "instances"),
    **{
        key.format(role): (role, name)
        for role in ROLES
        for name, key in {
            "cores": "spark.{}.cores",
            "memory": "spark.{}.memory",
            "memoryOverhead": "spark.{}.memoryOverhead",
            "coreRequest": "spark.kubernetes.{}.request.cores",
            "coreLimit": "spark.kubernetes.{}.limit.cores",
        }.items()
    },
}
"""Spark keys that a typed field beats, and where that field is."""

ALLOCATION_FIELDS = {
    f"spark.dynamicAllocation.{name}": ("dynamicAllocation", name)
    for name in ("enabled", "minExecutors", "initialExecutors", "maxExecutors")
}
"""The same for fields that count only while `dynamicAllocation.enabled` is true."""

_LIBRARY_FIELDS = ("jars", "packages", "pyFiles", "archives")
_LIBRARY_KEYS = (
    "spark.jars",
    "spark.jars.packages",
    "spark.submit.pyFiles",
    "spark.archives",
    "spark.plugins",
    "spark.sql.extensions",
    "spark.shuffle.manager",
    "spark.driver.extraClassPath",
    "spark.executor.extraClassPath",
)


def merge(target: Any, patch: Any) -> Any:
    """A JSON merge patch (RFC 7386), on a copy."""
    if not isinstance(patch, dict):
        return copy.deepcopy(patch)
    merged = copy.deepcopy(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = merge(merged.get(key), value)
    return merged


def dig(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


@dataclass(frozen=True)
class Application:
    spec: Json
    local_threads: int | None = None
    """Set when it runs in one local JVM rather than on Kubernetes."""

    @property
    def typed_fields(self) -> dict[str, tuple[str, str]]:
        return TYPED_FIELDS | (ALLOCATION_FIELDS if dig(self.spec, "dynamicAllocation", "enabled") else {})

    @cached_property
    def conf(self) -> Settings:
        """What reaches spark-submit, after aliases and typed fields have had their say."""
        given = self.spec.get("sparkConf") or {}
        conf = {key: units.conf_text(value) for key, value in given.items()}
        for setting in CATALOGUE.values():
            for alias in conf.keys() & setting.aliases:
                conf.setdefault(setting.key, conf[alias])
        if (factor := self.spec.get("memoryOverheadFactor")) is not None:
            conf.setdefault("spark.kubernetes.memoryOverheadFactor", str(factor))
        java_options = {f"spark.{role}.extraJavaOptions": (role, "javaOptions") for role in ROLES}
        for key, path in (self.typed_fields | java_options).items():
            if (value := dig(self.spec, *path)) is not None:
                conf[key] = units.conf_text(value)
        return conf

    def read(self, key: str, parse: Callable[[str], T], default: T) -> T:
        if key not in self.conf:
            return default
        try:
            return parse(self.conf[key])
        except ValueError as error:
            raise UserError("InvalidApplication", f"Spark would refuse the job's {key}: {error}") from None

    def value(self, key: str) -> str | None:
        """The job's own value of a setting, else the default that Spark would use, if it has one."""
        if key in self.conf or key not in CATALOGUE:
            return self.conf.get(key)
        if key.endswith(".memoryOverheadFactor"):
            return self.conf.get("spark.kubernetes.memoryOverheadFactor", "0.1" if self.on_jvm else "0.4")
        if key == "spark.rdd.compress" and self.main_file.endswith(".py"):
            return "true"  # PySpark sets it in every release
        if key == PARALLELISM:
            # Only a guess at its size: while it is unset, a shuffle has as many partitions as its input.
            return str(self.local_threads or max(2, self.executors * self.count("spark.executor.cores")))
        return CATALOGUE[key].default_for(str(self.spec.get("sparkVersion", "")))

    def count(self, key: str, default: int = 1) -> int:
        return int(self.read(key, CATALOGUE[PARALLELISM].read, float(default)))

    def flag(self, key: str) -> bool:
        return self.read(key, units.boolean, False)

    @property
    def main_file(self) -> str:
        return str(self.spec.get("mainApplicationFile") or "")

    @property
    def on_jvm(self) -> bool:
        # Spark goes by the main file, whatever `spec.type` says.
        return not self.main_file.lower().endswith((".py", ".r"))

    @cached_property
    def libraries(self) -> list[str]:
        """The jars, packages, Python files and plugins that it brings."""
        listed = [item for name in _LIBRARY_FIELDS for item in dig(self.spec, "deps", name) or []]
        return [*map(str, listed), *(self.conf[key] for key in _LIBRARY_KEYS if key in self.conf)]

    @property
    def shuffle_partitions_key(self) -> str:
        """The setting from which a query's shuffles take their number of partitions."""
        switches = (ADAPTIVE, "spark.sql.adaptive.coalescePartitions.enabled")
        coalesces = all(self.read(key, units.boolean, True) for key in switches)
        return INITIAL_PARTITIONS if coalesces and INITIAL_PARTITIONS in self.conf else SHUFFLE_PARTITIONS

    @property
    def dynamic(self) -> bool:
        return not self.local_threads and self.flag("spark.dynamicAllocation.enabled")

    @property
    def initial_executors(self) -> int:
        floors = ("minExecutors", "initialExecutors") if self.dynamic else ()
        counts = [self.count(f"spark.dynamicAllocation.{name}", 0) for name in floors]
        # Kubeflow's webhook stores one instance, except under typed dynamic allocation.
        unset = 0 if dig(self.spec, "dynamicAllocation", "enabled") else 1
        return max([self.count("spark.executor.instances", unset), *counts])

    @property
    def executors(self) -> int:
        """The most that run at once."""
        if self.local_threads:
            return 0
        if self.dynamic:
            return self.count("spark.dynamicAllocation.maxExecutors", max(1, self.initial_executors))
        return self.initial_executors

    @property
    def slots(self) -> int:
        cores = self.local_threads or self.count("spark.executor.cores")
        return max(1, self.executors) * max(1, int(cores // self.read("spark.task.cpus", float, 1.0)))

    def containers(self, role: str) -> tuple[Json, list[Json]]:
        """The pod template's Spark container, and every other container that runs beside it."""
        listed: list[Json] = dig(self.spec, role, "template", "spec", "containers") or [{}]
        main = next((c for c in listed if c.get("name") == f"spark-kubernetes-{role}"), listed[0])
        places = (dig(self.spec, role), dig(self.spec, role, "template", "spec"))
        # An init container that is always restarted is a sidecar, and lasts as long as the pod.
        native = [
            c for place in places for c in dig(place, "initContainers") or [] if c.get("restartPolicy") == "Always"
        ]
        return main, [c for c in listed if c is not main] + (dig(self.spec, role, "sidecars") or []) + native

    def patched(self, patch: Json) -> "Application":
        return Application(merge(self.spec, patch), self.local_threads)
