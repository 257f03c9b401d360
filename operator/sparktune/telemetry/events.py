"""Turns an event log into a RunProfile: `extract` decodes its blocks, and an EventParser applies them in order."""

import math
import re
from collections.abc import Callable
from typing import Any

from sparktune.spark.documents import Json
from sparktune.spark.profile import Ending, RunInfo, RunProfile
from sparktune.spark.units import count_text
from sparktune.telemetry import environment, executors
from sparktune.telemetry import event_schema as schema
from sparktune.telemetry.builder import ProfileBuilder
from sparktune.telemetry.errors import MetricsUnknown
from sparktune.telemetry.extraction import Batch, extract
from sparktune.telemetry.operators import PYTHON_OPERATORS
from sparktune.telemetry.profile_limits import PROFILE_LIMITS
from sparktune.telemetry.queries import Queries, QueryPlanned
from sparktune.telemetry.stages import JobStarted, StageEnded, Stages, StageStarted
from sparktune.telemetry.tasks import TaskRows

__all__ = ["Batch", "EventParser", "extract"]

# Adaptive execution and users cancel jobs that they no longer need. That is no failure, unless Spark was stopped.
_CANCELLED = re.compile(r"(\[SPARK_JOB_CANCELLED\] )?Job \d+ cancelled(?! because SparkContext)")
_DATABRICKS_VERSION = "spark.databricks.clusterUsageTags.sparkVersion"


