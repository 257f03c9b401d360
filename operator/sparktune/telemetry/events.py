"""Turns the lines of an event log into a RunProfile."""

import itertools
import json
import re
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from cachetools import LRUCache

from sparktune.spark.documents import Json, dig
from sparktune.spark.profile import RunProfile, Stage, TaskMetrics
from sparktune.spark.query import Join
from sparktune.telemetry.builder import ProfileBuilder
from sparktune.telemetry.histogram import Histogram
from sparktune.telemetry.limits import LIMITS

_EVENT = re.compile(rb'\{"Event":"(?:[\w.]+\.)?SparkListener(\w+)"')
_EXECUTION_ID = re.compile(rb'"executionId":(\d{1,18})')
# A plan's text also quotes the initial plan. Quotes inside that text are escaped, so this matches only the tree.
_JOIN_NODE = re.compile(rb'"nodeName":"(\w{0,50}Join|\w{0,50}CartesianProduct)[^"]*"(?:,"simpleString":"([^"]*))?')
_JOIN_TYPE = re.compile(rb" (Inner|Cross|FullOuter|RightOuter|Left(?:Outer|Semi|Anti|Single)|ExistenceJoin)(?![\w#])")


def event_type(line: bytes) -> bytes:
    """Returns the event's name without its package and without `SparkListener`."""
    return match[1] if (match := _EVENT.match(line)) else b""


@dataclass
class _OpenStage:
    """Collects the figures of a stage that may still get tasks."""

    stage: Stage
    metrics: TaskMetrics = field(default_factory=TaskMetrics)
    task_times: Histogram = field(default_factory=Histogram)
    peak_task_memory: float = 0

    def close(self) -> Stage:
        times = self.task_times.quantiles()
        return replace(self.stage, metrics=self.metrics, task_times=times, peak_task_memory=self.peak_task_memory)


class _Lineage:
    """Finds the stages that really wrote a stage's input.

    A job that reuses a shuffle lists the stage that wrote it under a new id, and skips it. Adaptive execution does
    this for every shuffle. The skipped stage and the one that ran have the same first RDD.
    """

    def __init__(self) -> None:
        self._rdd_of_stage: LRUCache[int, int] = LRUCache(LIMITS.log_recent_stages)
        self._stage_that_ran: LRUCache[int, int] = LRUCache(LIMITS.log_recent_stages)
        self._submitted: LRUCache[int, bool] = LRUCache(LIMITS.log_recent_stages)

    def listed(self, info: Json) -> None:
        if (rdd := _first_rdd(info)) is not None:
            self._rdd_of_stage[info["Stage ID"]] = rdd

    def submitted(self, info: Json) -> None:
        self._submitted[info["Stage ID"]] = True
        if (rdd := _first_rdd(info)) is not None:
            self._stage_that_ran[rdd] = info["Stage ID"]

    def parents(self, info: Json) -> tuple[int, ...]:
        found = {self._resolve(parent) for parent in info.get("Parent IDs", [])}
        return tuple(sorted(parent for parent in found if parent is not None)[-LIMITS.stage_parents :])

    def _resolve(self, stage: int) -> int | None:
        return stage if self._submitted.get(stage) else self._stage_that_ran.get(self._rdd_of_stage.get(stage, -1))


Batch = list[bytes]


def extract(block: bytes) -> Batch:
    """`block` holds whole lines, but its last line may be cut short."""
    return block.splitlines(keepends=True)


