"""Reads the profile of a run so far from its driver's REST API. This needs no event-log store."""

import json
import operator
import re
import time
from datetime import datetime
from typing import Any

import httpx
import msgspec

from sparktune.spark.application import Application
from sparktune.spark.documents import Json, dig
from sparktune.spark.profile import QUANTILE_LEVELS, Quantiles, RunInfo, RunProfile, Stage, TaskMetrics
from sparktune.spark.query import Query
from sparktune.telemetry.builder import ProfileBuilder
from sparktune.telemetry.errors import MetricsUnknown, NoTaskYet
from sparktune.telemetry.executors import Executor, totals
from sparktune.telemetry.limits import LIMITS
from sparktune.telemetry.memory_samples import ExecutorMetrics
from sparktune.telemetry.plans import join_of
from sparktune.telemetry.profile_limits import PROFILE_LIMITS


def address(pod: Json, app: Application) -> str | None:
    """Returns a running driver's UI URL. A pod on the host's network gets none, as another process may own the port."""
    ip, port = dig(pod, "status", "podIP"), app.conf.get("spark.ui.port", "4040").strip()
    if dig(pod, "status", "phase") != "Running" or dig(pod, "spec", "hostNetwork") or not (ip and port.isdecimal()):
        return None
    if app.conf.get("spark.ui.enabled", "").strip().lower() == "false":
        return None
    return f"http://[{ip}]:{port}" if ":" in ip else f"http://{ip}:{port}"


def read(url: str) -> RunProfile:
    timeout = httpx.Timeout(LIMITS.rest_request_seconds, connect=LIMITS.rest_connect_seconds)
    try:
        with httpx.Client(base_url=f"{url}/api/v1", timeout=timeout, trust_env=False) as client:
            return _read(_Driver(client))
    except MetricsUnknown:
        raise
    # The job's own code can write the reply, so reading it can fail in any way.
    except Exception as error:
        raise MetricsUnknown(f"the driver's REST API did not answer ({type(error).__name__})") from None


class _Driver:
    def __init__(self, client: httpx.Client) -> None:
        self._client, self._deadline = client, time.monotonic() + LIMITS.rest_total_seconds

    def get(self, path: str, **query: str | int) -> Any:
        """Returns None for a path that does not exist, such as `sql` before the first session starts."""
        body = bytearray()
        with self._client.stream("GET", path, params=query, headers={"Accept-Encoding": "identity"}) as reply:
            if reply.status_code == httpx.codes.NOT_FOUND:
                return None
            for chunk in reply.raise_for_status().iter_raw():
                body += chunk
                if len(body) > LIMITS.rest_reply_bytes or time.monotonic() > self._deadline:
                    raise MetricsUnknown("the driver's reply is too large or too slow")
        if body.startswith(b"Spark is starting up"):
            raise NoTaskYet("the driver is starting")
        return json.loads(body)


def _read(driver: _Driver) -> RunProfile:
    if (applications := driver.get("applications")) == []:
        raise NoTaskYet("the driver is starting")
    application = applications[0]
    if not re.fullmatch(r"[\w-]+", application["id"]):
        raise ValueError("not an application's id")
    root = f"applications/{application['id']}"
    stages = [stage for stage in driver.get(f"{root}/stages") if stage.get("submissionTime")]
    if not stages:
        raise NoTaskYet("no stage has begun")
    # A stage's times include its running tasks, so only the count shows whether one has finished.
    if not any(stage["numCompleteTasks"] for stage in stages):
        raise NoTaskYet("no task has finished")
    builder, attempt = ProfileBuilder(), application["attempts"][0]
    now = max(attempt["startTimeEpoch"] + attempt["duration"], *(_time(stage["submissionTime"]) for stage in stages))
    builder.run = RunInfo(
        id=application["id"],
        name=application.get("name", "")[: PROFILE_LIMITS.name_length],
        spark_version=attempt.get("appSparkVersion", "")[: PROFILE_LIMITS.name_length],
        start=attempt["startTimeEpoch"],
        end=now,
    )
    _add_executors(builder, driver.get(f"{root}/allexecutors"), now)
    stages.sort(key=lambda stage: -stage["executorRunTime"])
    levels, attempts = ",".join(map(str, QUANTILE_LEVELS)), []
    for rank, reply in enumerate(stages):
        path = f"{root}/stages/{reply['stageId']:d}/{reply['attemptId']:d}/taskSummary"
        attempts.append(
            _stage(reply, driver.get(path, quantiles=levels) if rank < LIMITS.rest_task_summaries else None)
        )
    for stage in sorted(attempts, key=lambda stage: (stage.id, stage.attempts)):
        builder.add_stage(stage)
        builder.advance(stage.start or now, stages=1)
        builder.advance(stage.end or now, stages=-1)
    queries = driver.get(f"{root}/sql", details="true", planDescription="false", length=LIMITS.rest_queries) or []
    for query in queries:
        builder.add_query(_query(query))
    if len(queries) >= LIMITS.rest_queries:
        builder.notes.append(f"Only the first {LIMITS.rest_queries} queries were read from the driver.")
    return builder.build("Rest")


