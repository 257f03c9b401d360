"""Settings as measures in real units, which mean the same in every search space, and their likely effects."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from importlib import resources

import yaml

from sparktune.spark import units
from sparktune.spark.catalogue import (
    CATALOGUE,
    DRIVER_MEMORY,
    EXECUTOR_CORES,
    EXECUTOR_MEMORY,
    INSTANCES,
    MAX_EXECUTORS,
    PARALLELISM,
    SHUFFLE_PARTITIONS,
    Settings,
)

Features = dict[str, float]
"""Numbers as their binary logarithm, fractions as they are, a switch as 0 or 1, and a choice as `key=value`: 1."""

TASK_CPUS = "spark.task.cpus"
SLOTS, HEAP_A_SLOT, TOTAL_HEAP = "slots", "heapASlot", "totalHeap"
_PLAIN_NUMBER = re.compile(r"(-?\d{1,18}(?:\.\d*)?(?:e-?\d\d?)?)([a-z]*)")


@dataclass(frozen=True)
class Effect:
    """One entry of effects.yaml, which explains the fields. The defaults are for a setting that it lacks."""

    prior_std: float = 0.015
    prior_mean: float | dict[str, float] = 0
    needs: list[str] = field(default_factory=list)
    joint: bool = False


EFFECTS = {
    name: Effect(**entry)
    for name, entry in yaml.safe_load(resources.files(__package__).joinpath("effects.yaml").read_bytes()).items()
}


def key_of(measure: str) -> str:
    return measure.partition("=")[0]


def effect_of(measure: str) -> Effect:
    return EFFECTS.get(key_of(measure), Effect())


def prior_mean_of(measure: str) -> float:
    prior_mean = effect_of(measure).prior_mean
    return prior_mean.get(measure.partition("=")[2], 0) if isinstance(prior_mean, dict) else prior_mean


def features(settings: Settings, local_slots: int | None = None) -> Features:
    """`settings` are all those in force, not only the changed ones."""
    found = dict(map(_feature, settings.items()))
    if local_slots:
        executors, slots_each, heap = 0.0, math.log2(local_slots), found.get(DRIVER_MEMORY)
    else:
        executors, heap = found.get(MAX_EXECUTORS, found.get(INSTANCES, 0)), found.get(EXECUTOR_MEMORY)
        slots_each = math.log2(max(1, int(2 ** (found.get(EXECUTOR_CORES, 0) - found.get(TASK_CPUS, 0)) + 1e-6)))
    found[SLOTS] = executors + slots_each
    if heap is not None:
        found |= {HEAP_A_SLOT: heap - slots_each, TOTAL_HEAP: heap + executors}
    for name, key in (("parallelismASlot", PARALLELISM), ("partitionsASlot", SHUFFLE_PARTITIONS)):
        if key in found:
            found[name] = found[key] - found[SLOTS]
    return found


@lru_cache(maxsize=2**16)
def _feature(item: tuple[str, str]) -> tuple[str, float]:
    key, text = item[0], item[1].strip()
    if text.lower() in ("true", "false"):
        return key, float(text.lower() == "true")
    if (setting := CATALOGUE.get(key)) and setting.numeric:
        with suppress(ValueError):
            number = setting.read(text)
            if setting.kind == "fraction":
                return key, number
            # Half a step stands in for zero, and for the -1 that switches a setting off.
            return key, math.log2(number if number > 0 else setting.step / 2)
    if not (match := _PLAIN_NUMBER.fullmatch(text.lower())):
        return f"{key}={text}", 1.0
    # For a key outside the catalogue "m" may be minutes, but then so it is in the values that it is compared with.
    number = float(match[1]) * (units.SIZE_UNITS.get(match[2]) or units.TIME_UNITS.get(match[2]) or 1)
    return key, math.log2(number) if number > 0 else -1.0
