"""Lists the settings that can be tuned, and reads and writes their values."""

import math
import re
from dataclasses import dataclass, field
from importlib import resources
from typing import Literal

import yaml

from sparktune.spark import units

INSTANCES = "spark.executor.instances"
MAX_EXECUTORS = "spark.dynamicAllocation.maxExecutors"
EXECUTORS = (INSTANCES, MAX_EXECUTORS)
EXECUTOR_CORES = "spark.executor.cores"
EXECUTOR_MEMORY = "spark.executor.memory"
EXECUTOR_OVERHEAD = "spark.executor.memoryOverhead"
TASK_CPUS = "spark.task.cpus"
OFF_HEAP = "spark.memory.offHeap.size"
PYSPARK_MEMORY = "spark.executor.pyspark.memory"
MEMORY_FRACTION = "spark.memory.fraction"
DRIVER_CORES = "spark.driver.cores"
DRIVER_MEMORY = "spark.driver.memory"
DRIVER_OVERHEAD = "spark.driver.memoryOverhead"
PARALLELISM = "spark.default.parallelism"
SHUFFLE_PARTITIONS = "spark.sql.shuffle.partitions"
INITIAL_PARTITIONS = "spark.sql.adaptive.coalescePartitions.initialPartitionNum"
PARTITIONS = (SHUFFLE_PARTITIONS, INITIAL_PARTITIONS, PARALLELISM)
ADAPTIVE = "spark.sql.adaptive.enabled"
ADVISORY_SIZE = "spark.sql.adaptive.advisoryPartitionSizeInBytes"
SPLIT_SIZE = "spark.sql.files.maxPartitionBytes"
COALESCE = "spark.sql.adaptive.coalescePartitions.enabled"
SKEW_JOIN = "spark.sql.adaptive.skewJoin.enabled"
SKEW_THRESHOLD = "spark.sql.adaptive.skewJoin.skewedPartitionThresholdInBytes"
OPEN_COST = "spark.sql.files.openCostInBytes"
CODEC = "spark.io.compression.codec"
ZSTD_LEVEL = "spark.io.compression.zstd.level"
SERIALIZER = "spark.serializer"
BROADCAST_THRESHOLD = "spark.sql.autoBroadcastJoinThreshold"
OVERHEADS = [f"spark.{role}.memoryOverhead{form}" for role in ("driver", "executor") for form in ("", "Factor")]
SIZING = frozenset({*EXECUTORS, EXECUTOR_CORES, EXECUTOR_MEMORY, DRIVER_CORES, DRIVER_MEMORY, OFF_HEAP, *OVERHEADS})

Settings = dict[str, str]
"""This maps Spark's keys to their values, as Spark is given them."""


@dataclass(frozen=True)
class Setting:
    """This is one entry of catalogue.yaml, which explains the fields."""

    key: str
    kind: Literal["count", "fraction", "size", "time", "flag", "choice"]
    unit: str = ""
    bare: str = ""
    default: str | None = None
    defaults: dict[str, str] = field(default_factory=dict)
    range: list[str | float] = field(default_factory=list)
    around: list[float] = field(default_factory=list)
    valid: list[str | float] = field(default_factory=list)
    step: float = 1
    scale: Literal["log", "linear"] = "log"
    choices: list[str] = field(default_factory=lambda: ["false", "true"])
    aliases: list[str] = field(default_factory=list)
    inert: list[str] = field(default_factory=list)
    optional: bool = False
    layout: bool = False

    @property
    def numeric(self) -> bool:
        return self.kind not in ("flag", "choice")

    def default_for(self, spark_version: str) -> str | None:
        if not self.defaults:
            return self.default
        moved = [value for since, value in self.defaults.items() if release(spark_version) >= release(since)]
        return moved[-1] if moved else self.default

    def read(self, value: object) -> float:
        """Returns the number that `value` stands for, in this setting's unit. For a choice, that is its index."""
        text = units.conf_text(value).strip()
        match self.kind:
            case "size":
                return units.size_bytes(text, self.bare or self.unit) / units.SIZE_UNITS[self.unit]
            case "time":
                return round(units.time_seconds(text, self.unit) / units.TIME_UNITS[self.unit], 6)
            case "count":
                return units.whole_number(text, self.unit)
            case "fraction":
                return units.real_number(text)
            case "flag":
                return int(units.boolean(text))
            case "choice":
                if text not in self.choices:
                    raise ValueError(f"expected one of {', '.join(map(repr, self.choices))}")
                return self.choices.index(text)

    def write(self, number: float) -> str:
        if not self.numeric:
            return self.choices[int(number)]
        return str(float(round(number, 6))) if self.kind == "fraction" else f"{round(number)}{self.unit}"

    def valid_range(self) -> tuple[float, float]:
        if not self.numeric:
            return 0, len(self.choices) - 1
        return (self.read(self.valid[0]), self.read(self.valid[1])) if self.valid else (-math.inf, math.inf)


def release(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d{1,9}", version)[:3]]


# libyaml's loader is ten times as fast, but not every build of PyYAML has it.
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
CATALOGUE = {
    key: Setting(key, **entry)
    for key, entry in yaml.load(resources.files(__package__).joinpath("catalogue.yaml").read_bytes(), _LOADER).items()
}
ALIASES = {alias: setting.key for setting in CATALOGUE.values() for alias in setting.aliases}
