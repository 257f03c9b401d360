"""Reads a run's metrics as an expert would, and names what to change and why."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from sparktune import safety
from sparktune.analysis.memory import MUCH_GC, execution_memory_key, heap_key
from sparktune.analysis.relevance import working_share
from sparktune.api.metrics import RunMetrics
from sparktune.api.trial import Trial
from sparktune.safety.memory import MARGIN
from sparktune.search.sampling import Move, Numbers, scaled
from sparktune.spark.catalogue import (
    ADAPTIVE,
    ADVISORY_SIZE,
    BROADCAST_THRESHOLD,
    EXECUTOR_CORES,
    EXECUTORS,
    MEMORY_FRACTION,
    OFF_HEAP,
    PARALLELISM,
    SPLIT_SIZE,
)
from sparktune.spark.edits import with_settings
from sparktune.tuning.study import Study

THROUGHPUT_COLLECTOR = {f"spark.{role}.extraJavaOptions": "-XX:+UseParallelGC" for role in ("driver", "executor")}
KRYO = {"spark.serializer": "org.apache.spark.serializer.KryoSerializer"}

_TASK_MIB = 64
_LONGEST_TASK_SECONDS = 60
_SHORT_STAGE_SECONDS = 3
_SKEWED = 3
_WARM_UP_SECONDS = 5
_BUSY = 0.35


def first_step(study: Study, trial: Trial, metrics: RunMetrics) -> list[Move]:
    """The changes that the metrics leave little doubt of, to be made together. Partitions follow the new size."""
    now = study.plan.space.numbers(trial.spec.settings)
    sizes = list(_Reading(study, trial, metrics, now).sizes())
    resized = now | {key: number for move in sizes for key, number in move.changes.items()}
    fitted = study.plan.space.numbers(
        study.plan.fit(resized, trial.spec.settings, study.evidence) or trial.spec.settings
    )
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
        return heap_key(self.study.plan.baseline)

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
            if self.now.get(EXECUTOR_CORES, math.inf) <= 2 and self._heap_holds_twice_the_cores():
                yield Move("more-cores", scaled(self.now, 2, EXECUTOR_CORES), why)
            else:
                yield Move("more-executors", scaled(self.now, 2, *EXECUTORS), why)
        if self.spills:
            why = f"Tasks spilled {metrics.spill_mib:.0f} MiB to disk."
            yield Move("more-memory", scaled(self.now, 2, execution_memory_key(self.study.plan.baseline)), why)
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
        if metrics.shuffle_joins and self.now.get(BROADCAST_THRESHOLD, math.inf) < _TASK_MIB:
            why = f"Joins shuffled both of their sides, in a run that shuffled {metrics.shuffle_mib:.0f} MiB."
            yield Move("broadcast-joins", {BROADCAST_THRESHOLD: _TASK_MIB}, why)
        if not metrics.sql and (metrics.shuffle_mib or metrics.caches):
            why = f"RDDs shuffled {metrics.shuffle_mib:.0f} MiB, and Kryo serialises them faster than Java does."
            yield Move("kryo", space.given(KRYO), why)
        if self.spills and metrics.gc_share <= MUCH_GC:
            why = f"Tasks spilled {metrics.spill_mib:.0f} MiB while the heap had room."
            yield Move("more-working-memory", space.given({MEMORY_FRACTION: "0.8"}), why)
        if metrics.idle_share > 0.25:
            why = f"{metrics.idle_share:.0%} of the cores had no task while stages ran."
            yield Move("no-locality-wait", space.given({"spark.locality.wait": "0s"}), why)
            if metrics.sql and metrics.scans and metrics.scans.tasks < 3 * self.slots:
                yield Move("smaller-splits", scaled(self.now, 0.25, SPLIT_SIZE), why)

    def _partitions(self) -> Iterator[Move]:
        metrics, slots = self.metrics, self.slots
        key = self.study.plan.baseline.shuffle_partitions_key if metrics.sql else PARALLELISM
        if not (metrics.reduces or metrics.shuffle_mib) or key not in self.now:
            return
        heaviest = metrics.reduces
        by_time = heaviest.tasks * heaviest.task_seconds / _LONGEST_TASK_SECONDS if heaviest else 0
        tasks = max(metrics.largest_shuffle_mib / _TASK_MIB, by_time, 1)
        why = f"The largest shuffle is {math.ceil(metrics.largest_shuffle_mib)} MiB, to be shared among {slots} slots."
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
        need = self.study.evidence.memory
        for key, name, peak in (
            (self.heap_key, "heap", need.heap_mib),
            (OFF_HEAP, "off-heap memory", need.off_heap_mib),
        ):
            # It asks for a quarter, and the safety check raises that to what the runs have shown a need for.
            if peak and not need.ran_out and MARGIN * peak < 0.75 * self.now.get(key, 0):
                why = f"Nothing spilled, and an executor needed at most {peak:.0f} MiB of {name}."
                yield Move("less-off-heap" if key == OFF_HEAP else "less-memory", scaled(self.now, 0.25, key), why)

    def _heap_holds_twice_the_cores(self) -> bool:
        plan = self.study.plan
        doubled = plan.space.settings(self.now | scaled(self.now, 2, EXECUTOR_CORES))
        return all(each.key != self.heap_key for each in safety.check(plan.baseline, doubled, self.study.evidence))
