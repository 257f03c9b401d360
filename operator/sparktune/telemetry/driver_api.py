"""Reads the profile of a run so far from its driver's REST API. This needs no event-log store."""

import json
import operator
import re
import time
from datetime import datetime
from typing import Any

import httpx

from sparktune.spark.application import Application
from sparktune.spark.documents import Json, dig
from sparktune.spark.profile import QUANTILE_LEVELS, Quantiles, RunProfile, Stage, TaskMetrics
from sparktune.spark.query import Join
from sparktune.telemetry.builder import SHUFFLE_JOIN, ProfileBuilder
from sparktune.telemetry.errors import MetricsUnknown, NoTaskYet
from sparktune.telemetry.limits import LIMITS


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
    executors, attempt = driver.get(f"{root}/allexecutors"), application["attempts"][0]
    now = max(attempt["startTimeEpoch"] + attempt["duration"], *(_time(stage["submissionTime"]) for stage in stages))
    # Each change is a time, and what it adds to the running stages, the executors and the task slots.
    builder, changes = ProfileBuilder(), []
    for executor in executors:
        # `maxTasks` allows for spark.task.cpus and the resource profile. The driver is listed too, with no cores.
        if slots := executor["maxTasks"] if executor["totalCores"] else 0:
            added, removed = _time(executor["addTime"]), _time(executor.get("removeTime"))
            changes += [(added, 0, 1, slots)] + ([(removed, 0, -1, -slots)] if removed else [])
            builder.add_memory_sample(executor.get("peakMemoryMetrics"))
        builder.uses_cache |= executor["rddBlocks"] > 0
    stages.sort(key=lambda stage: -stage["executorRunTime"])
    levels = ",".join(map(str, QUANTILE_LEVELS))
    for rank, reply in enumerate(stages):
        path = f"{root}/stages/{reply['stageId']:d}/{reply['attemptId']:d}/taskSummary"
        stage = _stage(reply, driver.get(path, quantiles=levels) if rank < LIMITS.rest_task_summaries else None)
        builder.add_stage(stage)
        changes += [(stage.start or 0, 1, 0, 0), (stage.end or now, -1, 0, 0)]
    for change in sorted(changes, key=lambda change: change[0]):
        builder.advance(*change)
    queries = driver.get(f"{root}/sql", details="false", planDescription="true", length=LIMITS.rest_queries) or []
    builder.uses_sql = bool(queries)
    builder.joins[0] = tuple(map(Join, SHUFFLE_JOIN.findall(str(queries))))
    return builder.build("Rest")


def _stage(stage: Json, summary: Json | None) -> Stage:
    metrics = TaskMetrics(
        tasks=stage["numCompleteTasks"] + stage["numActiveTasks"],
        task_time=stage["executorRunTime"] + stage["executorDeserializeTime"],
        gc_time=stage["jvmGcTime"],
        input_bytes=stage["inputBytes"],
        input_records=stage.get("inputRecords", 0),
        output_bytes=stage.get("outputBytes", 0),
        output_records=stage.get("outputRecords", 0),
        shuffle_read_bytes=stage["shuffleReadBytes"],
        shuffle_write_bytes=stage["shuffleWriteBytes"],
        shuffle_write_records=stage.get("shuffleWriteRecords", 0),
        spill_bytes=stage["diskBytesSpilled"],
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
        name=stage.get("name", "")[: LIMITS.stage_name_length],
        start=_time(stage["submissionTime"]),
        end=_time(stage.get("completionTime")) or None,
        metrics=metrics,
        task_times=times,
        peak_task_memory=peak,
    )


def _time(stamp: str | None) -> float:
    return datetime.fromisoformat(stamp.replace("GMT", "Z")).timestamp() * 1000 if stamp else 0
