"""Follows a run's stages from their submission to their last task, whichever of their events Spark dropped."""

import math
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from sparktune.spark.profile import Stage
from sparktune.telemetry.builder import ProfileBuilder
from sparktune.telemetry.profile_limits import PROFILE_LIMITS
from sparktune.telemetry.tasks import StageTasks, TaskRows

T = TypeVar("T")


class JobStarted(NamedTuple):
    id: int | None
    time: float
    query: int | None
    streaming: bool
    rdds: dict[int, int | None]
    """It maps each stage that the job lists, whether it runs or is skipped, to the stage's final RDD."""


class Attempt(NamedTuple):
    """Holds what both a stage's submission and its completion say."""

    stage: int
    number: int
    name: str
    tasks: int | None
    parents: list[int]
    start: float
    resource_profile: int


class StageStarted(NamedTuple):
    attempt: Attempt
    query: int | None
    rdd: int | None
    operators: frozenset[str]
    caches: bool
    barrier: bool


class StageEnded(NamedTuple):
    attempt: Attempt
    time: float
    failed: bool
    values: dict[int, float | None]
    """These are the values of SQL metrics, by accumulator."""
    wrote_output: bool


@dataclass(slots=True)
class _Known:
    """Holds the little that is remembered of a stage before it runs and after it is closed."""

    job: int | None = None
    query: int | None = None
    rdd: int | None = None
    ran: bool = False
    missing_tasks: int | None = None
    """It is set when the stage is closed."""


@dataclass(slots=True)
class _OpenStage:
    id: int
    known: _Known
    tasks: StageTasks
    first: Attempt | None = None
    started: StageStarted | None = None
    parents: tuple[int, ...] = ()
    operators: frozenset[str] = frozenset()
    starts: dict[int, float] = field(default_factory=dict)
    ends: dict[int, float] = field(default_factory=dict)
    """Both hold times by the number of the attempt."""
    succeeded: bool = False
    job_end: float = 0
    first_launch: float = math.inf
    last_finish: float = 0

    @property
    def has_all_tasks(self) -> bool:
        return self.tasks.times.count >= (self.tasks.needed or 0)

    def spans(self, now: float) -> list[tuple[float, float]]:
        """Returns when each attempt ran. A start or an end that the log lacks is inferred."""
        done = self.has_all_tasks and (self.tasks.needed is not None or not self.starts)
        end = (done and self.last_finish) or self.job_end or now
        spans = []
        for number in sorted(self.starts.keys() | self.ends.keys() or {0}, reverse=True):
            start = self.starts.get(number) or self.first_launch
            spans.append((start, max(start, self.ends.get(number) or end)))
            end = start
        return [span for span in reversed(spans) if span[0] < math.inf]

    def lacks_events(self, run_ended: bool) -> bool:
        if self.known.missing_tasks is not None:
            return False
        should_have_ended = bool(self.job_end) or (run_ended and self.has_all_tasks)
        lacks_end = should_have_ended and bool(self.starts.keys() - self.ends.keys())
        return not self.started or lacks_end or (self.succeeded and not self.has_all_tasks)


