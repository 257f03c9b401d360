"""Works out what an application's pods request. Limits, capacity and cost all use these figures."""

import math
import re
from dataclasses import dataclass

from sparktune.errors import UserError
from sparktune.spark import units
from sparktune.spark.application import Application
from sparktune.spark.catalogue import OFF_HEAP, PYSPARK_MEMORY
from sparktune.spark.documents import Json, dig

_INITIAL_HEAP = re.compile(r"-(?:Xms|Xmn|XX:(?:InitialHeapSize|MinHeapSize|NewSize)=)(\d+[kKmMgGtT]?)\b")


@dataclass(frozen=True)
class Resources:
    cores: float = 0
    memory_mib: float = 0

    def __add__(self, other: "Resources") -> "Resources":
        return Resources(round(self.cores + other.cores, 6), self.memory_mib + other.memory_mib)

    def __mul__(self, count: float) -> "Resources":
        return Resources(round(self.cores * count, 6), self.memory_mib * count)

    def __str__(self) -> str:
        return f"{self.cores:g} cores and {self.memory_mib:.0f}Mi"

    def within(self, other: "Resources") -> bool:
        return self.cores <= other.cores and self.memory_mib <= other.memory_mib

    @classmethod
    def of(cls, listed: Json | None, missing: float = 0) -> "Resources":
        """Reads a Kubernetes resource list."""
        listed = listed or {}
        return cls(
            units.quantity(listed["cpu"]) if "cpu" in listed else missing,
            units.quantity(listed["memory"]) / units.MIB if "memory" in listed else missing,
        )


@dataclass(frozen=True)
class PodSize:
    spark: Resources
    """The Spark container requests this much."""
    core_limit: float | None
    memory_limit_mib: float
    sidecars: Resources

    @property
    def requests(self) -> Resources:
        return self.spark + self.sidecars


@dataclass(frozen=True)
class Footprint:
    driver: PodSize
    executor: PodSize
    executors: int

    @property
    def total(self) -> Resources:
        return self.driver.requests + self.executor.requests * self.executors

    @property
    def pods(self) -> dict[str, tuple[PodSize, int]]:
        counted = {"driver": (self.driver, 1), "executor": (self.executor, self.executors)}
        return {role: entry for role, entry in counted.items() if entry[1]}


def footprint(app: Application) -> Footprint:
    return Footprint(pod_size(app, "driver"), pod_size(app, "executor"), app.executors)


def pod_size(app: Application, role: str) -> PodSize:
    memory = heap_mib(app, role) + overhead_mib(app, role)
    if role == "executor":
        memory += off_heap_mib(app) + pyspark_mib(app)
    if app.local_threads:
        return PodSize(Resources(app.local_threads, memory), None, memory, Resources())
    task_cores = float(app.count(f"spark.{role}.cores"))
    cores = app.read(f"spark.kubernetes.{role}.request.cores", units.quantity, task_cores)
    shape = app.pods[role]
    try:
        # Spark overwrites a template's requests and memory limit, but keeps its CPU limit.
        template_limit = Resources.of(dig(shape.container, "resources", "limits")).cores or None
        sidecars = sum((_requests(container) for container in shape.sidecars), Resources())
    except ValueError as error:
        message = f"the resources of a container of the {role} are invalid: {error}"
        raise UserError("InvalidApplication", message) from None
    core_limit = app.read(f"spark.kubernetes.{role}.limit.cores", units.quantity, template_limit)
    return PodSize(Resources(cores, memory), core_limit, max(memory, shape.memory_limit_mib), sidecars)


def _requests(container: Json) -> Resources:
    # Kubernetes takes a missing request from the limit.
    limits, requests = (dig(container, "resources", name) or {} for name in ("limits", "requests"))
    return Resources.of(limits | requests)


def overhead_mib(app: Application, role: str) -> int:
    shared_factor = app.read("spark.kubernetes.memoryOverheadFactor", units.real_number, 0.1 if app.on_jvm else 0.4)
    floor = 384
    if not str(app.spark_version).startswith("3"):
        floor = app.read(f"spark.{role}.minMemoryOverhead", units.size_mib, floor)
    factor = app.read(f"spark.{role}.memoryOverheadFactor", units.real_number, shared_factor)
    by_factor = max(math.floor(factor * heap_mib(app, role)), floor)
    return app.read(f"spark.{role}.memoryOverhead", units.size_mib, by_factor)


def heap_mib(app: Application, role: str) -> int:
    return app.read(f"spark.{role}.memory", units.size_mib, 1024)


def initial_heap_mib(app: Application, role: str) -> float:
    """Returns the heap that the job's Java options start with. They reach a JVM from the conf and the environment."""
    options = [value for name, value in app.conf.items() if role in name]
    found = _INITIAL_HEAP.findall(" ".join([*options, app.pods[role].environment]))
    return max((units.size_bytes(size, "b") / units.MIB for size in found), default=0)


def off_heap_mib(app: Application) -> int:
    if not app.flag("spark.memory.offHeap.enabled"):
        return 0
    return app.read(OFF_HEAP, lambda text: units.size_bytes(text, "b"), 0) // units.MIB


def pyspark_mib(app: Application) -> int:
    return app.read(PYSPARK_MEMORY, units.size_mib, 0) if app.main_file.endswith(".py") else 0
