"""Turns settings into features that mean the same in every search space, and gives priors for their effects."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from importlib import resources

import yaml

from sparktune.spark import catalogue as keys
from sparktune.spark import units
from sparktune.spark.catalogue import CATALOGUE, TASK_CPUS, Settings

Features = dict[str, float]
"""A number becomes its binary logarithm, a switch 0 or 1, and a choice `key=value`: 1. A fraction is unchanged."""

SLOTS, HEAP_A_SLOT, TOTAL_HEAP = "slots", "heapASlot", "totalHeap"
_PLAIN_NUMBER = re.compile(r"(-?\d{1,18}(?:\.\d*)?(?:e-?\d\d?)?)([a-z]*)")


@dataclass(frozen=True)
class Effect:
    """This is one entry of effects.yaml, which explains the fields. The defaults are for a setting that it lacks."""

    prior_std: float = 0.015
    prior_mean: float | dict[str, float] = 0
    needs: list[str] = field(default_factory=list)
    joint: bool = False


EFFECTS = {
    name: Effect(**entry)
    for name, entry in yaml.safe_load(resources.files(__package__).joinpath("effects.yaml").read_bytes()).items()
}


def key_of(feature: str) -> str:
    return feature.partition("=")[0]


def effect_of(feature: str) -> Effect:
    return EFFECTS.get(key_of(feature), Effect())


def prior_mean_of(feature: str) -> float:
    prior_mean = effect_of(feature).prior_mean
    return prior_mean.get(feature.partition("=")[2], 0) if isinstance(prior_mean, dict) else prior_mean


def features(settings: Settings, local_slots: int | None = None) -> Features:
    """`settings` are all those in force, not only the changed ones."""
    found = dict(_feature(key, value.strip()) for key, value in settings.items())
    if local_slots:
        executors, slots_each, heap = 0.0, math.log2(local_slots), found.get(keys.DRIVER_MEMORY)
    else:
        executors, heap = found.get(keys.MAX_EXECUTORS, found.get(keys.INSTANCES, 0)), found.get(keys.EXECUTOR_MEMORY)
        slots_each = math.log2(max(1, int(2 ** (found.get(keys.EXECUTOR_CORES, 0) - found.get(TASK_CPUS, 0)) + 1e-6)))
    found[SLOTS] = executors + slots_each
    if heap is not None:
        found |= {HEAP_A_SLOT: heap - slots_each, TOTAL_HEAP: heap + executors}
    for name, key in (("parallelismASlot", keys.PARALLELISM), ("partitionsASlot", keys.SHUFFLE_PARTITIONS)):
        if key in found:
            found[name] = found[key] - found[SLOTS]
    return found


@lru_cache(maxsize=2**16)
def _feature(key: str, text: str) -> tuple[str, float]:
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
