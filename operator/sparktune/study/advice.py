"""The moves that an engineer would try first. `auto` starts with them, since ten runs teach TD3 little.

Each move starts from the best run so far. One that wins is made again; one that loses is dropped.
"""

import math
from collections.abc import Iterator

from sparktune.api.trial import Cause, Trial
from sparktune.spark.catalogue import (
    DRIVER_CORES,
    DRIVER_MEMORY,
    EXECUTOR_CORES,
    EXECUTOR_MEMORY,
    INSTANCES,
    MAX_EXECUTORS,
    PARALLELISM,
    SHUFFLE_PARTITIONS,
    SIZING,
    Settings,
)
from sparktune.spark.edits import with_settings
from sparktune.study.exploration import Proposal, launchable
from sparktune.study.history import NOISE, Study, memory_cause, says_nothing

Numbers = dict[str, float]

_EXECUTORS = (INSTANCES, MAX_EXECUTORS)
_SHRINKS = {
    "fewer-executors": _EXECUTORS,
    "fewer-cores": (EXECUTOR_CORES,),
    "less-memory": (EXECUTOR_MEMORY, "spark.executor.memoryOverhead"),
    "smaller-driver": (DRIVER_CORES, DRIVER_MEMORY, "spark.driver.memoryOverhead"),
}
_WORTHWHILE_SAVING = 0.04
_SECONDS_A_WAVE = 30
_SHORT_JOB_SECONDS = 60


def advise(study: Study) -> Proposal | None:
    moves = _improvements(study, study.incumbent) if study.incumbent else _rescues(study)
    for name, numbers in moves:
        if settings := launchable(study, numbers):
            return Proposal(settings, name)
    return None


def _scaled(numbers: Numbers, factor: float, *keys: str) -> Numbers:
    return numbers | {key: numbers[key] * factor for key in keys if key in numbers}


def _losses(study: Study, move: str) -> int:
    tries = [trial for trial in study.searched if trial.spec.origin == move and not says_nothing(trial)]
    return sum(
        not study.eligible(trial)
        or bool((best := study.before(trial).incumbent) and study.score(trial) > (1 - NOISE) * study.score(best))
        for trial in tries
    )


def _improvements(study: Study, best: Trial) -> Iterator[tuple[str, Numbers]]:
    now = study.plan.space.numbers(best.spec.settings)
    late = (best.status.seconds or 0) > study.allowed_seconds
    saving = study.plan.minimizes_cost and not late
    if saving:
        yield from _shrinks(study, now, losses=0, factor=0.5)
    for name, numbers in _speedups(study, best, now, may_grow=not saving):
        if not _losses(study, name):
            yield name, numbers
    if saving:
        yield from _shrinks(study, now, losses=1, factor=0.7)


def _shrinks(study: Study, now: Numbers, losses: int, factor: float) -> list[tuple[str, Numbers]]:
    """Largest saving first."""
    plan = study.plan

    def price(numbers: Numbers) -> float:
        return plan.prices.a_second(plan.size(plan.space.settings(numbers)).total)

    moves = [(name, _scaled(now, factor, *keys)) for name, keys in _SHRINKS.items() if _losses(study, name) == losses]
    worthwhile = [move for move in moves if price(move[1]) <= price(now) * (1 - _WORTHWHILE_SAVING)]
    return sorted(worthwhile, key=lambda move: price(move[1]))


def _speedups(study: Study, best: Trial, now: Numbers, may_grow: bool) -> Iterator[tuple[str, Numbers]]:
    space, seconds = study.plan.space, best.status.seconds or 0

    def chosen(changes: dict[str, str]) -> Numbers:
        return now | {key: space.parameters[key].setting.read(value) for key, value in changes.items() if key in space}

    if may_grow:
        yield "more-cores", _scaled(now, 2, EXECUTOR_CORES)
    # Whole waves of tasks, and few of them for a short job, where each task's overhead shows.
    slots = with_settings(study.plan.baseline, best.spec.settings).slots
    partitions = slots * min(16, math.ceil(seconds / _SECONDS_A_WAVE))
    fitted = {SHUFFLE_PARTITIONS: str(partitions)}
    if PARALLELISM in study.plan.baseline.conf or seconds > _SHORT_JOB_SECONDS:
        fitted[PARALLELISM] = str(partitions)
    if seconds <= _SHORT_JOB_SECONDS:
        fitted["spark.sql.adaptive.enabled"] = "false"
    if not any(trial.spec.origin == "fit-partitions" for trial in study.searched):
        yield "fit-partitions", chosen(fitted)
    collectors = {f"spark.{role}.extraJavaOptions": "-XX:+UseParallelGC" for role in ("driver", "executor")}
    yield "throughput-collector", chosen(collectors)
    if may_grow:
        yield "more-executors", _scaled(now, 2, *_EXECUTORS)
        yield "more-memory", _scaled(now, 2, EXECUTOR_MEMORY if EXECUTOR_MEMORY in space else DRIVER_MEMORY)
    if any(now.get(key, 1) > 1 for key in _EXECUTORS):
        merged = _scaled(now, 2, EXECUTOR_CORES, EXECUTOR_MEMORY, "spark.executor.memoryOverhead")
        yield "fewer-larger-executors", merged | {key: now[key] // 2 for key in _EXECUTORS if key in now}
    lighter = {"spark.serializer": "org.apache.spark.serializer.KryoSerializer", "spark.locality.wait": "0s"}
    yield "kryo-and-no-wait", chosen(lighter)


def _rescues(study: Study) -> Iterator[tuple[str, Numbers]]:
    """Gives memory to whatever ran out of it last; failing that, asks less of each task."""
    last = next((trial for trial in reversed(study.trials) if memory_cause(trial)), None)
    if last is None:
        return
    now, cause = study.plan.space.numbers(last.spec.settings), memory_cause(last)
    role = "driver" if cause in (Cause.DRIVER_HEAP, Cause.DRIVER_OOM_KILLED) else "executor"
    killed = cause in (Cause.DRIVER_OOM_KILLED, Cause.EXECUTOR_OOM_KILLED) and not study.plan.baseline.local_threads
    heap, overhead = (
        f"spark.{role}.memory",
        (f"spark.{role}.memoryOverhead", f"spark.{role}.memoryOverheadFactor"),
    )
    # Changes that did not help are left behind, or the result would carry them into production.
    kept = {key: value for key, value in last.spec.settings.items() if key in SIZING - {EXECUTOR_CORES}}
    sized = study.plan.space.numbers(kept)
    # Overhead is a share of the heap, so a larger heap still helps once the share is at its most.
    grown = _scaled(_scaled(sized, 2.5, *overhead), 1.5, heap) if killed else _scaled(sized, 2, heap)

    def pod_mib(settings: Settings) -> float:
        return study.plan.size(settings).pods[role][0].spark.memory_mib

    for name, numbers in (
        ("more-memory", grown),
        ("fewer-larger-executors", _scaled(grown, 0.5, *_EXECUTORS)),
    ):
        settings = study.plan.fit(numbers, {})
        if settings and pod_mib(settings) > 1.1 * pod_mib(last.spec.settings):
            yield name, numbers
    smaller = _scaled(_scaled(now, 4, SHUFFLE_PARTITIONS, PARALLELISM), 0.25, "spark.sql.files.maxPartitionBytes")
    yield (
        "smaller-tasks",
        _scaled(smaller, 0.5, EXECUTOR_CORES, "spark.sql.adaptive.advisoryPartitionSizeInBytes"),
    )
