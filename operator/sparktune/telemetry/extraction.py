"""Does the costly part of reading an event log: it decodes a block of lines into a few small records.

It keeps no state between blocks, so the blocks of one log can be decoded on all cores.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from sparktune.telemetry import environment, operators, plans
from sparktune.telemetry import event_schema as schema
from sparktune.telemetry.memory_samples import ExecutorMetrics
from sparktune.telemetry.profile_limits import PROFILE_LIMITS
from sparktune.telemetry.queries import QueryPlanned
from sparktune.telemetry.stages import Attempt, JobStarted, StageEnded, StageStarted
from sparktune.telemetry.tasks import TaskRows

# This is anchored at the start of a line, where no text from the job can be. Any other line is decoded to name it.
_HEAD = re.compile(rb'\{ ?"Event": ?"([\w.$]{1,200})"(?:, ?"executionId": ?(\d{1,15})\b)?')
_TASK_START, _TASK_END = b'{"Event":"SparkListenerTaskStart"', b'{"Event":"SparkListenerTaskEnd","'
_TASK_HEAD_BYTES = len(_TASK_START)
# No string can contain these, because their quotes would be escaped.
_BEFORE_ACCUMULABLES, _AFTER_ACCUMULABLES = b',"Accumulables":[', b']},"Task Executor Metrics":'
_BOM = b"\xef\xbb\xbf"
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_decode_name = msgspec.json.Decoder(schema.AnyEvent).decode
_decode_task_end = msgspec.json.Decoder(schema.TaskEnd).decode


class Batch(NamedTuple):
    records: list[Any]
    samples: list[tuple[str, int, ExecutorMetrics, bool]]
    """These are the arguments of `MemorySamples.add`, in the order of the log."""
    events: int
    """This many lines were Spark's events, of whatever kind."""
    damaged: int
    """This many lines could not be read."""


def extract(block: bytes) -> Batch:
    """`block` holds whole lines, but its last line may be cut short."""
    return _Extractor().run(block)


