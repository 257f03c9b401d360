"""What a driver does not tell must not be taken for a healthy job, or for a fault. The drivers here are scripted."""

import json

import pytest

from sparktune.analysis.findings.base import Job
from sparktune.analysis.findings.idle import driver_time
from sparktune.analysis.stored_profile import profile_of
from sparktune.api.history import MemoryNeed
from sparktune.api.trial import Outcome, TrialStatus
from sparktune.spark.query import Files
from sparktune.spark.units import MIB
from sparktune.telemetry.driver_api import Driver
from testbed.servers import serve
from testbed.simulation import APPLICATION, application_of

START, END = "2030-01-01T00:00:00.000GMT", "2030-01-01T00:00:30.000GMT"
STAGE = {
    "stageId": 0,
    "submissionTime": START,
    "completionTime": END,
    "numTasks": 1,
    "numCompleteTasks": 1,
    "executorRunTime": 30_000,
}
NODES = ("SecretJoin", "Scan parquet")
# The pages are as Spark 3.5 writes them.
JOB_PAGE = """<div class="stage-metadata" stage-id="0" skipped="false"><div class="dot-file">digraph G {
  subgraph clusterstage_0 {
    label=&quot;Stage 0&quot;;
    subgraph cluster3 {
      label=&quot;Scan parquet &quot;;
      0 [labelType=&quot;html&quot; label=&quot;FileScanRDD [0]&lt;br&gt;save at secret.py:1&quot;];
      1 [labelType=&quot;html&quot; label=&quot;secret [1] [Cached]&lt;br&gt;save at secret.py:1&quot;];
    }
  }
}</div></div>"""
QUERY_PAGE = """<div class="dot-file">digraph G {
  1 [labelType="html" label="<b>Scan parquet </b><br><br>number of files read: 1,200<br>size of files read total \
(min, med, max (stageId: taskId))<br>2.5 MiB (2.5 MiB, 2.5 MiB, 2.5 MiB (driver))<br>number of output rows: 9"];
}</div>"""


def answers(stage=None, peaks=None, **changed):
    query = {"id": 0, "status": "RUNNING", "runningJobIds": [0], "edges": [{"fromId": 1, "toId": 0}]}
    task = {"taskId": 0, "launchTime": START, "status": "SUCCESS", "duration": 30_000}
    figures = {"executorRunTime": 30_000, "jvmGcTime": (stage or {}).get("jvmGcTime", 0)}
    replies = {
        "applications": [{"id": "app", "attempts": [{"startTimeEpoch": 1_893_456_000_000, "duration": 30_000}]}],
        "stages": [STAGE | (stage or {})],
        "allexecutors": [{"totalCores": 1, "maxTasks": 1, "addTime": START, "peakMemoryMetrics": peaks}],
        "environment": {},
        "jobs": [{"jobId": 0, "stageIds": [0]}],
        "sql": [query],
        "0": query | {"nodes": [{"nodeId": number, "nodeName": name} for number, name in enumerate(NODES)]},
        "taskList": [task | {"taskMetrics": figures}],
    }
    pages = {"job": JOB_PAGE, "execution": QUERY_PAGE}
    return {name: json.dumps(reply) for name, reply in replies.items()} | pages | changed


@pytest.fixture
def driver():
    servers = []

    def start(replies):
        servers.append(serve(lambda path: replies[path.partition("?")[0].strip("/").rpartition("/")[2]]))
        return Driver(f"http://127.0.0.1:{servers[-1].server_port}")

    yield start
    for server in servers:
        server.shutdown()


def test_the_pages_of_spark_3_give_operators_and_a_running_querys_files(driver):
    profile = driver(answers()).read()
    [stage], [query] = profile.stages, profile.queries
    assert (stage.operators, stage.caches) == ({"Scan", "FileScanRDD"}, True)
    assert (query.scans, query.joins, profile.notes) == ((Files(1200, 2.5 * MIB, 0),), (), ())


@pytest.mark.parametrize("broken", ["job", "taskList", "0"])
def test_a_run_has_metrics_but_no_profile_until_the_driver_gives_its_details(driver, broken):
    asked = driver(replies := answers(**{broken: "<html>"}))
    assert (asked.metrics().task_seconds, asked.metrics().profile) == (30, None)
    replies.update(answers())
    assert asked.metrics().profile


def test_a_driver_that_has_forgotten_stages_gives_no_profile(driver):
    replies = answers({"stageId": 9}, job=JOB_PAGE.replace('id="0"', 'id="9"'), jobs='[{"jobId":0,"stageIds":[9]}]')
    assert driver(replies).metrics().profile is None and "retainedStages" in driver(replies).read().notes[0]


def test_planned_tasks_count_in_the_profile_but_not_as_progress(driver):
    asked = driver(answers({"completionTime": None, "numTasks": 3}))
    [stage] = asked.read().stages
    assert (stage.metrics.tasks, stage.end - stage.start, asked.metrics().tasks) == (3, 90_000, 1)


def test_the_time_after_the_last_answer_is_not_the_drivers_and_may_not_be_long(driver):
    metrics = driver(answers()).metrics().model_copy(update={"asked_at": 30})
    soon, late = (
        profile_of(TrialStatus(outcome=Outcome.SUCCEEDED, run_seconds=seconds, metrics=metrics)) for seconds in (39, 45)
    )
    assert not list(driver_time(Job(application_of(APPLICATION), soon, [soon], MemoryNeed()))) and late is None


@pytest.mark.parametrize(("gc_time", "trough"), [(1500, None), (9000, 900)])
def test_the_peak_counts_as_live_data_only_if_collections_are_costly(driver, gc_time, trough):
    replies = answers({"jvmGcTime": gc_time}, {"JVMHeapMemory": 900 * MIB, "MajorGCCount": 4})
    assert driver(replies).metrics().memory.trough_mib == trough
