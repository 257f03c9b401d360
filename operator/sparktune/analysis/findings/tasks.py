"""Finds stages whose work is cut into too many tasks, too few, or very unequal ones."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator

from sparktune.analysis.findings.base import Finding, Job, StageView
from sparktune.analysis.model import effects
from sparktune.analysis.model.scenario import Conf
from sparktune.analysis.model.stage_work import data_skew
from sparktune.analysis.model.task_counts import PARALLELISM_FIRST, governing_key, splittable
from sparktune.spark import catalogue as keys
from sparktune.spark.catalogue import CATALOGUE, Settings, release
from sparktune.spark.units import MIB, count_text, milliseconds_text, size_text

_TASKS_A_SLOT = 2
_TASK_MIB, _TASK_MS = 32, 30_000  # These leave room for the input to grow fourfold.
_TINY_TASK_SHARE = 0.25  # A task is too small if its overhead is this share of its time.
_STRAGGLER = 3  # times the median task


def defaults_for(conf: Conf, *candidates: str, raising: bool = True) -> Iterator[Settings]:
    """Yields Spark's default for each setting that the job has under it, or else over it."""
    for key in candidates:
        setting = CATALOGUE[key]
        default = setting.read(setting.default)
        if conf[key] < default if raising else conf[key] > default:
            yield {key: setting.write(default)}


def can_adapt(job: Job) -> bool:
    return release(job.app.spark_version or "4") >= [3]


def _worst_by_key(job: Job, lost: Callable[[StageView], float]) -> Iterator[tuple[str | None, StageView, float]]:
    """Yields each setting with the stage that loses most by it, and the seconds that all its stages lose."""
    groups = defaultdict(list)
    for view in job.stages:
        if (seconds := lost(view)) > 0:
            groups[governing_key(view.stage, view.conf)].append((seconds, view))
    for key, losses in groups.items():
        yield key, max(losses, key=lambda each: each[0])[1], sum(seconds for seconds, _ in losses)


def _fitted(job: Job, key: str) -> int:
    """Returns whole waves of tasks, enough for the largest stage that the setting governs."""
    governed = [view for view in job.stages if governing_key(view.stage, view.conf) == key]
    tasks = max(max(view.read_bytes / MIB / _TASK_MIB, view.work.work / _TASK_MS) for view in governed)
    return job.app.slots * max(_TASKS_A_SLOT, math.ceil(tasks / job.app.slots))


def _in_code(view: StageView, key: str | None, remedy: str) -> str:
    if key and view.conf.is_set_in_code(key):
        return f"The job's code sets {key}, so change it there."
    return remedy


def too_many_tasks(job: Job) -> Iterator[Finding]:
    def lost(view: StageView) -> float:
        work, enough = view.work, math.ceil(_TASKS_A_SLOT * view.slots)
        tiny = work.tasks > 2 * enough and work.overhead > _TINY_TASK_SHARE * work.mean
        return view.seconds_saved(work._replace(tasks=enough)) if tiny else 0

    for key, view, seconds in _worst_by_key(job, lost):
        metrics, conf = view.stage.metrics, view.conf
        empty = f", and {count_text(metrics.empty_tasks)} of them had no data" if metrics.empty_tasks else ""
        evidence = (
            f"Stage {view.stage.id} ran {count_text(metrics.tasks)} tasks of {milliseconds_text(view.work.mean)} each "
            f"on {view.slots:.0f} slots, for {size_text(view.read_bytes)} in all{empty}."
        )
        changes: list[Settings] = []
        if key == keys.SPLIT_SIZE:
            changes += [*defaults_for(conf, key), *defaults_for(conf, keys.OPEN_COST, raising=False)]
            changes.append({key: CATALOGUE[key].write(4 * conf[key])})
        elif key and key != keys.PARALLELISM and can_adapt(job):
            changes += defaults_for(conf, keys.ADAPTIVE, keys.COALESCE, keys.ADVISORY_SIZE)
        if key and key != keys.SPLIT_SIZE:
            changes.append({key: str(_fitted(job, key))})
        # Spark SQL cuts a scan or a shuffle into at least this many tasks.
        if key and key != keys.PARALLELISM and conf[keys.PARALLELISM] > _TASKS_A_SLOT * job.app.slots:
            changes.append({keys.PARALLELISM: str(_TASKS_A_SLOT * job.app.slots)})
        for change in changes:
            yield Finding("too-many-tasks", f"{evidence} Fewer would spend less on starting.", view.stage.id, change)
        # A scan's tasks follow its files, which is another finding.
        if not metrics.input_bytes:
            remedy = _in_code(view, key, "Ask for fewer partitions where the code names their number.")
            yield Finding("too-many-tasks", f"{evidence} {remedy}", view.stage.id, lost_seconds=seconds)