class _Extractor:
    def __init__(self) -> None:
        self._records: list[Any] = []
        self._samples: list[tuple[str, int, ExecutorMetrics, bool]] = []
        self._tasks: dict[tuple[int, int], TaskRows] = {}
        self._queries: dict[int, QueryPlanned] = {}
        self._trees: dict[int, msgspec.Raw] = {}
        self._new_plans: dict[int, bytes | memoryview] = {}
        self._events = self._damaged = 0

    def run(self, block: bytes) -> Batch:
        view, start, size = memoryview(block), 0, len(block)
        while start < size:
            if (end := block.find(b"\n", start)) < 0:
                end = size
            # Nearly all lines are about tasks, so those in Spark's own spelling take a shorter way.
            begins = block[start : start + _TASK_HEAD_BYTES]
            if begins == _TASK_START:
                self._events += 1
            elif begins == _TASK_END:
                self._events += 1
                if not self._short_task_end(block, start, end):
                    self._decode(_READERS[b"SparkListenerTaskEnd"], view[start:end], None)
            elif head := _HEAD.match(block, start, end):
                self._event(head[1], view[start:end], head)
            elif line := block[start:end].removeprefix(_BOM).strip():
                self._unusual(line)
            start = end + 1
        # Each plan of a query replaces the one before it, so only the last is decoded.
        while self._new_plans:
            query, update = self._new_plans.popitem()
            self._decode(_READERS[_NEW_PLAN], update, query)
        for query, tree in self._trees.items():
            try:
                self._queries[query].plan = plans.read(tree)
            except _UNREADABLE:
                continue
        return Batch(self._records, self._samples, self._events, self._damaged)

    def _short_task_end(self, block: bytes, start: int, end: int) -> bool:
        """Reads a TaskEnd without its accumulables, which are most of it. Returns False if it must be read whole."""
        if (found := block.find(_BEFORE_ACCUMULABLES, start, end)) < 0:
            return False
        first = found + len(_BEFORE_ACCUMULABLES)
        last = block.find(b"]", first, end)
        # Another list opens in between if the line was cut short, and the next event was written behind it.
        if last < 0 or not block.startswith(_AFTER_ACCUMULABLES, last) or block.find(b"[", first, last) >= 0:
            return False
        try:
            event = _decode_task_end(block[start:first] + block[last:end])
        except _UNREADABLE:
            return False
        if event.task_metrics and event.task_metrics.peak_execution_memory is None:
            return False  # Only the accumulables have it.
        self.task_end(event)
        return True

    def _unusual(self, line: bytes) -> None:
        head = _HEAD.match(line)
        try:
            name = head[1] if head else _decode_name(line).event.encode()
        except _UNREADABLE:
            self._damaged += 1
        else:
            self._event(name, line, head)

    def _event(self, name: bytes, line: bytes | memoryview, head: re.Match[bytes] | None) -> None:
        if not (reader := _READERS.get(name)):
            self._events += b"SparkListener" in name or name.startswith(b"org.apache.spark.")
            return
        self._events += 1
        query = int(head[2]) if head and head[2] else None
        if name == _NEW_PLAN and query is not None:
            self._new_plans[self._query(query).id] = line
        else:
            self._decode(reader, line, query)

    def _decode(self, reader: "_Reader", line: bytes | memoryview, query: int | None) -> None:
        decode, handle = reader
        try:
            try:
                event = decode(line)
            # Old versions of Spark wrote their logs in the platform's encoding.
            except (msgspec.DecodeError, UnicodeDecodeError):
                event = decode(str(line, errors="replace"))
            handle(self, event)
        except _UNREADABLE:
            if handle is _Extractor.plan and query is not None:
                # The query's earlier plan is out of date even so.
                self._trees.pop(self._query(query).id, None)
                self._new_plans.pop(query, None)
            else:
                self._damaged += 1

    def keep(self, event: object) -> None:
        self._records.append(event)

    def task_end(self, event: schema.TaskEnd) -> None:
        if not (tasks := self._tasks.get(key := (event.stage_id, event.stage_attempt_id))):
            tasks = self._tasks[key] = TaskRows(event.stage_id, event.task_type != "ResultTask")
            self.keep(tasks)
        tasks.add(event)
        self._sample(event.task_info.executor_id, event.stage_id, event.task_executor_metrics, of_task=True)

    def stage_executor_metrics(self, event: schema.StageExecutorMetrics) -> None:
        self._sample(event.executor_id, event.stage_id, event.executor_metrics, of_task=False)

    def job_start(self, event: schema.JobStart) -> None:
        properties = event.properties
        streaming = bool(properties and (properties.streaming_query or properties.streaming_batch))
        rdds = {each.stage_id: each.rdd_info[0].rdd_id for each in event.stage_infos if each.rdd_info}
        listed = dict.fromkeys([*event.stage_ids, *(each.stage_id for each in event.stage_infos)])
        self.keep(JobStarted(event.job_id, event.submission_time, _query_of(properties), streaming, listed | rdds))

    def stage_submitted(self, event: schema.StageSubmitted) -> None:
        rdds = event.stage_info.rdd_info
        started = StageStarted(
            attempt=_attempt(event.stage_info),
            query=_query_of(event.properties),
            rdd=rdds[0].rdd_id if rdds else None,
            operators=operators.of_rdds(rdds),
            caches=any(rdd.storage_level.use_memory or rdd.storage_level.use_disk for rdd in rdds),
            barrier=any(rdd.barrier for rdd in rdds),
        )
        self.keep(started)

    def stage_completed(self, event: schema.StageCompleted) -> None:
        info = event.stage_info
        values = {each.id: schema.amount(each.value) for each in info.accumulables if each.name in plans.METRICS}
        wrote = any(each.name == "internal.metrics.output.recordsWritten" for each in info.accumulables)
        self.keep(StageEnded(_attempt(info), info.completion_time, info.failure_reason is not None, values, wrote))

    def plan(self, event: schema.SqlPlan) -> None:
        query, settings = self._query(event.execution_id), (event.modified_configs or {}).items()
        query.start = query.start or event.time
        query.conf = query.conf or environment.bounded(each for each in settings if each[0].startswith("spark.sql."))
        self._trees[query.id] = event.spark_plan_info
        self._new_plans.pop(query.id, None)

    def _sample(self, executor: str, stage: int, sample: ExecutorMetrics, of_task: bool) -> None:
        if sample != schema.NO_SAMPLE and max(msgspec.structs.astuple(sample)) <= schema.MAX_AMOUNT:
            self._samples.append((executor, stage, sample, of_task))

    def _query(self, query_id: int) -> QueryPlanned:
        if query_id not in self._queries:
            self.keep(self._queries.setdefault(query_id, QueryPlanned(query_id)))
        return self._queries[query_id]


