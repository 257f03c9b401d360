"""Finds time that tasks spend on something other than the job's work."""

import math
from collections.abc import Callable, Iterator

from sparktune.analysis.findings.base import Finding, Job, StageView
from sparktune.analysis.findings.tasks import defaults_for
from sparktune.analysis.memory import execution_memory_key
from sparktune.analysis.model import effects
from sparktune.analysis.model.stage_work import data_skew
from sparktune.analysis.model.task_counts import governing_key
from sparktune.spark import catalogue as keys
from sparktune.spark.catalogue import CATALOGUE, Settings
from sparktune.spark.units import MIB, count_text, milliseconds_text, size_text

_MOST_MEMORY_GROWTH = 2
_CLASS_LOADING_MS, _UNPACKING_MS = 1000, 30  # Any slot, and any task, spends this long on unpacking its code.
_PICKLING_SHARE = 0.5  # of the time that a task waits for its Python worker


def _worst(job: Job, task_time: Callable[[StageView], float]) -> tuple[StageView, float] | None:
    """Returns the stage that loses most, and the seconds of the run that all stages lose."""
    losses = [
        (view.seconds * min(1, task_time(view) / max(1, view.stage.metrics.task_time)), view) for view in job.stages
    ]
    total = sum(seconds for seconds, _ in losses if seconds > 0)
    return (max(losses, key=lambda each: each[0])[1], total) if total else None


def spill(job: Job) -> Iterator[Finding]:
    if not (worst := _worst(job, lambda view: effects.spill_time(view.stage))):
        return
    view, seconds = worst
    stage, conf, room = view.stage, view.conf, view.conf.task_memory_mib
    growth = 1 + stage.metrics.memory_spill_bytes / MIB / stage.metrics.tasks / room
    evidence = (
        f"Stage {stage.id} spilled {size_text(stage.metrics.memory_spill_bytes)} from memory "
        f"({size_text(stage.metrics.spill_bytes)} on disk), since each task had only {size_text(room * MIB)}."
    )
    remedies: list[tuple[str, Settings]] = [
        ("Spark may use very little of the heap.", change) for change in defaults_for(conf, keys.MEMORY_FRACTION)
    ]
    if (key := governing_key(stage, conf)) and data_skew(stage) == 1:
        tasks = math.ceil(2 * growth * stage.metrics.tasks / job.app.slots) * job.app.slots
        size_key = key if key == keys.SPLIT_SIZE else keys.ADVISORY_SIZE
        smaller = {size_key: f"{max(8, int(view.read_bytes / MIB / tasks))}m"}
        more = {key: str(tasks)} if key != keys.SPLIT_SIZE and conf[key] < tasks else {}
        sized = key == keys.SPLIT_SIZE or (key != keys.PARALLELISM and conf.coalesces)
        adaptive = [more | smaller] if sized and CATALOGUE[size_key].read(smaller[size_key]) < conf[size_key] else []
        remedies += [("Smaller tasks would fit.", change) for change in (more, *adaptive) if change]
    memory = execution_memory_key(job.app)
    larger = CATALOGUE[memory].write(conf[memory] * min(_MOST_MEMORY_GROWTH, growth + 0.25) // 64 * 64)
    for remedy, change in [*remedies, ("More memory would hold it.", {memory: larger})]:
        yield Finding("spill", f"{evidence} {remedy}", stage.id, change)
    remedy = "Drop columns before the shuffle, or repartition into more tasks in the code."
    yield Finding("spill", f"{evidence} {remedy}", stage.id, lost_seconds=seconds)


def compression(job: Job) -> Iterator[Finding]:
    worst = _worst(job, lambda view: effects.compression_time(view.stage, view.conf))
    if worst and (level := (view := worst[0]).conf[keys.ZSTD_LEVEL]) > 1 and effects.compression_cost(view.conf) > 1:
        metrics = view.stage.metrics
        message = (
            f"Stage {view.stage.id} took {milliseconds_text(1000 * view.seconds)} to write "
            f"{size_text(metrics.shuffle_write_bytes + metrics.spill_bytes)} with zstd at level {level:.0f}. "
            "High levels take many times as long, for a file that is hardly smaller."
        )
        yield Finding("compression", message, view.stage.id, {keys.ZSTD_LEVEL: "1"})


def serialisation(job: Job) -> Iterator[Finding]:
    def in_java(view: StageView) -> float:
        java = effects.serialises_objects(view.stage, view.conf) and not view.conf[keys.SERIALIZER]
        return effects.java_serialisation_time(view.stage) if java else 0

    if worst := _worst(job, in_java):
        stage = worst[0].stage
        records = count_text(stage.metrics.shuffle_write_records + stage.metrics.shuffle_read_records)
        message = f"Stage {stage.id} shuffled {records} objects with Java's serializer. Kryo is faster."
        yield Finding("serialisation", message, stage.id, {keys.SERIALIZER: CATALOGUE[keys.SERIALIZER].choices[1]})

    def unpacking(view: StageView) -> float:
        metrics, warm_up = view.stage.metrics, view.work.warm_up * min(view.work.tasks, view.slots)
        usual = max(warm_up, _CLASS_LOADING_MS * view.slots) + _UNPACKING_MS * metrics.tasks
        return metrics.deserialize_time + metrics.result_serialization_time - usual

    if worst := _worst(job, unpacking):
        stage = worst[0].stage
        share = (stage.metrics.deserialize_time + stage.metrics.result_serialization_time) / stage.metrics.task_time
        message = (
            f"Stage {stage.id}'s tasks spent {share:.0%} of their time unpacking their code and packing their results. "
            "Broadcast the large objects that its functions capture, and collect less."
        )
        yield Finding("serialisation", message, stage.id, lost_seconds=worst[1])

    def pickling(view: StageView) -> float:
        metrics = view.stage.metrics
        waited = metrics.task_time - metrics.cpu_time - metrics.gc_time - metrics.fetch_wait_time
        return _PICKLING_SHARE * waited * ("BatchEvalPython" in view.stage.operators)

    if worst := _worst(job, pickling):
        view = worst[0]
        message = (
            f"Stage {view.stage.id} took {milliseconds_text(1000 * view.seconds)} to pass "
            f"{count_text(view.stage.metrics.read_records, 'row')} through a Python UDF, pickling each one. "
            "Use Spark's own functions, or a pandas or Arrow UDF."
        )
        yield Finding("serialisation", message, view.stage.id, lost_seconds=worst[1])


def retries(job: Job) -> Iterator[Finding]:
    total, lost = job.profile.total.metrics, job.profile.executor_totals.lost
    if not (worst := _worst(job, lambda view: view.stage.metrics.lost_time)):
        return
    remedy = "Their error is in the Spark UI: mend its cause."
    if lost:
        remedy = f"The run lost {count_text(lost, 'executor')}: find out why from their pods' events."
    elif not total.failures:
        remedy = "None of them failed, so they were speculative copies or were cancelled."
    message = (
        f"{total.lost_time / (total.lost_time + total.slot_time):.0%} of task time went into "
        f"{count_text(total.attempts - total.tasks, 'attempt')} whose work was thrown away, "
        f"most of it in stage {worst[0].stage.id}. {remedy}"
    )
    yield Finding("retries", message, worst[0].stage.id, lost_seconds=worst[1])


RULES = (spill, compression, serialisation, retries)