def _add_executors(builder: ProfileBuilder, replies: list[Json], now: float) -> None:
    found = []
    for number, reply in enumerate(replies):
        builder.uses_cache |= reply["rddBlocks"] > 0
        peaks = msgspec.convert(reply.get("peakMemoryMetrics") or {}, ExecutorMetrics)
        # The driver is listed too. It has cores only in local mode, where it is also the one executor.
        builder.memory.add(f"executor {number}" if reply["totalCores"] else "driver", None, peaks, of_task=False)
        if not reply["totalCores"]:
            continue
        executor = Executor(
            _time(reply["addTime"]), reply["totalCores"], removed=_time(reply.get("removeTime")) or None
        )
        executor.explain(reply.get("removeReason") or "")
        # `maxTasks` allows for spark.task.cpus and the resource profile.
        builder.add_executor(executor, reply["maxTasks"])
        found.append(executor)
    builder.executor_totals = totals(found, now)


def _query(query: Json) -> Query:
    """The nodes are those of the latest plan. Their metrics are rounded text, so a join's sides are left unknown."""
    joins = [join for node in query.get("nodes", []) if (join := join_of(node["nodeName"]))]
    start = _time(query.get("submissionTime")) or None
    return Query(
        id=query["id"],
        start=start,
        end=start + query["duration"] if start and query.get("status") != "RUNNING" else None,
        joins=tuple(joins[: PROFILE_LIMITS.query_items]),
    )


def _stage(stage: Json, summary: Json | None) -> Stage:
    """Spark's sums cover failed attempts too, and it has no sum of the times from launch to finish."""
    tasks, time = (
        stage["numCompleteTasks"] + stage["numActiveTasks"],
        stage["executorRunTime"] + stage["executorDeserializeTime"],
    )
    metrics = TaskMetrics(
        tasks=tasks,
        task_time=time,
        gc_time=stage["jvmGcTime"],
        input_bytes=stage["inputBytes"],
        input_records=stage.get("inputRecords", 0),
        output_bytes=stage.get("outputBytes", 0),
        output_records=stage.get("outputRecords", 0),
        shuffle_read_bytes=stage["shuffleReadBytes"],
        shuffle_write_bytes=stage["shuffleWriteBytes"],
        shuffle_write_records=stage.get("shuffleWriteRecords", 0),
        spill_bytes=stage["diskBytesSpilled"],
        memory_spill_bytes=stage.get("memoryBytesSpilled", 0),
        shuffle_read_records=stage.get("shuffleReadRecords", 0),
        result_bytes=stage.get("resultSize", 0),
        attempts=stage["numCompleteTasks"] + stage.get("numFailedTasks", 0) + stage.get("numKilledTasks", 0),
        failures=stage.get("numFailedTasks", 0),
        slot_time=time + stage.get("resultSerializationTime", 0),
        cpu_time=(stage.get("executorCpuTime", 0) + stage.get("executorDeserializeCpuTime", 0)) / 1e6,
        deserialize_time=stage["executorDeserializeTime"],
        result_serialization_time=stage.get("resultSerializationTime", 0),
        shuffle_write_time=stage.get("shuffleWriteTime", 0) / 1e6,
        fetch_wait_time=stage.get("shuffleFetchWaitTime", 0),
    )
    if summary:
        # Spark ranks the two times separately, so their sums only approximate the quantiles of the whole.
        times = Quantiles._make(map(operator.add, summary["executorRunTime"], summary["executorDeserializeTime"]))
        peak = summary["peakExecutionMemory"][-1]
    else:
        # The stage's own figure is the sum over its tasks, so their mean has to stand in for the peak.
        times, peak = None, stage["peakExecutionMemory"] / max(1, metrics.tasks)
    return Stage(
        id=stage["stageId"],
        attempts=stage["attemptId"] + 1,
        name=stage.get("name", "")[: PROFILE_LIMITS.name_length],
        start=_time(stage["submissionTime"]),
        end=_time(stage.get("completionTime")) or None,
        metrics=metrics,
        task_times=times,
        peak_task_memory=peak,
        resource_profile=stage.get("resourceProfileId", 0),
    )


def _time(stamp: str | None) -> float:
    return datetime.fromisoformat(stamp.replace("GMT", "Z")).timestamp() * 1000 if stamp else 0
