"""These rules read a run's metrics as an expert would, and name what to change and why.

A rule is one function from a `Context` to moves. It is registered in one of the tuples at the end.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from sparktune.analysis.memory import MARGIN, MUCH_GC, execution_memory_key, heap_key
from sparktune.analysis.relevance import working_share
from sparktune.analysis.scaling import seconds_at
from sparktune.api.history import MemoryNeed
from sparktune.api.metrics import RunMetrics
from sparktune.spark import catalogue as keys
from sparktune.spark.application import Application
from sparktune.spark.space import Numbers, Space, scaled
from sparktune.spark.units import MIB, size_text

THROUGHPUT_COLLECTOR = {f"spark.{role}.extraJavaOptions": "-XX:+UseParallelGC" for role in ("driver", "executor")}
KRYO = {"spark.serializer": "org.apache.spark.serializer.KryoSerializer"}


@dataclass(frozen=True)
class Thresholds:
    task_mib: float = 64  # One task should read this much of a shuffle.
    longest_task_seconds: float = 60
    short_stage_seconds: float = 3  # A shorter stage does not repay adaptive planning.
    skew: float = 3  # A stage is skewed if its longest task takes this many times its mean.
    warm_up_seconds: float = 5  # Among very short tasks, the one that warms up the JVM only looks like skew.
    busy_share: float = 0.35  # More slots must be able to shorten this share of the run.
    idle_share: float = 0.25  # This share of the cores may have no task while stages run.
    gc_share: float = 0.01  # of task time, under which no other collector could save anything
    spill_share: float = 0.05  # This share of the shuffled bytes may spill.


THRESHOLDS = Thresholds()


@dataclass(frozen=True)
class Move:
    name: str
    changes: Numbers
    reason: str


@dataclass(frozen=True)
class Context:
    app: Application
    space: Space
    now: Numbers  # These are the values of the searched settings, which `app` has too.
    metrics: RunMetrics
    seconds: float
    saving_within: float | None  # This is the time allowed, if the aim is to cut cost and the run was in time.
    need: MemoryNeed
    heap_holds_more_cores: bool

    @property
    def spills(self) -> bool:
        return self.metrics.spill_mib > THRESHOLDS.spill_share * max(self.metrics.shuffle_mib, 1)

    @property
    def skewed(self) -> bool:
        skew, reduces = self.metrics.skew, self.metrics.reduces
        return bool(skew > THRESHOLDS.skew and reduces and skew * reduces.task_seconds > THRESHOLDS.warm_up_seconds)


Rule = Callable[[Context], Iterator[Move]]


def apply(rules: Iterable[Rule], run: Context) -> list[Move]:
    return [move for rule in rules for move in rule(run)]


def busy_slots(run: Context) -> Iterator[Move]:
    if not run.saving_within and (working := working_share(run.metrics, run.seconds)) > THRESHOLDS.busy_share:
        why = f"Every slot was busy for {working:.0%} of the run."
        if run.now.get(keys.EXECUTOR_CORES, math.inf) <= 2 and run.heap_holds_more_cores:
            yield Move("more-cores", scaled(run.now, 2, keys.EXECUTOR_CORES), why)
        else:
            yield Move("more-executors", scaled(run.now, 2, *keys.EXECUTORS), why)


def memory_pressure(run: Context) -> Iterator[Move]:
    if not run.saving_within and run.spills:
        why = f"Tasks spilled {run.metrics.spill_mib:.0f} MiB to disk."
        yield Move("more-memory", scaled(run.now, 2, execution_memory_key(run.app)), why)
    elif not run.saving_within and run.metrics.gc_share > MUCH_GC:
        why = f"Garbage collection took {run.metrics.gc_share:.0%} of task time."
        yield Move("more-memory", scaled(run.now, 2, heap_key(run.app)), why)


def spare_slots(run: Context) -> Iterator[Move]:
    working, allowed = working_share(run.metrics, run.seconds), 0.95 * (run.saving_within or -1)
    if share := next((s for s in (0.25, 0.5, 0.75) if seconds_at(run.seconds, s, working) <= allowed), None):
        why = f"The slots had work for {working:.0%} of the run."
        if max(run.now.get(key, 0) for key in keys.EXECUTORS) > 1:
            yield Move("fewer-executors", scaled(run.now, share, *keys.EXECUTORS), why)
        else:
            yield Move("fewer-cores", scaled(run.now, share, keys.EXECUTOR_CORES), why)


def spare_memory(run: Context) -> Iterator[Move]:
    for move, key, name, peak in (
        ("less-memory", heap_key(run.app), "heap", run.need.heap_mib),
        ("less-off-heap", keys.OFF_HEAP, "off-heap memory", run.need.off_heap_mib),
    ):
        # It asks for a quarter, and the safety check raises that to what the runs have shown a need for.
        if run.saving_within and peak and not run.need.ran_out and MARGIN * peak < 0.75 * run.now.get(key, 0):
            why = f"Nothing spilled, and an executor needed at most {peak:.0f} MiB of {name}."
            yield Move(move, scaled(run.now, 0.25, key), why)


def partitions(run: Context) -> Iterator[Move]:
    metrics, slots, heaviest = run.metrics, run.app.slots, run.metrics.reduces
    key = run.app.shuffle_partitions_key if metrics.sql else keys.PARALLELISM
    if not (heaviest or metrics.shuffle_mib) or key not in run.now:
        return
    by_time = heaviest.tasks * heaviest.task_seconds / THRESHOLDS.longest_task_seconds if heaviest else 0
    tasks = max(metrics.largest_shuffle_mib / THRESHOLDS.task_mib, by_time, 1)
    why = f"The largest shuffle is {size_text(metrics.largest_shuffle_mib * MIB)}, to be shared among {slots} slots."
    if run.spills and heaviest:
        tasks = max(tasks, 2 * heaviest.tasks)
        why = f"Tasks spilled {metrics.spill_mib:.0f} MiB, with {heaviest.tasks} in the heaviest shuffle stage."
        yield Move("smaller-tasks", scaled(run.now, 0.5, keys.ADVISORY_SIZE), why)
    whole_waves = slots * math.ceil(tasks / slots)
    too_many = run.now[key] >= 2 * whole_waves and not (run.skewed or run.spills)
    if too_many or run.now[key] < whole_waves:
        yield Move("fit-partitions", {key: whole_waves}, why)


def collector(run: Context) -> Iterator[Move]:
    if run.metrics.gc_share >= THRESHOLDS.gc_share:
        why = f"Garbage collection took {run.metrics.gc_share:.0%} of task time, "
        why += "and a batch job has no use for the default collector's short pauses."
        yield Move("throughput-collector", run.space.given(THROUGHPUT_COLLECTOR), why)


def tiny_scan_tasks(run: Context) -> Iterator[Move]:
    if (scans := run.metrics.scans) and run.metrics.sql and scans.tasks > 8 * run.app.slots and scans.task_seconds < 1:
        why = f"The largest scan ran {scans.tasks} tasks of {scans.task_seconds:.1f} s each."
        yield Move("larger-splits", scaled(run.now, 4, keys.SPLIT_SIZE), why)


def skew(run: Context) -> Iterator[Move]:
    if run.metrics.sql and run.skewed:
        why = f"A stage's longest task took {run.metrics.skew:.0f} times its mean, and adaptive execution splits those."
        yield Move("split-skew", run.space.given({keys.ADAPTIVE: "true"}), why)


def short_stages(run: Context) -> Iterator[Move]:
    seconds = run.metrics.active_seconds / run.metrics.stages
    if run.metrics.sql and run.metrics.reduces and seconds < THRESHOLDS.short_stage_seconds and not run.skewed:
        why = f"Stages took {seconds:.1f} s on average: too short to repay planning again after each."
        yield Move("plan-once", run.space.given({keys.ADAPTIVE: "false"}), why)


def shuffled_joins(run: Context) -> Iterator[Move]:
    if run.metrics.shuffle_joins and run.now.get(keys.BROADCAST_THRESHOLD, math.inf) < THRESHOLDS.task_mib:
        why = f"Joins shuffled both of their sides, in a run that shuffled {run.metrics.shuffle_mib:.0f} MiB."
        yield Move("broadcast-joins", {keys.BROADCAST_THRESHOLD: THRESHOLDS.task_mib}, why)


def serialised_rdds(run: Context) -> Iterator[Move]:
    if run.app.on_jvm and not run.metrics.sql and (run.metrics.shuffle_mib or run.metrics.caches):
        why = f"RDDs shuffled {run.metrics.shuffle_mib:.0f} MiB, and Kryo serialises them faster than Java does."
        yield Move("kryo", run.space.given(KRYO), why)


def spill_with_spare_heap(run: Context) -> Iterator[Move]:
    if run.spills and run.metrics.gc_share <= MUCH_GC:
        why = f"Tasks spilled {run.metrics.spill_mib:.0f} MiB while the heap had room."
        yield Move("more-working-memory", run.space.given({keys.MEMORY_FRACTION: "0.8"}), why)


def idle_cores(run: Context) -> Iterator[Move]:
    if run.metrics.idle_share > THRESHOLDS.idle_share:
        why = f"{run.metrics.idle_share:.0%} of the cores had no task while stages ran."
        yield Move("no-locality-wait", run.space.given({"spark.locality.wait": "0s"}), why)
        if run.metrics.sql and run.metrics.scans and run.metrics.scans.tasks < 3 * run.app.slots:
            yield Move("smaller-splits", scaled(run.now, 0.25, keys.SPLIT_SIZE), why)


# The first step makes the moves of the first two groups together. Later steps try any of the moves alone.
SIZING_RULES = (busy_slots, memory_pressure, spare_slots, spare_memory)
CERTAIN_RULES = (partitions, collector, tiny_scan_tasks, skew)
SPECULATIVE_RULES = (short_stages, shuffled_joins, serialised_rdds, spill_with_spare_heap, idle_cores)
ALL_RULES = (*SIZING_RULES, *CERTAIN_RULES, *SPECULATIVE_RULES)