def _attempt(info: schema.StageInfo) -> Attempt:
    return Attempt(
        stage=info.stage_id,
        number=info.stage_attempt_id,
        name=info.stage_name[: PROFILE_LIMITS.name_length],
        tasks=info.number_of_tasks,
        parents=info.parent_ids,
        start=info.submission_time,
        resource_profile=info.resource_profile,
    )


def _query_of(properties: schema.Properties | None) -> int | None:
    text = (properties and properties.execution_id) or ""
    return int(text) if text.isdecimal() and len(text) < 16 else None


_Handler = Callable[[_Extractor, Any], None]
_Reader = tuple[Callable[[Any], Any], _Handler]
_SQL = "org.apache.spark.sql.execution.ui."
_NEW_PLAN = f"{_SQL}SparkListenerSQLAdaptiveExecutionUpdate".encode()
_KINDS: dict[str, tuple[type, _Handler]] = {
    "SparkListenerTaskEnd": (schema.TaskEnd, _Extractor.task_end),
    "SparkListenerJobStart": (schema.JobStart, _Extractor.job_start),
    "SparkListenerJobEnd": (schema.JobEnd, _Extractor.keep),
    "SparkListenerStageSubmitted": (schema.StageSubmitted, _Extractor.stage_submitted),
    "SparkListenerStageCompleted": (schema.StageCompleted, _Extractor.stage_completed),
    "SparkListenerStageExecutorMetrics": (schema.StageExecutorMetrics, _Extractor.stage_executor_metrics),
    "SparkListenerExecutorAdded": (schema.ExecutorAdded, _Extractor.keep),
    "SparkListenerExecutorRemoved": (schema.ExecutorRemoved, _Extractor.keep),
    "SparkListenerResourceProfileAdded": (schema.ResourceProfileAdded, _Extractor.keep),
    "SparkListenerEnvironmentUpdate": (schema.EnvironmentUpdate, _Extractor.keep),
    "SparkListenerApplicationStart": (schema.ApplicationStart, _Extractor.keep),
    "SparkListenerApplicationEnd": (schema.ApplicationEnd, _Extractor.keep),
    "SparkListenerLogStart": (schema.LogStart, _Extractor.keep),
    "DBCEventLoggingListenerMetadata": (schema.LogStart, _Extractor.keep),
    _SQL + "SparkListenerSQLExecutionStart": (schema.SqlPlan, _Extractor.plan),
    _NEW_PLAN.decode(): (schema.SqlPlan, _Extractor.plan),
    _SQL + "SparkListenerSQLExecutionEnd": (schema.SqlExecutionEnd, _Extractor.keep),
    _SQL + "SparkListenerDriverAccumUpdates": (schema.DriverAccumUpdates, _Extractor.keep),
    "org.apache.spark.sql.streaming.StreamingQueryListener$QueryStartedEvent": (
        schema.StreamingQueryStarted,
        _Extractor.keep,
    ),
}
_READERS: dict[bytes, _Reader] = {
    name.encode(): (msgspec.json.Decoder(kind).decode, handle) for name, (kind, handle) in _KINDS.items()
}
