"""Says how settings change a stage's work. Each effect is a function, and is registered at the end.

Their sizes are rules of thumb, scaled by what the run measured. A prediction's interval widens with them.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from sparktune.analysis.memory import task_role
from sparktune.analysis.model.scenario import Conf, Scenario
from sparktune.analysis.model.stage_work import StageWork, data_skew, runs_python, shuffle_files_time
from sparktune.analysis.model.task_counts import PARALLELISM_FIRST, governing_key, runs_sql, splittable, tasks_in
from sparktune.spark import catalogue as keys
from sparktune.spark.profile import Stage
from sparktune.spark.query import Join, JoinSide
from sparktune.spark.units import MIB

WORKER_REUSE = "spark.python.worker.reuse"
_WORKER_START_MS = 250
_BYPASS_THRESHOLD, _SHUFFLE_FILE_MS = 200, 0.07
_LEARNING_CURVE, _MOST_COLD = 0.3, 3
_SPILL_MS_A_MIB = 4  # in memory, for writing it and reading it back
_SHUFFLE_MS_A_MIB = 5  # on disk, for writing it with lz4
_BROADCAST_SAVING = 0.6
_SKEW_FACTOR = 5  # Spark splits a partition only if it is this many times the median.
# Each join type can broadcast only the side whose unmatched rows it drops.
_BUILD_SIDES = {"Inner": "left right", "Cross": "left right", "RightOuter": "left", "FullOuter": "", None: ""}


@dataclass(frozen=True)
class Feature:
    """This is a feature that Spark has on, or a batch size that it has large, because that is faster."""

    key: str
    name: str
    operator: str
    slowdown: float
    """Stages with the operator take this many times as long without it."""

    def lacking(self, conf: Conf) -> bool:
        setting = keys.CATALOGUE[self.key]
        return conf[self.key] < setting.read(setting.default) / 30


FEATURES = (
    Feature("spark.sql.codegen.wholeStage", "whole-stage code generation", "", 1.7),
    Feature("spark.sql.parquet.enableVectorizedReader", "the vectorised Parquet reader", "FileScanRDD", 1.6),
    Feature("spark.sql.parquet.columnarReaderBatchSize", "large batches from Parquet", "FileScanRDD", 1.4),
    Feature("spark.sql.inMemoryColumnarStorage.batchSize", "large batches in the cache", "InMemoryTableScan", 1.4),
    Feature("spark.sql.execution.arrow.maxRecordsPerBatch", "large Arrow batches", "ArrowEvalPython", 2),
)


def changed(scenario: Scenario, stage: Stage, work: StageWork) -> StageWork:
    if not scenario.changed_keys and scenario.input_scale == 1:
        return work
    before, after = scenario.confs(stage)
    work = _resplit(scenario, stage, work)
    for effect, settings in _EFFECTS.items():
        if not settings or not settings.isdisjoint(scenario.changed_keys):
            work = effect(stage, before, after, work, scenario.input_scale)
    return work


def _resplit(scenario: Scenario, stage: Stage, work: StageWork) -> StageWork:
    tasks = scenario.task_counts.get(stage.id) or scenario.task_counts.setdefault(stage.id, tasks_in(scenario, stage))
    new = work._replace(
        tasks=tasks, work=work.work * scenario.input_scale, overhead=_overhead(scenario, stage, work, tasks)
    )
    if data_skew(stage) == 1:
        return new._replace(straggle=work.straggle * math.sqrt(new.mean / work.mean))
    conf = scenario.confs(stage)[0]
    if governing_key(stage, conf) == keys.SPLIT_SIZE and splittable(stage, conf):
        return new._replace(straggle=work.straggle * new.mean / work.mean)
    if scenario.confs(stage)[1].coalesces and new.tasks < work.tasks:
        # Adaptive execution merges the small partitions, and leaves the large one alone.
        return new._replace(straggle=max(0, (work.mean + work.straggle) * scenario.input_scale - new.mean))
    # A key's rows stay together in one task, however many partitions there are.
    return new._replace(straggle=work.straggle * scenario.input_scale * (1 - 1 / new.tasks) / (1 - 1 / work.tasks))


def _overhead(scenario: Scenario, stage: Stage, work: StageWork, tasks: int) -> float:
    files = new_files = min(work.overhead, shuffle_files_time(stage))
    if "Exchange" in stage.operators:
        # Up to a threshold, a task writes a file for each partition of its shuffle. Past it, the task sorts into one.
        before, after = (conf[conf.partitions_key] for conf in scenario.confs(stage))
        each = files / before if before == _BYPASS_THRESHOLD else _SHUFFLE_FILE_MS
        new_files = max(
            0, files + each * (after * (after <= _BYPASS_THRESHOLD) - before * (before <= _BYPASS_THRESHOLD))
        )
    # The code that starts a task gets faster as the JVM compiles it. Python's does not.
    practice = 1 if runs_python(stage) else (work.tasks / tasks) ** _LEARNING_CURVE
    return new_files + (work.overhead - files) * min(_MOST_COLD, max(1 / _MOST_COLD, practice))


def _faster(work: StageWork, factor: float) -> StageWork:
    return work if factor == 1 else work._replace(work=work.work * factor, straggle=work.straggle * factor)


def _saving(work: StageWork, milliseconds: float) -> StageWork:
    return _faster(work, max(0.1, 1 - milliseconds / work.work)) if work.work else work


def build_side(join: Join) -> tuple[JoinSide, JoinSide] | None:
    """Returns the side of a shuffle join that could be broadcast, and then the other side."""
    allowed = _BUILD_SIDES.get(join.type, "right")
    pairs = {"left": (join.left, join.right), "right": (join.right, join.left)}
    known = [pair for name, pair in pairs.items() if name in allowed and pair[0].data_bytes]
    return min(known, key=lambda pair: pair[0].data_bytes or 0, default=None) if join.shuffles else None


def planned_mib(side: JoinSide) -> float:
    """Spark compares this size with its threshold."""
    return (side.file_bytes or side.data_bytes or 0) / MIB


def _loses_shuffle_join(stage: Stage, before: Conf, after: Conf, scale: float) -> bool:
    """Tells whether the stage writes or joins the large side of a join that would become a broadcast."""
    old, new = before[keys.BROADCAST_THRESHOLD], after[keys.BROADCAST_THRESHOLD]
    sides = filter(None, map(build_side, before.query.joins if before.query and new > old else ()))
    return any(
        old < planned_mib(small) * scale <= new and large.stage in (stage.id, *(stage.parents or ()))
        for small, large in sides
    )


def _broadcast(stage: Stage, before: Conf, after: Conf, work: StageWork, scale: float) -> StageWork:
    """The large side is then neither written to a shuffle nor sorted."""
    return _faster(work, 1 - _BROADCAST_SAVING) if _loses_shuffle_join(stage, before, after, scale) else work


def skewed_joins(stage: Stage, conf: Conf) -> Iterator[Join]:
    """Yields the stage's joins if adaptive execution could split its largest partition."""
    sizes = stage.task_bytes
    if conf.query and sizes and sizes.max > _SKEW_FACTOR * sizes.median:
        parents = stage.parents or ()
        yield from (j for j in conf.query.joins if j.shuffles and j.type != "FullOuter" and j.left.stage in parents)


