"""Reads a run's metrics so far from its driver's REST API, for clusters with no event-log store."""

import json
import re
import time
from datetime import datetime
from typing import Any

import httpx

from sparktune.api.metrics import RunMetrics
from sparktune.spark.application import Application
from sparktune.spark.documents import Json, dig
from sparktune.telemetry.tally import SHUFFLE_JOIN, MetricsUnknown, NoTaskYet, Stage, Tally

MOST_REPLY_BYTES = 16 * 2**20
_TIMEOUT = httpx.Timeout(3, connect=1)
_MOST_SECONDS = 6
_QUERIES_READ = 20
# Summaries cost the driver a pass over a stage's tasks, so only the stages that matter get one.
_STAGES_SUMMARISED = 3


def address(pod: Json, app: Application) -> str | None:
    """The UI of a running driver. On the host's network the port could be anyone's, so it is left alone."""
    ip, port = dig(pod, "status", "podIP"), app.conf.get("spark.ui.port", "4040").strip()
    if dig(pod, "status", "phase") != "Running" or dig(pod, "spec", "hostNetwork") or not (ip and port.isdecimal()):
        return None
    if app.conf.get("spark.ui.enabled", "").strip().lower() == "false":
        return None
    return f"http://[{ip}]:{port}" if ":" in ip else f"http://{ip}:{port}"


def read(url: str) -> RunMetrics:
    try:
        with httpx.Client(base_url=f"{url}/api/v1", timeout=_TIMEOUT, trust_env=False) as client:
            return _read(_Driver(client))
    except MetricsUnknown:
        raise
    # The reply is the job's own to shape, so it may break the reading in any way.
    except Exception as error:
        raise MetricsUnknown(f"the driver's REST API did not answer ({type(error).__name__})") from None


class _Driver:
    def __init__(self, client: httpx.Client) -> None:
        self._client, self._deadline = client, time.monotonic() + _MOST_SECONDS

    def get(self, path: str, **query: str | int) -> Any:
        """What is missing is None: there is no `sql` path before the first session."""
        body = bytearray()
        with self._client.stream("GET", path, params=query, headers={"Accept-Encoding": "identity"}) as reply:
            if reply.status_code == httpx.codes.NOT_FOUND:
                return None
            for chunk in reply.raise_for_status().iter_raw():
                body += chunk
                if len(body) > MOST_REPLY_BYTES or time.monotonic() > self._deadline:
                    raise MetricsUnknown("the driver's reply is too large or too slow")
        if body.startswith(b"Spark is starting up"):
            raise NoTaskYet("the driver is starting")
        return json.loads(body)


def _read(driver: _Driver) -> RunMetrics:
    if (applications := driver.get("applications")) == []:
        raise NoTaskYet("the driver is starting")
    application = applications[0]
    if not re.fullmatch(r"[\w-]+", application["id"]):
        raise ValueError("not an application's id")
    root = f"applications/{application['id']}"
    stages = [stage for stage in driver.get(f"{root}/stages") if stage.get("submissionTime")]
    if not stages:
        raise NoTaskYet("no stage has begun")
    # A stage's times include those of its running tasks, so they do not tell.
    if not any(stage["numCompleteTasks"] for stage in stages):
        raise NoTaskYet("no task has finished")
    executors, attempt = driver.get(f"{root}/allexecutors"), application["attempts"][0]
    now = max(attempt["startTimeEpoch"] + attempt["duration"], *(_time(stage["submissionTime"]) for stage in stages))
    tally, changes = Tally(), []
    for executor in executors:
        # Spark has allowed for spark.task.cpus and for the resource profile. The driver is listed too, with no cores.
        slots = executor["maxTasks"] if executor["totalCores"] else 0
        changes += [(_time(executor["addTime"]), 0, slots), (_time(executor.get("removeTime")) or now, 0, -slots)]
        if slots:
            tally.sample(executor.get("peakMemoryMetrics"))
        tally.caches |= executor["rddBlocks"] > 0
    stages.sort(key=lambda stage: -stage["executorRunTime"])
    for place, stage in enumerate(stages):
        changes += [(_time(stage["submissionTime"]), 1, 0), (_time(stage.get("completionTime")) or now, -1, 0)]
        path = f"{root}/stages/{stage['stageId']:d}/{stage['attemptId']:d}/taskSummary"
        tally.add(_stage(stage, driver.get(path, quantiles="1.0") if place < _STAGES_SUMMARISED else None))
    for change in sorted(changes, key=lambda change: change[0]):
        tally.at(*change)
    queries = driver.get(f"{root}/sql", details="false", planDescription="true", length=_QUERIES_READ) or []
    tally.sql = bool(queries)
    tally.shuffle_joins = len(queries) == _QUERIES_READ or any(SHUFFLE_JOIN.search(str(query)) for query in queries)
    return tally.metrics("Rest")


def _stage(stage: Json, slowest: Json | None) -> Stage:
    tasks = stage["numCompleteTasks"] + stage["numActiveTasks"]
    return Stage(
        tasks=tasks,
        task_time=stage["executorRunTime"] + stage["executorDeserializeTime"],
        longest_task=slowest["executorRunTime"][0] + slowest["executorDeserializeTime"][0] if slowest else 0,
        gc_time=stage["jvmGcTime"],
        input=stage["inputBytes"],
        input_records=stage.get("inputRecords", 0),
        shuffle_read=stage["shuffleReadBytes"],
        shuffle_write=stage["shuffleWriteBytes"],
        spill=stage["diskBytesSpilled"],
        # A stage's own figure is the sum over its tasks.
        peak_task_memory=slowest["peakExecutionMemory"][0] if slowest else stage["peakExecutionMemory"] / max(1, tasks),
    )


def _time(stamp: str | None) -> float:
    return datetime.fromisoformat(stamp.replace("GMT", "Z")).timestamp() * 1000 if stamp else 0
