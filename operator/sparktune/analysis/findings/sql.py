"""Finds queries that Spark was kept from running in its best way."""

import math
from collections.abc import Iterator

from sparktune.analysis.findings.base import Finding, Job, StageView
from sparktune.analysis.findings.tasks import can_adapt, defaults_for
from sparktune.analysis.model import effects
from sparktune.analysis.model.stage_work import runs_python
from sparktune.analysis.model.task_counts import reads_sql_shuffle
from sparktune.spark import catalogue as keys
from sparktune.spark.units import MIB, count_text, milliseconds_text, size_text

_LARGEST_BROADCAST_MIB = 256  # in memory
_LOPSIDED = 5
_ROOM_TO_GROW = 4


def missed_broadcast(job: Job) -> Iterator[Finding]:
    views: dict[int | None, StageView] = {view.stage.id: view for view in job.stages}
    for join in (join for query in job.profile.queries for join in query.joins):
        if not (sides := effects.build_side(join)) or not (view := views.get(sides[1].stage)):
            continue
        small, large = (side.data_bytes or 0 for side in sides)
        if small > _LARGEST_BROADCAST_MIB * MIB or large < _LOPSIDED * small:
            continue
        evidence = f"Stage {view.stage.id} shuffled {size_text(large)} of rows to join a table of {size_text(small)}."
        key, planned = keys.BROADCAST_THRESHOLD, effects.planned_mib(sides[0])
        sizes = (max(10, 2 ** math.ceil(math.log2(room * planned))) for room in (_ROOM_TO_GROW, 1.25))
        for size in (size for size in sizes if view.conf[key] < planned):
            message = f"{evidence} Broadcasting that table avoids the shuffle."
            yield Finding("missed-broadcast", message, view.stage.id, {key: f"{size}m"})
        message = f"{evidence} Mark that table with broadcast() in the code, if it will stay small."
        yield Finding("missed-broadcast", message, view.stage.id, lost_seconds=view.seconds)


def adaptive_execution_off(job: Job) -> Iterator[Finding]:
    reduces = [view for view in job.stages if reads_sql_shuffle(view.stage)]
    if can_adapt(job) and (view := next((view for view in reduces if not view.conf[keys.ADAPTIVE]), None)):
        metrics = view.stage.metrics
        message = (
            f"Adaptive execution is off, so stage {view.stage.id} ran {count_text(metrics.tasks, 'task')} for "
            f"{size_text(metrics.shuffle_read_bytes)}. With it on, Spark fits the tasks to the data in each run."
        )
        yield Finding("adaptive-execution-off", message, view.stage.id, {keys.ADAPTIVE: "true"})


def features_off(job: Job) -> Iterator[Finding]:
    for feature in effects.FEATURES:
        if view := next((v for v in job.stages if feature in effects.features_lacking(v.stage, v.conf)), None):
            message = (
                f"Stage {view.stage.id} took {milliseconds_text(1000 * view.seconds)} for "
                f"{count_text(view.stage.metrics.read_records, 'row')} without {feature.name}, which Spark has by "
                "default. If that was set to avoid an error, check that the error is gone."
            )
            for change in defaults_for(view.conf, feature.key):
                yield Finding("optimisation-off", message, view.stage.id, change)
    if view := next((view for view in job.stages if runs_python(view.stage)), None):
        message = f"Each of stage {view.stage.id}'s {count_text(view.work.tasks)} tasks started a new Python worker."
        for change in defaults_for(view.conf, effects.WORKER_REUSE):
            yield Finding("optimisation-off", message, view.stage.id, change)


RULES = (missed_broadcast, adaptive_execution_off, features_off)