def splits_skew(stage: Stage, conf: Conf, scale: float = 1) -> bool:
    largest = stage.task_bytes.max * scale / MIB if stage.task_bytes else 0
    least = max(conf[keys.SKEW_THRESHOLD], 2 * conf[keys.ADVISORY_SIZE])
    return bool(conf[keys.ADAPTIVE] and conf[keys.SKEW_JOIN] and largest > least)


def _skew(stage: Stage, before: Conf, after: Conf, work: StageWork, scale: float) -> StageWork:
    if not any(skewed_joins(stage, before)) or splits_skew(stage, before) or not splits_skew(stage, after, scale):
        return work
    largest = stage.task_bytes.max * scale / MIB if stage.task_bytes else 0
    pieces = math.ceil(largest / after[keys.ADVISORY_SIZE])
    return work._replace(tasks=work.tasks + pieces - 1, straggle=work.straggle / pieces)


def spill_time(stage: Stage) -> float:
    return min(stage.metrics.memory_spill_bytes / MIB * _SPILL_MS_A_MIB, stage.metrics.task_time / 2)


def _spill(stage: Stage, before: Conf, after: Conf, work: StageWork, scale: float) -> StageWork:
    metrics = stage.metrics
    spilled = metrics.memory_spill_bytes / MIB
    # Spark hands out memory in large pages, so a task's peak says little of its need until it has several.
    if not spilled and stage.peak_task_memory / MIB < before.task_memory_mib / 2:
        return work
    if _loses_shuffle_join(stage, before, after, scale):
        return work
    room = before.task_memory_mib
    needed = max(1.2 * room, room / 2 + spilled / metrics.tasks) if spilled else min(room, stage.peak_task_memory / MIB)
    # A hot key's task holds the same rows however many partitions there are.
    skew = data_skew(stage)
    then = needed * scale * (metrics.tasks / work.tasks if skew == 1 else max(1, metrics.tasks / work.tasks / skew))
    if spilled:
        left = max(0, 1 - after.task_memory_mib / then) / (1 - room / needed)
        return _saving(work, spill_time(stage) * scale * (1 - min(2, left)))
    return _saving(work, -min(max(0, then - after.task_memory_mib) * work.tasks * _SPILL_MS_A_MIB, work.work / 2))