class EventParser:
    def __init__(self, check_environment: Callable[[Json], None] | None = None) -> None:
        """`check_environment` sees each EnvironmentUpdate, and may raise an error to stop the reading."""
        self.application_ended, self.events = False, 0
        self._check_environment = check_environment
        self._builder, self._lineage = ProfileBuilder(), _Lineage()
        # The stage that has gone longest without a task comes first.
        self._stages: OrderedDict[tuple[int, int], _OpenStage] = OrderedDict()
        self._executors: dict[str, Json] = {}
        self._resource_profiles: dict[int, Json] = {}
        self._task_cpus = 1.0
        self._handlers: dict[bytes, Callable[[Json], None]] = {
            b"TaskEnd": self._task_end,
            b"JobStart": self._job_start,
            b"StageSubmitted": self._stage_submitted,
            b"StageCompleted": self._stage_completed,
            b"ExecutorAdded": self._executor_added,
            b"ExecutorRemoved": self._executor_removed,
            b"EnvironmentUpdate": self._environment_update,
            b"ResourceProfileAdded": self._resource_profile_added,
        }

    def apply(self, batch: Batch) -> None:
        for line in batch:
            self.feed(line)

    def feed(self, line: bytes) -> None:
        """A line without a newline is incomplete: it was too long, or the driver was killed while writing it."""
        kind = event_type(line)
        self.events += bool(kind)
        self.application_ended |= kind == b"ApplicationEnd"
        if kind == b"SQLExecutionStart":
            self._builder.uses_sql = True
        if kind in (b"SQLExecutionStart", b"SQLAdaptiveExecutionUpdate"):
            self._plan(line)
        elif kind in self._handlers and line.endswith(b"\n"):
            self._handlers[kind](json.loads(line))

    def finish(self) -> RunProfile:
        for stage in self._stages.values():
            self._builder.add_stage(stage.close())
        return self._builder.build("EventLog")

    def _plan(self, line: bytes) -> None:
        """Each plan replaces the query's earlier one. Plans can be huge and deep, so they are searched, not parsed."""
        if not (query := _EXECUTION_ID.search(line)):
            return
        if line.endswith(b"\n"):
            nodes = itertools.islice(_JOIN_NODE.finditer(line), LIMITS.query_joins)
            self._builder.joins[int(query[1])] = tuple(map(_join, nodes))
        else:
            self._builder.joins.pop(int(query[1]), None)

    def _job_start(self, event: Json) -> None:
        for info in event.get("Stage Infos", []):
            self._lineage.listed(info)

    def _stage_submitted(self, event: Json) -> None:
        info, query = event["Stage Info"], str(dig(event, "Properties", "spark.sql.execution.id"))
        self._builder.advance(info.get("Submission Time", 0), stages=1)
        levels = [rdd["Storage Level"] for rdd in info["RDD Info"]]
        self._builder.uses_cache |= any(level["Use Memory"] or level["Use Disk"] for level in levels)
        opened = self._open_stage(info)
        opened.stage = replace(
            opened.stage,
            name=info.get("Stage Name", "")[: LIMITS.stage_name_length],
            parents=self._lineage.parents(info),
            query=int(query) if query.isdecimal() else None,
            start=info.get("Submission Time"),
        )
        self._lineage.submitted(info)

    def _stage_completed(self, event: Json) -> None:
        info = event["Stage Info"]
        self._builder.advance(info.get("Completion Time", 0), stages=-1)
        if opened := self._stages.get(_stage_key(info)):
            opened.stage = replace(opened.stage, end=info.get("Completion Time"))

    def _task_end(self, event: Json) -> None:
        if not event.get("Task Metrics"):
            return
        opened, task = self._open_stage(event), _task_metrics(event["Task Metrics"])
        opened.metrics = opened.metrics.plus(task)
        opened.task_times.add(task.task_time)
        opened.peak_task_memory = max(opened.peak_task_memory, _peak_execution_memory(event))
        self._builder.advance(event["Task Info"]["Finish Time"])
        self._builder.add_memory_sample(event.get("Task Executor Metrics"))

    def _open_stage(self, fields: Json) -> _OpenStage:
        key = _stage_key(fields)
        opened = self._stages[key] = self._stages.pop(key) if key in self._stages else _OpenStage(Stage(key[0]))
        if len(self._stages) > LIMITS.log_recent_stages:
            self._builder.add_stage(self._stages.popitem(last=False)[1].close())
        return opened

    def _executor_added(self, event: Json) -> None:
        info = self._executors[event["Executor ID"]] = event["Executor Info"]
        self._builder.advance(event["Timestamp"], executors=1, slots=self._slots(info))

    def _executor_removed(self, event: Json) -> None:
        info = self._executors.pop(event["Executor ID"], None)
        self._builder.advance(event["Timestamp"], executors=-1 if info else 0, slots=-self._slots(info) if info else 0)

    def _environment_update(self, event: Json) -> None:
        if self._check_environment:
            self._check_environment(event)
        # An executor can be logged before the settings that decide its slots, so they are counted again.
        before = self._all_slots()
        self._task_cpus = float(dig(event, "Spark Properties", "spark.task.cpus") or 1)
        self._builder.advance(0, slots=self._all_slots() - before)

    def _resource_profile_added(self, event: Json) -> None:
        before = self._all_slots()
        self._resource_profiles[event["Resource Profile Id"]] = event
        self._builder.advance(0, slots=self._all_slots() - before)

    def _all_slots(self) -> int:
        return sum(map(self._slots, self._executors.values()))

    def _slots(self, executor: Json) -> int:
        """Returns how many tasks the executor can run at once. Its scarcest resource decides."""
        profile = self._resource_profiles.get(executor.get("Resource Profile Id", 0), {})
        needs, has = (
            {name: request["Amount"] for name, request in profile.get(f"{side} Resource Requests", {}).items()}
            for side in ("Task", "Executor")
        )
        needs, has = {"cpus": self._task_cpus} | needs, has | {"cpus": executor["Total Cores"]}
        return min(int(has[name] / amount + 1e-9) for name, amount in needs.items() if amount and name in has)


def _stage_key(fields: Json) -> tuple[int, int]:
    return fields["Stage ID"], fields["Stage Attempt ID"]


def _first_rdd(info: Json) -> int | None:
    return rdds[0].get("RDD ID") if (rdds := info.get("RDD Info")) else None


def _join(node: re.Match[bytes]) -> Join:
    join_type = _JOIN_TYPE.search(node[2] or b"")
    return Join(node[1].decode(), join_type[1].decode() if join_type else None)


def _task_metrics(metrics: Json) -> TaskMetrics:
    read, written = metrics["Input Metrics"], metrics.get("Output Metrics", {})
    shuffle_read, shuffle_write = metrics["Shuffle Read Metrics"], metrics["Shuffle Write Metrics"]
    return TaskMetrics(
        tasks=1,
        task_time=metrics["Executor Run Time"] + metrics["Executor Deserialize Time"],
        gc_time=metrics["JVM GC Time"],
        input_bytes=read["Bytes Read"],
        input_records=read.get("Records Read", 0),
        output_bytes=written.get("Bytes Written", 0),
        output_records=written.get("Records Written", 0),
        shuffle_read_bytes=shuffle_read["Local Bytes Read"] + shuffle_read["Remote Bytes Read"],
        shuffle_write_bytes=shuffle_write["Shuffle Bytes Written"],
        shuffle_write_records=shuffle_write.get("Shuffle Records Written", 0),
        spill_bytes=metrics["Disk Bytes Spilled"],
    )


def _peak_execution_memory(task_end: Json) -> float:
    """Spark 2 reports it only among the task's accumulables."""
    if (peak := task_end["Task Metrics"].get("Peak Execution Memory")) is not None:
        return float(peak)
    updates = {each.get("Name"): each.get("Update", 0) for each in task_end["Task Info"].get("Accumulables", [])}
    return float(updates.get("internal.metrics.peakExecutionMemory", 0))