def too_few_tasks(job: Job) -> Iterator[Finding]:
    def lost(view: StageView) -> float:
        work, slots = view.work, max(view.slots, job.app.slots)
        if work.tasks > 0.6 * slots or view.stage.barrier or not view.stage.metrics.read_bytes:
            return 0
        spread = work._replace(tasks=math.ceil(slots), straggle=work.straggle * work.tasks / slots)
        return view.seconds * (1 - spread.duration(slots) / work.duration(slots))

    for key, view, seconds in _worst_by_key(job, lost):
        stage, conf = view.stage, view.conf
        evidence = (
            f"Stage {stage.id} read {size_text(view.read_bytes)} in {count_text(stage.metrics.tasks, 'task')} "
            f"and took {milliseconds_text(1000 * view.seconds)}, while the job had {job.app.slots} slots."
        )
        changes: list[Settings] = []
        remedy = "Its code gathers the data into few partitions, as coalesce, or a window with no partitionBy, does."
        if stage.metrics.input_bytes:
            remedy = "Split its input into more files, in a format that can be split, or repartition it after reading."
            if key == keys.SPLIT_SIZE and splittable(stage, conf):
                changes += defaults_for(conf, key, keys.OPEN_COST, raising=False)
        elif key and key != keys.PARALLELISM and conf.coalesces:
            remedy = "It has too little data for Spark to spread, so call repartition before the costly step."
            changes += defaults_for(conf, key, PARALLELISM_FIRST)
        if key and key != keys.SPLIT_SIZE and conf[key] < job.app.slots:
            changes.append({key: str(_fitted(job, key))})
        for change in changes:
            yield Finding("too-few-tasks", f"{evidence} More tasks would use them all.", stage.id, change)
        yield Finding("too-few-tasks", f"{evidence} {_in_code(view, key, remedy)}", stage.id, lost_seconds=seconds)


def skew(job: Job) -> Iterator[Finding]:
    for kind, skewed in (("skew", True), ("slow-task", False)):
        losses = [
            (view.seconds_saved(view.work._replace(straggle=0)), view)
            for view in job.stages
            if (data_skew(view.stage) > 1) == skewed and _straggles(view)
        ]
        if losses:
            yield from _stragglers(job, kind, max(losses, key=lambda each: each[0])[1], sum(s for s, _ in losses))


def _straggles(view: StageView) -> bool:
    times = view.stage.task_times
    return bool(times and view.work.mean + view.work.straggle > _STRAGGLER * min(times.median, view.work.mean))


def _stragglers(job: Job, kind: str, view: StageView, seconds: float) -> Iterator[Finding]:
    stage, conf = view.stage, view.conf
    if not (stage.slowest and stage.task_times):
        return
    times = f"took {milliseconds_text(stage.slowest.slot_time)}, against a median of "
    times += milliseconds_text(stage.task_times.median)
    if kind == "slow-task":
        remedy = "Look for a slow node or a costly record. If tasks are safe to repeat, spark.speculation can help."
        message = f"One task of stage {stage.id} {times}, with no more data than the others. {remedy}"
        yield Finding(kind, message, stage.id, lost_seconds=seconds)
        return
    share = data_skew(stage) / stage.metrics.tasks
    evidence = (
        f"One of stage {stage.id}'s {count_text(stage.metrics.tasks)} tasks had {share:.0%} of its data and {times}."
    )
    if any(effects.skewed_joins(stage, conf)) and can_adapt(job) and stage.task_bytes:
        switches = {key: "true" for key in (keys.ADAPTIVE, keys.SKEW_JOIN) if not conf[key]}
        size = stage.task_bytes.max / MIB
        smaller = {keys.SKEW_THRESHOLD: size / 2, keys.ADVISORY_SIZE: size / min(8, max(4, view.slots))}
        lowered = {key: CATALOGUE[key].write(mib) for key, mib in smaller.items() if 4 <= mib < conf[key]}
        for change in filter(None, (switches, switches | lowered)):
            yield Finding(kind, f"{evidence} Adaptive execution can split that partition.", stage.id, change)
    remedy = "A few keys have most of the rows: filter out null or default keys, or salt the key."
    if not stage.metrics.shuffle_read_bytes:
        remedy = "One input file is far larger than the rest and cannot be split: rewrite it as several."
    yield Finding(kind, f"{evidence} {remedy}", stage.id, lost_seconds=seconds)


RULES = (too_many_tasks, too_few_tasks, skew)