def _garbage_collection(stage: Stage, before: Conf, after: Conf, work: StageWork, scale: float) -> StageWork:
    """Collections come as often as the free heap fills, and the throughput collector makes each one cheaper."""
    role = task_role(before.app)
    share = min(0.8, stage.metrics.gc_time / max(1, stage.metrics.task_time))
    parallel = ["UseParallelGC" in conf.text(f"spark.{role}.extraJavaOptions") for conf in (before, after)]
    # The pauses of a roomy heap copy the same live data whatever its size, so they hardly grow as it shrinks.
    ratio = (before.task_heap_mib / after.task_heap_mib) ** (1 if share > 0.1 else 0.3) * 0.6 ** (
        parallel[1] - parallel[0]
    )
    return _faster(work, 1 + share * (ratio - 1))


def compression_cost(conf: Conf) -> float:
    """Returns the time to compress a byte, where lz4's is 1."""
    return 1.8 * 1.3 ** (conf[keys.ZSTD_LEVEL] - 1) if conf.text(keys.CODEC).lower().startswith("zstd") else 1


def compression_time(stage: Stage, conf: Conf) -> float:
    written = (stage.metrics.shuffle_write_bytes + stage.metrics.spill_bytes) / MIB
    return min(written * _SHUFFLE_MS_A_MIB * compression_cost(conf), 0.8 * stage.metrics.task_time)


def _compression(stage: Stage, before: Conf, after: Conf, work: StageWork, scale: float) -> StageWork:
    return _saving(
        work, scale * compression_time(stage, before) * (1 - compression_cost(after) / compression_cost(before))
    )


def serialises_objects(stage: Stage, conf: Conf) -> bool:
    """SQL has its own row format, and Python's records reach the JVM already pickled."""
    shuffles = stage.metrics.shuffle_write_records or stage.metrics.shuffle_read_records
    return bool(shuffles and conf.app.on_jvm and not runs_sql(stage) and not runs_python(stage))


def java_serialisation_time(stage: Stage) -> float:
    """Java's serializer spends about a microsecond more on a record than Kryo does."""
    records = stage.metrics.shuffle_write_records + stage.metrics.shuffle_read_records
    return min(records / 1000, 0.4 * stage.metrics.task_time)


def _serializer(stage: Stage, before: Conf, after: Conf, work: StageWork, scale: float) -> StageWork:
    to_kryo = after[keys.SERIALIZER] - before[keys.SERIALIZER]
    acts = to_kryo and serialises_objects(stage, before)
    return _saving(work, to_kryo * scale * java_serialisation_time(stage)) if acts else work


def features_lacking(stage: Stage, conf: Conf) -> list[Feature]:
    used = (each for each in FEATURES if runs_sql(stage) and (not each.operator or each.operator in stage.operators))
    return [feature for feature in used if feature.lacking(conf)]


def _features(stage: Stage, before: Conf, after: Conf, work: StageWork, scale: float) -> StageWork:
    old, new = (math.prod(each.slowdown for each in features_lacking(stage, conf)) for conf in (before, after))
    if (reused := after[WORKER_REUSE] - before[WORKER_REUSE]) and runs_python(stage):
        saved = min(reused * _WORKER_START_MS, 0.8 * work.mean)
        of_overhead = min(saved, 0.8 * work.overhead)
        work = work._replace(
            overhead=work.overhead - of_overhead, work=max(0, work.work - (saved - of_overhead) * work.tasks)
        )
    return _faster(work, new / old)


_JAVA_OPTIONS = {f"spark.{role}.extraJavaOptions" for role in ("driver", "executor")}
_EFFECTS: dict[Callable[[Stage, Conf, Conf, StageWork, float], StageWork], set[str]] = {
    _broadcast: {keys.BROADCAST_THRESHOLD},
    _skew: {keys.ADAPTIVE, keys.SKEW_JOIN, keys.SKEW_THRESHOLD, keys.ADVISORY_SIZE},
    _spill: set(),
    _garbage_collection: {keys.EXECUTOR_MEMORY, keys.DRIVER_MEMORY, keys.EXECUTOR_CORES, *_JAVA_OPTIONS},
    _compression: {keys.CODEC, keys.ZSTD_LEVEL},
    _serializer: {keys.SERIALIZER},
    _features: {WORKER_REUSE, *(feature.key for feature in FEATURES)},
}
"""An effect applies when one of its settings changes. One that names none always applies."""

MODELLED = frozenset().union(
    *_EFFECTS.values(),
    keys.SIZING,
    keys.PARTITIONS,
    {
        keys.COALESCE,
        PARALLELISM_FIRST,
        keys.SPLIT_SIZE,
        keys.OPEN_COST,
        keys.MEMORY_FRACTION,
        keys.PYSPARK_MEMORY,
        keys.TASK_CPUS,
    },
)
"""The model knows nothing of any other setting."""
