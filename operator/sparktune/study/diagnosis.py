"""Reads a run's metrics as an expert would, and names what to change and why."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from sparktune.api.metrics import RunMetrics
from sparktune.api.trial import Trial
from sparktune.spark.catalogue import (
    DRIVER_MEMORY,
    EXECUTOR_CORES,
    EXECUTOR_MEMORY,
    EXECUTORS,
    PARALLELISM,
    SHUFFLE_PARTITIONS,
)
from sparktune.spark.edits import with_settings
from sparktune.study.exploration import Move, Numbers, scaled
from sparktune.study.history import Study
from sparktune.study.relevance import MUCH_GC, working_share

ADAPTIVE = "spark.sql.adaptive.enabled"
ADVISORY_SIZE = "spark.sql.adaptive.advisoryPartitionSizeInBytes"
SPLIT_SIZE = "spark.sql.files.maxPartitionBytes"
THROUGHPUT_COLLECTOR = {f"spark.{role}.extraJavaOptions": "-XX:+UseParallelGC" for role in ("driver", "executor")}
KRYO = {"spark.serializer": "org.apache.spark.serializer.KryoSerializer"}
_BROADCAST_LIMIT = "spark.sql.autoBroadcastJoinThreshold"
_MEMORY_FRACTION = "spark.memory.fraction"

_RESERVED_HEAP_MIB = 300
_TASK_MIB = 64
_LONGEST_TASK_SECONDS = 60
_SHORT_STAGE_SECONDS = 3
_SKEWED = 3
_WARM_UP_SECONDS = 5
_BUSY = 0.35
_MEMORY_MARGIN = 3


def first_step(study: Study, trial: Trial, metrics: RunMetrics) -> list[Move]:
    """The changes that the metrics leave little doubt of, to be made together. Partitions follow the new size."""
    now = study.plan.space.numbers(trial.spec.settings)
    sizes = list(_Reading(study, trial, metrics, now).sizes())
    resized = now | {key: number for move in sizes for key, number in move.changes.items()}
    fitted = study.plan.space.numbers(study.plan.fit(resized, trial.spec.settings) or trial.spec.settings)
    return [*sizes, *_Reading(study, trial, metrics, fitted).plain_faults()]


def findings(study: Study, trial: Trial, metrics: RunMetrics) -> list[Move]:
    """Every change that the metrics suggest, each to be tried alone."""
    reading = _Reading(study, trial, metrics, study.plan.space.numbers(trial.spec.settings))
    return [*reading.sizes(), *reading.plain_faults(), *reading.hunches()]


@dataclass(frozen=True)
class _Reading:
    study: Study
    trial: Trial
    metrics: RunMetrics
    now: Numbers

    @property
    def slots(self) -> int:
        plan = self.study.plan
        return with_settings(plan.baseline, plan.space.settings(self.now)).slots

    @property
    def heap_key(self) -> str:
        return DRIVER_MEMORY if self.study.plan.baseline.local_threads else EXECUTOR_MEMORY

    @property
    def spills(self) -> bool:
        return self.metrics.spill_mib > 0.05 * max(self.metrics.shuffle_mib, 1)

    @property
    def skewed(self) -> bool:
        """Among very short tasks, the one that warms up the JVM looks like skew and is not."""
        skew, reduces = self.metrics.skew, self.metrics.reduces
        return skew > _SKEWED and reduces is not None and skew * reduces.task_seconds > _WARM_UP_SECONDS

    def sizes(self) -> Iterator[Move]:
        metrics, seconds = self.metrics, self.trial.status.seconds or 0
        if self.study.plan.minimizes_cost and seconds <= self.study.allowed_seconds:
            yield from self._savings(seconds)
            return
        if (working := working_share(metrics, seconds)) > _BUSY:
            why = f"Every slot was busy for {working:.0%} of the run."
            if self.now.get(EXECUTOR_CORES, math.inf) <= 2 and self._heap_needed() * 2 <= self._heap():
                yield Move("more-cores", scaled(self.now, 2, EXECUTOR_CORES), why)
            else:
                yield Move("more-executors", scaled(self.now, 2, *EXECUTORS), why)
        if self.spills:
            why = f"Tasks spilled {metrics.spill_mib:.0f} MiB to disk."
            yield Move("more-memory", scaled(self.now, 2, self.heap_key), why)
        elif metrics.gc_share > MUCH_GC:
            why = f"Garbage collection took {metrics.gc_share:.0%} of task time."
            yield Move("more-memory", scaled(self.now, 2, self.heap_key), why)

    def plain_faults(self) -> Iterator[Move]:
        metrics, space = self.metrics, self.study.plan.space
        yield from self._partitions()
        why = (
            f"Garbage collection took {metrics.gc_share:.0%} of task time, "
            "and a batch job has no use for the default collector's short pauses."
        )
        yield Move("throughput-collector", space.given(THROUGHPUT_COLLECTOR), why)
        if (scans := metrics.scans) and metrics.sql and scans.tasks > 8 * self.slots and scans.task_seconds < 1:
            why = f"The largest scan ran {scans.tasks} tasks of {scans.task_seconds:.1f} s each."
            yield Move("larger-splits", scaled(self.now, 4, SPLIT_SIZE), why)
        if metrics.sql and self.skewed:
            why = f"A stage's longest task took {metrics.skew:.0f} times its mean, and adaptive execution splits those."
            yield Move("split-skew", space.given({ADAPTIVE: "true"}), why)

    def hunches(self) -> Iterator[Move]:
        metrics, space = self.metrics, self.study.plan.space
        stage_seconds = metrics.active_seconds / metrics.stages
        if metrics.sql and metrics.reduces and stage_seconds < _SHORT_STAGE_SECONDS and not self.skewed:
            why = f"Stages took {stage_seconds:.1f} s on average: too short to repay planning again after each."
            yield Move("plan-once", space.given({ADAPTIVE: "false"}), why)
        if metrics.shuffle_joins and self.now.get(_BROADCAST_LIMIT, math.inf) < _TASK_MIB:
            why = f"Joins shuffled both of their sides, in a run that shuffled {metrics.shuffle_mib:.0f} MiB."
            yield Move("broadcast-joins", {_BROADCAST_LIMIT: _TASK_MIB}, why)
        if not metrics.sql and (metrics.shuffle_mib or metrics.caches):
            why = f"RDDs shuffled {metrics.shuffle_mib:.0f} MiB, and Kryo serialises them faster than Java does."
            yield Move("kryo", space.given(KRYO), why)
        if self.spills and metrics.gc_share <= MUCH_GC:
            why = f"Tasks spilled {metrics.spill_mib:.0f} MiB while the heap had room."
            yield Move("more-working-memory", space.given({_MEMORY_FRACTION: "0.8"}), why)
        if metrics.idle_share > 0.25:
            why = f"{metrics.idle_share:.0%} of the cores had no task while stages ran."
            yield Move("no-locality-wait", space.given({"spark.locality.wait": "0s"}), why)
            if metrics.sql and metrics.scans and metrics.scans.tasks < 3 * self.slots:
                yield Move("smaller-splits", scaled(self.now, 0.25, SPLIT_SIZE), why)

    def _partitions(self) -> Iterator[Move]:
        metrics, slots = self.metrics, self.slots
        key = SHUFFLE_PARTITIONS if metrics.sql else PARALLELISM
        if not (metrics.reduces or metrics.shuffle_mib) or key not in self.now:
            return
        heaviest = metrics.reduces
        by_time = heaviest.tasks * heaviest.task_seconds / _LONGEST_TASK_SECONDS if heaviest else 0
        tasks = max(metrics.largest_shuffle_mib / _TASK_MIB, by_time, 1)
        why = f"The largest shuffle is {metrics.largest_shuffle_mib:.0f} MiB, to be shared among {slots} slots."
        if self.spills and heaviest:
            tasks = max(tasks, 2 * heaviest.tasks)
            why = f"Tasks spilled {metrics.spill_mib:.0f} MiB, with {heaviest.tasks} in the heaviest shuffle stage."
            yield Move("smaller-tasks", scaled(self.now, 0.5, ADVISORY_SIZE), why)
        whole_waves = slots * math.ceil(tasks / slots)
        too_many = self.now[key] >= 2 * whole_waves and not (self.skewed or self.spills)
        if too_many or self.now[key] < whole_waves:
            yield Move("fit-partitions", {key: whole_waves}, why)

    def _savings(self, seconds: float) -> Iterator[Move]:
        metrics = self.metrics
        working = working_share(metrics, seconds)

        def seconds_with(share: float) -> float:
            """Work that filled the slots stretches; the rest, and idle cores, do not."""
            return seconds * (1 - working + working / share)

        share = next((s for s in (0.25, 0.5, 0.75) if seconds_with(s) <= 0.95 * self.study.allowed_seconds), 1)
        if share < 1:
            why = f"The slots had work for {working:.0%} of the run."
            several = max(self.now.get(key, 0) for key in EXECUTORS) > 1
            keys = EXECUTORS if several else (EXECUTOR_CORES,)
            yield Move("fewer-executors" if several else "fewer-cores", scaled(self.now, share, *keys), why)
        pressed = metrics.spill_mib or metrics.caches or metrics.gc_share > MUCH_GC
        if not pressed and self._heap_needed() < 0.75 * self._heap() < math.inf:
            why = f"Nothing spilled, and the largest task held {metrics.peak_task_mib:.0f} MiB."
            yield Move("less-memory", {self.heap_key: max(self._heap_needed(), self._heap() / 4)}, why)

    def _heap(self) -> float:
        return self.now.get(self.heap_key, math.inf)

    def _heap_needed(self) -> float:
        tasks = self.study.plan.baseline.local_threads or self.now.get(EXECUTOR_CORES, 1)
        working = self.metrics.peak_task_mib * tasks / self.now.get(_MEMORY_FRACTION, 0.6)
        return max(2 * _RESERVED_HEAP_MIB, _RESERVED_HEAP_MIB + _MEMORY_MARGIN * working)
