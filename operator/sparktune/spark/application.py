"""Describes what a Spark job asks for, whichever launcher starts it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from sparktune.errors import UserError
from sparktune.spark import catalogue as keys
from sparktune.spark import units
from sparktune.spark.catalogue import ALIASES, CATALOGUE, Settings
from sparktune.spark.documents import Json

T = TypeVar("T")

ROLES = ("driver", "executor")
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


@dataclass(frozen=True)
class PodShape:
    """This is what the launcher gives a pod apart from Spark's settings. The JSON here is Kubernetes' own."""

    container: Json = field(default_factory=dict)
    """This is the pod template's Spark container."""
    sidecars: Sequence[Json] = ()
    memory_limit_mib: int = 0
    """Zero means that the limit equals the request."""
    placements: Sequence[Json] = ()
    """These parts of a pod's spec may hold a node selector, an affinity, tolerations or a priority class."""
    image: str | None = None
    environment: str = ""
    """The values of its environment variables can hold options for the JVM."""


@dataclass(frozen=True)
class Application:
    conf: Settings = field(default_factory=dict)
    """These settings reach Spark, wherever in its manifest the user wrote them."""
    main_file: str = ""
    main_class: str | None = None
    arguments: Sequence[str] = ()
    dependencies: Sequence[str] = ()
    """The launcher is asked to fetch these jars, packages and Python files."""
    image: str | None = None
    spark_version: str | None = None
    pods: dict[str, PodShape] = field(default_factory=lambda: dict.fromkeys(ROLES, PodShape()))
    default_executors: int = 1
    """The launcher starts this many executors when the job names no number."""
    launcher_sets_java_options: bool = False
    gang_scheduled: bool = False
    """The manifest repeats the pods' sizes for a gang scheduler, so they cannot be changed in one place."""
    requests_gpus: bool = False
    driver_started: bool = False
    """The driver's pod exists by the time that settings can be changed."""
    local_threads: int | None = None
    """It is set when the job runs in one JVM on this machine, and not on Kubernetes."""

    def __post_init__(self) -> None:
        for alias in ALIASES.keys() & self.conf.keys():
            self.conf.setdefault(ALIASES[alias], self.conf[alias])

    def read(self, key: str, parse: Callable[[str], T], default: T) -> T:
        if key not in self.conf:
            return default
        try:
            return parse(self.conf[key])
        except ValueError as error:
            raise UserError("InvalidApplication", f"Spark would refuse the job's {key}: {error}") from None

    def value(self, key: str) -> str | None:
        """Returns the job's own value of a setting, or else Spark's default if it has one."""
        if key in self.conf or key not in CATALOGUE:
            return self.conf.get(key)
        if key.endswith(".memoryOverheadFactor"):
            return self.conf.get("spark.kubernetes.memoryOverheadFactor", "0.1" if self.on_jvm else "0.4")
        if key == "spark.rdd.compress" and self.main_file.endswith(".py"):
            return "true"  # PySpark sets it in every release.
        if key == keys.PARALLELISM:
            # This is only an estimate. While it is unset, a shuffle has as many partitions as its input.
            return str(self.local_threads or max(2, self.executors * self.count(keys.EXECUTOR_CORES)))
        return CATALOGUE[key].default_for(self.spark_version or "")

    def count(self, key: str, default: int = 1) -> int:
        return self.read(key, units.whole_number, default)

    def flag(self, key: str) -> bool:
        return self.read(key, units.boolean, False)

    @property
    def on_jvm(self) -> bool:
        """Spark decides this from the main file, whatever language the launcher is told."""
        return not self.main_file.lower().endswith((".py", ".r"))

    @property
    def libraries(self) -> list[str]:
        return [*self.dependencies, *(self.conf[key] for key in _LIBRARY_KEYS if key in self.conf)]

    @property
    def has_java_options(self) -> bool:
        in_conf = any(key.endswith("JavaOptions") and value.strip() for key, value in self.conf.items())
        return in_conf or self.launcher_sets_java_options

    @property
    def cores_per_jvm(self) -> int:
        return self.local_threads or self.count(keys.EXECUTOR_CORES)

    @property
    def shuffle_partitions_key(self) -> str:
        """A query's shuffles take their number of partitions from this setting."""
        switches = (keys.ADAPTIVE, keys.COALESCE)
        coalesces = all(self.read(key, units.boolean, True) for key in switches)
        return (
            keys.INITIAL_PARTITIONS if coalesces and keys.INITIAL_PARTITIONS in self.conf else keys.SHUFFLE_PARTITIONS
        )

    @property
    def dynamic(self) -> bool:
        return not self.local_threads and self.flag("spark.dynamicAllocation.enabled")

    @property
    def executors_key(self) -> str:
        """This setting says how many executors may run at once."""
        return keys.MAX_EXECUTORS if self.dynamic else keys.INSTANCES

    @property
    def initial_executors(self) -> int:
        floors = ("minExecutors", "initialExecutors") if self.dynamic else ()
        counts = [self.count(f"spark.dynamicAllocation.{name}", 0) for name in floors]
        return max([self.count(keys.INSTANCES, self.default_executors), *counts])

    @property
    def executors(self) -> int:
        """At most this many executors run at once."""
        if self.local_threads:
            return 0
        initial = self.initial_executors
        return self.count(keys.MAX_EXECUTORS, max(1, initial)) if self.dynamic else initial

    @property
    def slots(self) -> int:
        """At most this many tasks run at once."""
        return max(1, self.executors) * max(1, int(self.cores_per_jvm // self.read(keys.TASK_CPUS, float, 1.0)))
