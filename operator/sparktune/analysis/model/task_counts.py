"""Says how many tasks a stage would have, by the rules with which Spark splits files and shuffles."""

import math
from collections.abc import Callable
from functools import partial

from sparktune.analysis.model.scenario import Conf, Scenario
from sparktune.spark import catalogue as keys
from sparktune.spark.profile import Stage
from sparktune.spark.query import Files
from sparktune.spark.units import MIB

PARALLELISM_FIRST = "spark.sql.adaptive.coalescePartitions.parallelismFirst"
_SHUFFLE_READERS = {"AQEShuffleRead", "CustomShuffleReader"}
_SQL_OPERATORS = {"Exchange", "ShuffledRowRDD", "FileScanRDD", "WholeStageCodegen"}
_SMALLEST_PARTITION_MIB = 1
_MOST_MISFIT = 1.3


def runs_sql(stage: Stage) -> bool:
    """A DataFrame that is turned into an RDD runs outside any query."""
    return stage.query is not None or not _SQL_OPERATORS.isdisjoint(stage.operators)


def reads_sql_shuffle(stage: Stage) -> bool:
    return bool(stage.metrics.shuffle_read_bytes and runs_sql(stage) and "ShuffledRDD" not in stage.operators)


def governing_key(stage: Stage, conf: Conf) -> str | None:
    """Returns the setting that decides the stage's number of tasks. With none, its code or its input does."""
    tasks, query = stage.metrics.tasks, conf.query
    if query and tasks in query.fixed_partitions:
        return None
    if reads_sql_shuffle(stage):
        coalesced = conf.coalesces and not _SHUFFLE_READERS.isdisjoint(stage.operators)
        return conf.partitions_key if coalesced or tasks == conf[conf.partitions_key] else None
    if "FileScanRDD" in stage.operators and stage.metrics.input_bytes and "InMemoryTableScan" not in stage.operators:
        return keys.SPLIT_SIZE
    # While it is unset, it decides only the stages that make their own data.
    applies = keys.PARALLELISM in conf.app.conf or not stage.metrics.read_bytes
    return keys.PARALLELISM if applies and tasks == conf[keys.PARALLELISM] and stage.operators else None


def tasks_in(scenario: Scenario, stage: Stage) -> int:
    (before, after), scale = scenario.confs(stage), scenario.input_scale
    tasks, key = max(1, stage.metrics.tasks), governing_key(stage, before)
    if key == keys.PARALLELISM:
        return int(after[key])
    if key == keys.SPLIT_SIZE:
        files = files_read(stage, before)
        wanted = _rescaled(tasks, partial(_splits, files), before, after, scale)
        return max(1, round(wanted if splittable(stage, before) else min(wanted, max(tasks, files.files) * scale)))
    if key:
        wanted = _rescaled(tasks, partial(_partitions, stage.metrics.shuffle_read_bytes / MIB), before, after, scale)
        return int(min(max(1, round(wanted)), after[after.partitions_key]))
    # Hadoop's formats give a task to each block or file, and an RDD's shuffle has as many partitions as its input.
    fixed = runs_sql(stage) and (stage.metrics.shuffle_read_bytes or "Coalesce" in stage.operators)
    return max(1, round(tasks * scale)) if stage.metrics.read_bytes and tasks > 1 and not fixed else tasks


def _rescaled(
    tasks: int, count: Callable[[Conf, float, float], float], before: Conf, after: Conf, scale: float
) -> float:
    """Spark plans by the cores that it has at that moment. If the run does not fit the job's, they are left out."""
    cores = before[keys.PARALLELISM], after[keys.PARALLELISM]
    if count(before, cores[0], 1) > _MOST_MISFIT * tasks:
        cores = (tasks, tasks)
    return tasks * count(after, cores[1], scale) / count(before, cores[0], 1)


def files_read(stage: Stage, conf: Conf) -> Files:
    scans = [scan for scan in (conf.query.scans if conf.query else ()) if scan.stage == stage.id and scan.files]
    if not scans:
        return Files(max(1, stage.metrics.tasks), stage.metrics.input_bytes, stage.id)
    return Files(sum(scan.files for scan in scans), sum(scan.size for scan in scans), stage.id)


def splittable(stage: Stage, conf: Conf) -> bool:
    """A gzip file, or a Parquet row group, goes to one task whatever the split size."""
    oversized = stage.task_bytes and stage.task_bytes.max > 1.5 * conf[keys.SPLIT_SIZE] * MIB
    return not oversized and not stage.metrics.empty_tasks


def _splits(files: Files, conf: Conf, cores: float, scale: float) -> float:
    count, each, open_cost = max(1, files.files * scale), files.size / files.files / MIB, conf[keys.OPEN_COST]
    split = max(1e-3, min(conf[keys.SPLIT_SIZE], max(open_cost, count * (each + open_cost) / cores)))
    if each > split:
        return count * each / split
    return math.ceil(count / (1 + (split - each) // max(1e-6, each + open_cost)))


def _partitions(mib: float, conf: Conf, cores: float, scale: float) -> float:
    most, mib = max(1, conf[conf.partitions_key]), mib * scale
    if not conf.coalesces:
        return most
    per_slot = mib / cores if conf[PARALLELISM_FIRST] else math.inf
    target = max(_SMALLEST_PARTITION_MIB, min(conf[keys.ADVISORY_SIZE], per_slot))
    return min(most, max(1, math.ceil(mib / target - 1e-9)))
