"""Reads the profile of a run so far from its driver's REST API and UI. This needs no event-log store."""

import heapq
import re
import ssl
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import TypeVar

import httpx

from sparktune.analysis.memory import MUCH_GC
from sparktune.analysis.metrics import summarise
from sparktune.analysis.stored_profile import stored_metrics
from sparktune.api.metrics import RunMetrics
from sparktune.spark.application import Application
from sparktune.spark.documents import Json, dig
from sparktune.spark.memory_use import StageHeap
from sparktune.spark.profile import RunInfo, RunProfile, Stage
from sparktune.telemetry import environment
from sparktune.telemetry.builder import ProfileBuilder
from sparktune.telemetry.errors import MetricsUnknown, NoTaskYet
from sparktune.telemetry.event_schema import NO_SAMPLE
from sparktune.telemetry.executors import Executor, totals
from sparktune.telemetry.limits import LIMITS
from sparktune.telemetry.profile_limits import PROFILE_LIMITS
from sparktune.telemetry.queries import Queries
from sparktune.telemetry.rest import schema
from sparktune.telemetry.rest.client import Client
from sparktune.telemetry.rest.dags import Dag, dag_of
from sparktune.telemetry.rest.queries import Execution
from sparktune.telemetry.rest.schema import StageData, time_of
from sparktune.telemetry.rest.stages import Measured, from_sums, measure, projected

T = TypeVar("T")

_MOST_UNEXPLAINED = 0.1
"""A profile is not diagnosed if it lacks the details of stages with this share of the time."""
_UNUSED_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
"""Drivers are asked in plain HTTP. Without this, each client would spend 20 ms on loading certificates."""


def address(pod: Json, app: Application) -> str | None:
    """Returns a running driver's UI URL. A pod on the host's network gets none, as another process may own the port."""
    ip, port = dig(pod, "status", "podIP"), app.conf.get("spark.ui.port", "4040").strip()
    if dig(pod, "status", "phase") != "Running" or dig(pod, "spec", "hostNetwork") or not (ip and port.isdecimal()):
        return None
    if app.conf.get("spark.ui.enabled", "").strip().lower() == "false":
        return None
    return f"http://[{ip}]:{port}" if ":" in ip else f"http://{ip}:{port}"