class EventParser:
    def __init__(self, check_environment: Callable[[Json], None] | None = None) -> None:
        """`check_environment` sees each EnvironmentUpdate's `Spark Properties`, and may raise an error to stop."""
        self.events = 0
        self._check_environment = check_environment
        self._builder = ProfileBuilder()
        self._stages = Stages(self._builder)
        self._queries = Queries(self._builder, self._stages.add_operators)
        self._executors: dict[str, executors.Executor] = {}
        self._loss_reasons: dict[str, str] = {}
        self._resource_profiles: dict[int, schema.ResourceProfileAdded] = {}
        self._start, self._environment = schema.ApplicationStart(), schema.EnvironmentUpdate()
        self._end: schema.ApplicationEnd | None = None
        self._version = ""
        self._first_time, self._last_time = math.inf, 0.0
        self._damaged = self._heap_errors = self._running_jobs = 0
        self._last_job_failed = self._ran_python = False

    @property
    def application_ended(self) -> bool:
        return self._end is not None

    def apply(self, batch: Batch) -> None:
        self.events += batch.events
        self._damaged += batch.damaged
        for record in batch.records:
            _HANDLERS[type(record)](self, record)
        for sample in batch.samples:
            self._builder.memory.add(*sample)

    def finish(self) -> RunProfile:
        builder, run = self._builder, self._run()
        self._queries.finish()
        self._stages.finish(run.end, self.application_ended)
        for name, executor in self._executors.items():
            executor.explain(self._loss_reasons.get(name, ""))
            builder.add_executor(executor, executor.slots(run.conf, self._resource_profiles))
        builder.executor_totals = executors.totals(list(self._executors.values()), run.end, self._heap_errors)
        builder.run, builder.notes = run, self._notes()
        try:
            return builder.build("EventLog")
        except MetricsUnknown as unknown:
            if not self._damaged:
                raise
            raise MetricsUnknown(
                f"{unknown}, and {count_text(self._damaged, 'line')} of the log cannot be read"
            ) from None

    def _run(self) -> RunInfo:
        conf, start = environment.bounded(self._environment.spark_properties.items()), self._start
        length, began = PROFILE_LIMITS.name_length, start.timestamp or min(self._first_time, self._last_time)
        ending: Ending = "Unfinished"
        # Databricks ends a cluster without stopping Spark, so its logs end when no job is running.
        if _DATABRICKS_VERSION in conf and not self._running_jobs:
            self._end = self._end or schema.ApplicationEnd()
        if self._end:
            # Spark logs the exit code 0 even when an exception ends the driver, so the last job counts too.
            ending = "Failed" if self._end.exit_code or self._last_job_failed else "Succeeded"
        return RunInfo(
            id=(start.app_id or conf.get("spark.app.id", ""))[:length],
            attempt=start.app_attempt_id and start.app_attempt_id[:length],
            name=(start.app_name or conf.get("spark.app.name", ""))[:length],
            spark_version=self._version[:length],
            conf=conf,
            main_file=environment.main_file(self._environment.system_properties.command, conf, self._ran_python),
            start=began,
            end=max(began, (self._end and self._end.timestamp) or self._last_time),
            ending=ending,
        )

    def _notes(self) -> list[str]:
        notes = []
        if self._damaged:
            notes.append(f"The reader skipped {count_text(self._damaged, 'damaged or cut line')} of the log.")
        if stages := self._stages.incomplete:
            notes.append(
                f"Events of {count_text(stages, 'stage')} are missing, so the figures may be too low. Spark drops "
                "events when its queue is full: raise spark.scheduler.listenerbus.eventqueue.capacity."
            )
        if plans := self._queries.unreadable_plans:
            notes.append(f"The reader skipped {count_text(plans, 'query plan')} as too deep, too long or damaged.")
        if not self._executors:
            notes.append("The log names no executor, so the run's cost and idle time are not known.")
        return notes

    def _saw(self, *times: float) -> None:
        for time in times:
            if 0 < time < math.inf:
                self._first_time, self._last_time = min(self._first_time, time), max(self._last_time, time)

    def _log_start(self, event: schema.LogStart) -> None:
        self._version = event.spark_version or self._version

    def _application_start(self, event: schema.ApplicationStart) -> None:
        self._start = event

    def _application_end(self, event: schema.ApplicationEnd) -> None:
        self._end = event

    def _environment_update(self, event: schema.EnvironmentUpdate) -> None:
        if self._check_environment:
            self._check_environment({"Spark Properties": event.spark_properties})
        self._environment = event

    def _resource_profile_added(self, event: schema.ResourceProfileAdded) -> None:
        self._resource_profiles[event.id] = event

    def _executor_added(self, event: schema.ExecutorAdded) -> None:
        self._saw(event.timestamp)
        added = executors.Executor(
            event.timestamp, event.executor_info.total_cores, event.executor_info.resource_profile
        )
        self._executors.setdefault(event.executor_id, added)

    def _executor_removed(self, event: schema.ExecutorRemoved) -> None:
        self._saw(event.timestamp)
        if executor := self._executors.get(event.executor_id):
            executor.removed = executor.removed or event.timestamp
            executor.explain(event.removed_reason or "")

    def _job_started(self, event: JobStarted) -> None:
        self._saw(event.time)
        self._running_jobs += 1
        self._builder.streaming |= event.streaming
        self._stages.job_started(event)

    def _job_end(self, event: schema.JobEnd) -> None:
        self._saw(event.completion_time)
        self._running_jobs = max(0, self._running_jobs - 1)
        if not _CANCELLED.match(event.job_result.exception.message or ""):
            self._last_job_failed = event.job_result.result != "JobSucceeded"
        self._stages.job_ended(event.job_id, event.completion_time)

    def _stage_started(self, event: StageStarted) -> None:
        self._saw(event.attempt.start)
        self._ran_python |= not PYTHON_OPERATORS.isdisjoint(event.operators)
        self._stages.started(event)

    def _stage_ended(self, event: StageEnded) -> None:
        self._saw(event.time)
        self._queries.stage_reported(self._stages.ended(event), event.attempt.stage, event.values, event.wrote_output)

    def _tasks(self, tasks: TaskRows) -> None:
        self._saw(tasks.first_launch, tasks.last_finish)
        self._stages.add_tasks(tasks)
        self._heap_errors += tasks.heap_errors
        self._loss_reasons |= tasks.loss_reasons

    def _query_planned(self, event: QueryPlanned) -> None:
        self._saw(event.start)
        self._queries.planned(event)

    def _driver_accum_updates(self, event: schema.DriverAccumUpdates) -> None:
        self._queries.driver_reported(event)

    def _execution_end(self, event: schema.SqlExecutionEnd) -> None:
        self._saw(event.time)
        self._queries.ended(event)

    def _streaming_query_started(self, _event: schema.StreamingQueryStarted) -> None:
        self._builder.streaming = True


_HANDLERS: dict[type, Callable[[EventParser, Any], None]] = {
    schema.LogStart: EventParser._log_start,
    schema.ApplicationStart: EventParser._application_start,
    schema.ApplicationEnd: EventParser._application_end,
    schema.EnvironmentUpdate: EventParser._environment_update,
    schema.ResourceProfileAdded: EventParser._resource_profile_added,
    schema.ExecutorAdded: EventParser._executor_added,
    schema.ExecutorRemoved: EventParser._executor_removed,
    JobStarted: EventParser._job_started,
    schema.JobEnd: EventParser._job_end,
    StageStarted: EventParser._stage_started,
    StageEnded: EventParser._stage_ended,
    TaskRows: EventParser._tasks,
    QueryPlanned: EventParser._query_planned,
    schema.DriverAccumUpdates: EventParser._driver_accum_updates,
    schema.SqlExecutionEnd: EventParser._execution_end,
    schema.StreamingQueryStarted: EventParser._streaming_query_started,
}