class Stages:
    def __init__(self, builder: ProfileBuilder) -> None:
        self.incomplete = 0
        """The log lacks events of this many stages."""
        self._builder = builder
        self._known: OrderedDict[int, _Known] = OrderedDict()
        self._shuffle_writers: OrderedDict[int, int] = OrderedDict()
        self._running: dict[int, _OpenStage] = {}
        self._ended: dict[int, _OpenStage] = {}

    def job_started(self, job: JobStarted) -> None:
        for stage, rdd in job.rdds.items():
            _remember(self._known, stage, self._known.get(stage) or _Known(job.id, job.query, rdd))

    def job_ended(self, job: int, time: float) -> None:
        for stage in [stage for stage in self._running.values() if stage.known.job == job]:
            stage.job_end = time
            self._retire(stage)

    def started(self, event: StageStarted) -> None:
        stage = self._attempt(event.attempt)
        stage.started, stage.operators, stage.job_end = event, stage.operators | event.operators, 0
        stage.known.rdd = event.rdd
        if event.query is not None:
            stage.known.query = event.query
        self._running[stage.id] = self._ended.pop(stage.id, stage)

    def ended(self, event: StageEnded) -> int | None:
        """Returns the stage's query."""
        stage = self._attempt(event.attempt)
        stage.ends[event.attempt.number], stage.succeeded = event.time, not event.failed
        self._retire(stage)
        return stage.known.query

    def add_tasks(self, tasks: TaskRows) -> None:
        stage = self._open(tasks.stage)
        stage.tasks.add(tasks.rows)
        stage.first_launch = min(stage.first_launch, tasks.first_launch)
        stage.last_finish = max(stage.last_finish, tasks.last_finish)
        if tasks.writes_shuffle and stage.known.rdd is not None:
            _remember(self._shuffle_writers, stage.known.rdd, stage.id)

    def add_operators(self, stage_id: int, operators: set[str]) -> None:
        if stage := self._ended.get(stage_id) or self._running.get(stage_id):
            stage.operators |= operators

    def finish(self, now: float, run_ended: bool) -> None:
        for stage in (*self._ended.values(), *self._running.values()):
            self._close(stage, now, run_ended)

    def _open(self, stage_id: int) -> _OpenStage:
        if stage := self._running.get(stage_id) or self._ended.get(stage_id):
            return stage
        known = _remember(self._known, stage_id, self._known.get(stage_id) or _Known())
        known.ran = True
        stage = self._running[stage_id] = _OpenStage(stage_id, known, StageTasks(known.missing_tasks))
        if len(self._running) > PROFILE_LIMITS.running:
            self._retire(next(iter(self._running.values())))
        return stage

    def _attempt(self, attempt: Attempt) -> _OpenStage:
        stage = self._open(attempt.stage)
        if not stage.first:
            parents = {found for parent in attempt.parents if (found := self._writer_of(parent)) is not None}
            stage.first, stage.parents = attempt, tuple(sorted(parents)[-PROFILE_LIMITS.stage_parents :])
            if stage.tasks.needed is None:
                stage.tasks.needed = attempt.tasks
        # An attempt with no tasks has no start, and takes no time.
        if attempt.start > 0:
            stage.starts[attempt.number] = attempt.start
        return stage

    def _writer_of(self, parent: int) -> int | None:
        """A job that reuses a shuffle lists its stage under a new id, and skips it. The two have the same final RDD."""
        if not (known := self._known.get(parent)):
            return None
        return parent if known.ran else None if known.rdd is None else self._shuffle_writers.get(known.rdd)

    def _retire(self, stage: _OpenStage) -> None:
        stage.tasks.flush()
        self._ended[stage.id] = self._running.pop(stage.id, stage)
        if len(self._ended) > PROFILE_LIMITS.ended_stages:
            oldest = self._ended.pop(next(iter(self._ended)))
            self._close(oldest, oldest.last_finish, run_ended=True)

    def _close(self, stage: _OpenStage, now: float, run_ended: bool) -> None:
        tasks, first, started = stage.tasks, stage.first, stage.started
        tasks.flush()
        self.incomplete += stage.lacks_events(run_ended)
        stage.known.missing_tasks = max(0, (tasks.needed or 0) - tasks.times.count)
        for start, end in (spans := stage.spans(now)):
            self._builder.advance(start, stages=1)
            self._builder.advance(end, stages=-1)
        closed = Stage(
            id=stage.id,
            attempts=max((0, *stage.starts, *stage.ends)) + 1,
            name=first.name if first else "",
            parents=stage.parents,
            job=stage.known.job,
            query=stage.known.query,
            start=spans[0][0] if spans else None,
            end=spans[-1][1] if spans else None,
            metrics=tasks.metrics(),
            task_times=tasks.times.quantiles(),
            task_bytes=tasks.read_bytes.quantiles(),
            first_wave=tasks.first_wave.group(),
            later_waves=tasks.later_waves.group(),
            slowest=tasks.slowest,
            peak_task_memory=tasks.peak_memory,
            operators=stage.operators,
            caches=bool(started and started.caches),
            barrier=bool(started and started.barrier),
            resource_profile=first.resource_profile if first else 0,
        )
        self._builder.add_stage(closed)


def _remember(recent: OrderedDict[int, T], key: int, value: T) -> T:
    recent[key] = value
    recent.move_to_end(key)
    if len(recent) > PROFILE_LIMITS.remembered_stages:
        recent.popitem(last=False)
    return value