class Driver:
    """Follows one run. It remembers the details of stages and queries that have ended, and asks for each once."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._conf: dict[str, str] | None = None
        self._dags: dict[int, Dag] = {}
        self._measured: dict[tuple[int, int], Measured] = {}
        self._executions: dict[int, Execution] = {}
        self._begun_tasks = 0

    def metrics(self) -> RunMetrics:
        """They have no profile if it has gaps, since a fault could hide in those."""
        profile = self.read()
        metrics = summarise(profile) if profile.notes else stored_metrics(profile)
        # The profile counts the tasks that are planned too, and that count would not show whether the run progresses.
        return metrics.model_copy(update={"tasks": self._begun_tasks})

    def read(self) -> RunProfile:
        timeout = httpx.Timeout(LIMITS.rest_request_seconds, connect=LIMITS.rest_connect_seconds)
        try:
            with httpx.Client(base_url=self._url, timeout=timeout, trust_env=False, verify=_UNUSED_TLS) as http:
                return self._read(Client(http))
        except MetricsUnknown:
            raise
        # The job's own code can write the reply, so reading it can fail in any way.
        except Exception as error:
            raise MetricsUnknown(f"the driver's REST API did not answer ({type(error).__name__})") from None

    def _read(self, client: Client) -> RunProfile:
        if not (applications := client.get("applications", list[schema.ApplicationInfo])):
            raise NoTaskYet("the driver is starting")
        application, attempt, builder = applications[0], applications[0].attempts[0], ProfileBuilder()
        if not re.fullmatch(r"[\w-]+", application.id):
            raise ValueError("not an application's id")
        client.root += f"/applications/{application.id}"
        listed = client.all("stages", list[StageData])
        begun = sorted((data for data in listed if data.submission_time), key=_key)
        # A stage's times include its running tasks, so only the count shows whether one has finished.
        if not any(data.num_complete_tasks for data in begun):
            raise NoTaskYet("no task has finished")
        self._begun_tasks = sum(data.num_complete_tasks + data.num_active_tasks for data in begun)
        times = (time_of(data.completion_time or data.submission_time) for data in begun)
        now = max(attempt.start_time_epoch + attempt.duration, *times)
        replies = client.all("allexecutors", list[schema.ExecutorSummary])
        executors, slots = _add_executors(builder, replies), sum(e.max_tasks for e in replies if not e.remove_time)
        stages, heap_errors = self._stages(client, builder, begun, now, slots)
        for stage in stages:
            builder.add_stage(stage)
            builder.advance(stage.start or now, stages=1)
            builder.advance(stage.end or now, stages=-1)
        if len({data.stage_id for data in listed}) < (1 - _MOST_UNEXPLAINED) * (begun[-1].stage_id + 1):
            builder.notes.append("The driver has forgotten its earliest stages: raise spark.ui.retainedStages.")
        end = max(now, *(stage.end or 0 for stage in stages))
        builder.executor_totals = totals(executors, end, heap_errors)
        builder.run = RunInfo(
            id=application.id,
            name=application.name[: PROFILE_LIMITS.name_length],
            spark_version=attempt.app_spark_version[: PROFILE_LIMITS.name_length],
            conf=self._conf or {},
            start=attempt.start_time_epoch,
            end=end,
        )
        return _with_troughs(builder.build("Rest"))

    def _stages(
        self, client: Client, builder: ProfileBuilder, begun: list[StageData], now: float, slots: int
    ) -> tuple[list[Stage], int]:
        """Adds the queries to `builder`, and returns the stages and how many of their tasks ran out of heap."""
        stages = {_key(data): from_sums(data, now) for data in begun}
        longest = heapq.nlargest(LIMITS.rest_stages, begun, key=lambda data: _span(stages[_key(data)]))
        places = self._places(client, builder)
        queries = {places.get(data.stage_id, (None, None))[1] for data in longest}
        self._forget(but=longest, queries=queries)
        # A shuffle is known by the last RDD of the stage that wrote it.
        writers = {max(data.rdd_ids): data for data in begun if data.rdd_ids and data.shuffle_write_bytes}
        job_page, unasked, explained, heap_errors = cache(partial(client.page, "/jobs/job/")), set(queries), set(), 0
        for data in longest:
            key, (job, query) = _key(data), places.get(data.stage_id, (None, None))
            dag = self._dags.get(data.stage_id)
            if not dag and job is not None and (page := _detail(client, job_page, job)):
                dag = dag_of(page, data.stage_id)
            parents = [writers[rdd] for rdd in (dag.shuffled_rdds if dag else ()) if rdd in writers]
            if measured := self._measured.get(key) or _detail(client, measure, client, data, parents, now):
                stages[key], heap_errors = measured.stage, heap_errors + measured.heap_errors
                if data.completion_time and not data.num_active_tasks:
                    self._measured[key] = measured
            if query is not None and query in unasked:
                unasked.remove(query)
                self._update_execution(client, query)
            if dag:
                self._dags[data.stage_id] = dag
                ids = tuple(sorted({parent.stage_id for parent in parents}))
                stages[key] = replace(
                    stages[key], parents=ids, operators=dag.operators, caches=dag.caches, barrier=dag.barrier
                )
            if dag and measured and (query is None or query in self._executions):
                explained.add(key)
        spans = {_key(data): _span(stages[_key(data)]) for data in longest}
        if sum(spans[key] for key in spans.keys() - explained) > _MOST_UNEXPLAINED * sum(spans.values()):
            builder.notes.append("The driver has not given the tasks and plans of its longest stages.")
        placed = []
        for data in begun:
            job, query = places.get(data.stage_id, (None, None))
            placed.append(replace(projected(stages[_key(data)], data, slots), job=job, query=query))
        return self._with_queries(builder, placed), heap_errors

    def _places(self, client: Client, builder: ProfileBuilder) -> dict[int, tuple[int | None, int | None]]:
        """Returns each stage's job and query."""
        if self._conf is None and (found := _detail(client, client.get, "environment", schema.Environment)):
            self._conf = environment.bounded(found.spark_properties)
        jobs = client.all("jobs", list[schema.JobData])
        brief = {"details": "false", "planDescription": "false", "length": str(PROFILE_LIMITS.queries)}
        queries = {
            job: query.id
            for query in client.all("sql", list[schema.ExecutionData], **brief)
            for job in (*query.running_job_ids, *query.success_job_ids, *query.failed_job_ids)
        }
        builder.uses_sql = bool(queries)
        # A stage that several jobs list was submitted by the first.
        jobs.sort(key=lambda job: -job.job_id)
        return {stage: (job.job_id, queries.get(job.job_id)) for job in jobs for stage in job.stage_ids}

    def _update_execution(self, client: Client, query: int) -> None:
        known = self._executions.get(query)
        if (not known or known.running) and (execution := _detail(client, Execution, client, query)):
            self._executions[query] = execution

    def _forget(self, but: list[StageData], queries: set[int | None]) -> None:
        keys, ids = set(map(_key, but)), {data.stage_id for data in but}
        self._measured = {key: each for key, each in self._measured.items() if key in keys}
        self._dags = {key: each for key, each in self._dags.items() if key in ids}
        self._executions = {key: each for key, each in self._executions.items() if key in queries}

    def _with_queries(self, builder: ProfileBuilder, stages: list[Stage]) -> list[Stage]:
        fused: dict[int, set[str]] = defaultdict(set)
        queries = Queries(builder, lambda stage, operators: fused[stage].update(operators))
        for execution in self._executions.values():
            own = [stage for stage in stages if stage.query == execution.id]
            execution.report(queries, own, {each.id: self._dags.get(each.id, Dag()).scopes for each in own})
        return [replace(stage, operators=stage.operators | fused[stage.id]) for stage in stages]


