"""Finds time in which executors are paid for and have no task."""

import bisect
from collections.abc import Iterator
from typing import NamedTuple

from sparktune.analysis.findings.base import Finding, Job
from sparktune.analysis.model.stage_model import StageModel
from sparktune.analysis.model.stage_work import runs_python
from sparktune.analysis.model.task_counts import runs_sql
from sparktune.spark import catalogue as keys
from sparktune.spark.catalogue import Settings
from sparktune.spark.edits import with_settings
from sparktune.spark.profile import RunProfile, Stage
from sparktune.spark.units import count_text, milliseconds_text, size_text

_BUSY_SHARE = 0.7
_LEAST_CUT = 0.8
_MOST_SLOWDOWN = 1.05
_MOST_SLOWDOWN_AT_WORST = 1.1
_START_UP_MS, _PLANNING_MS = 15_000, 1000  # Every driver takes up to this long before its first stage, and a later one.
_LARGE_RESULT_BYTES = 2**27


def idle_executors(job: Job, planned: Settings) -> Iterator[Finding]:
    """It sizes the job for its heaviest run with the `planned` changes made, since those may give the slots work."""
    profile = max(job.profiles, key=lambda each: each.total.metrics.task_time)
    app, totals, metrics = with_settings(job.app, planned), profile.executor_totals, profile.total.metrics
    had = min(app.executors, totals.most)
    offered = totals.time * job.app.slots / max(1, job.app.executors)
    if had < 2 or (busy := (metrics.slot_time + metrics.lost_time) / max(1, offered)) > _BUSY_SHARE:
        return
    model, key = StageModel([(profile, job.app)], job.cluster), app.executors_key
    now = model.predict(app)

    def keeps_time(count: int) -> bool:
        then = model.predict(with_settings(app, {key: str(count)}))
        return then.seconds <= _MOST_SLOWDOWN * now.seconds and then.high <= _MOST_SLOWDOWN_AT_WORST * now.high

    at_once = max((stage.metrics.tasks for stage in profile.stages if stage.barrier), default=1)
    fewest = -(-at_once * app.executors // app.slots)
    if (count := bisect.bisect(range(had), False, lo=min(fewest, had), key=keeps_time)) <= _LEAST_CUT * had:
        run = "run" if profile is job.profile else "heaviest run"
        message = (
            f"The {had} executors' slots had a task for {busy:.0%} of the {run}. "
            f"{count_text(count, 'executor')} would take about as long."
        )
        yield Finding("idle-executors", message, change={key: str(count)})


def idle_cores(job: Job) -> Iterator[Finding]:
    """Spark's own operators use one thread. Other code may have threads that no log shows, so it is left alone."""
    view = job.stages[0]
    if (cpus := view.conf[keys.TASK_CPUS]) > 1 and all(map(_is_one_thread, job.profile.stages)):
        message = (
            f"Stage {view.stage.id} took {milliseconds_text(1000 * view.seconds)}, and each of its "
            f"{count_text(view.work.tasks, 'task')} held {cpus:.0f} cores for work that uses one."
        )
        yield Finding("idle-cores", message, view.stage.id, {keys.TASK_CPUS: "1"})


def _is_one_thread(stage: Stage) -> bool:
    own_code = runs_python(stage) or "DeserializeToObject" in stage.operators
    return not own_code and (runs_sql(stage) or not stage.metrics.read_records)


class _Pause(NamedTuple):
    milliseconds: float
    before: Stage | None
    after: Stage | None

    @property
    def excess(self) -> float:
        return max(0, self.milliseconds - (_PLANNING_MS if self.before else _START_UP_MS))


def _pauses(profile: RunProfile) -> Iterator[_Pause]:
    busy_until, last = max(profile.run.start, profile.executors[0].time if profile.executors else 0), None
    for start, _, stage in sorted((stage.start, stage.id, stage) for stage in profile.stages if stage.start):
        yield _Pause(start - (busy_until or start), last, stage)
        busy_until, last = max(busy_until, stage.end or start), stage
    end = profile.run.seen_until or profile.run.end
    yield _Pause(end - (busy_until or end), last, None)


def driver_time(job: Job) -> Iterator[Finding]:
    pauses = list(_pauses(job.profile))
    # The stages that a very long run does not list would look like pauses.
    if not (lost := sum(pause.excess for pause in pauses)) or len(job.profile.stages) < job.profile.total.stages:
        return
    longest, before, after = max(pauses, key=lambda pause: pause.excess)
    place = f"before stage {after.id}" if after else "after the last stage"
    remedy = "Look for a loop, a wait or a long file listing in the driver's code."
    if before and before.metrics.result_bytes > _LARGE_RESULT_BYTES:
        remedy = f"It had just collected {size_text(before.metrics.result_bytes)}: leave that work to the executors."
    elif before and before.metrics.output_bytes:
        remedy = "It had just written output: on an object store, use a committer that does not rename files."
    if job.app.executors > 1 and not job.app.dynamic:
        remedy += " Dynamic allocation would give the executors back in that time."
    message = (
        f"No stage ran for {job.replay.driver_seconds / job.replay.seconds:.0%} of the run. "
        f"The longest pause was {milliseconds_text(longest)}, {place}. {remedy}"
    )
    yield Finding("driver-time", message, before.id if before else None, lost_seconds=lost / 1000)


RULES = (idle_cores, driver_time)