def _detail(client: Client, ask: Callable[..., T], *arguments: object) -> T | None:
    """A detail that fails, or that there is no time for, is asked for again at the next poll."""
    with suppress(httpx.HTTPError, MetricsUnknown, ValueError, TypeError, LookupError, RecursionError):
        return ask(*arguments) if client.may_ask_for_details else None
    return None


def _key(data: StageData) -> tuple[int, int]:
    return data.stage_id, data.attempt_id


def _span(stage: Stage) -> float:
    return (stage.end or 0) - (stage.start or 0)


def _add_executors(builder: ProfileBuilder, replies: list[schema.ExecutorSummary]) -> list[Executor]:
    found = []
    for number, reply in enumerate(replies):
        builder.uses_cache |= reply.rdd_blocks > 0
        # The driver is listed too. It has cores only in local mode, where it is also the one executor.
        name = f"executor {number}" if reply.total_cores else "driver"
        builder.memory.add(name, None, reply.peak_memory_metrics or NO_SAMPLE, of_task=False)
        if reply.total_cores:
            executor = Executor(time_of(reply.add_time), reply.total_cores, removed=time_of(reply.remove_time) or None)
            executor.explain(reply.remove_reason or "")
            # `maxTasks` allows for spark.task.cpus and the resource profile.
            builder.add_executor(executor, reply.max_tasks)
            found.append(executor)
    return found


def _with_troughs(profile: RunProfile) -> RunProfile:
    """The API has only peaks. If full collections come with much lost time, the peak is taken to be live data."""
    memory, stage, tasks = profile.memory, profile.total.top_stage, profile.total.metrics
    if not (stage and memory.full_collections and tasks.gc_time > MUCH_GC * tasks.task_time):
        return profile
    heap = StageHeap(stage.id, memory.peak_heap, trough=memory.peak_heap, rise=0, growth=0)
    return replace(profile, memory=replace(memory, stages=(heap,)))
