"""A live driver must give the findings that the event log of the same run gives."""

import base64
import json
import zlib
from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import httpx
import pytest

from sparktune import advice
from sparktune.advice import Advisor
from sparktune.analysis.findings.base import Job
from sparktune.analysis.model.stage_model import StageModel
from sparktune.api.history import MemoryNeed
from sparktune.backends import local
from sparktune.spark.prices import Prices
from sparktune.telemetry import driver_api, event_log
from sparktune.telemetry.errors import MetricsUnknown
from testbed import free_port

# Sleeping makes a task as long on any machine.
SCRIPT = """
import pathlib, time
from pyspark import TaskContext
from pyspark.sql import SparkSession

spark = SparkSession.builder.getOrCreate()

def sleep(rows, milliseconds):
    return rows.selectExpr("*", f"reflect('java.lang.Thread', 'sleep', bigint({milliseconds})) AS slept")

def run(rows):
    rows.write.format("noop").mode("overwrite").save()

def wait_for(name):
    while not pathlib.Path(name).exists():
        time.sleep(0.05)

def gate(number):
    if TaskContext.get().partitionId() >= 4:
        pathlib.Path("running").touch()
        wait_for("seen")
    return number

spark.range(0, 60_000, 1, 2).selectExpr("id % 100 AS secret", "id").repartition(3).write.parquet("secrets")
facts, names = spark.read.parquet("secrets"), spark.range(0, 100, 1, 1).withColumnRenamed("id", "secret")
run(sleep(spark.range(0, 4, 1, 4), 300))
run(facts.groupBy("id").count())
spark.sparkContext.parallelize(range(100), 2).setName("secret").map(lambda x: (x, 1)).reduceByKey(max, 30).count()
spark.conf.set("spark.sql.shuffle.partitions", "1")
run(sleep(spark.range(0, 4, 1, 2).selectExpr("id % 4").distinct(), 300))
spark.conf.set("spark.sql.adaptive.enabled", "true")
spark.conf.set("spark.sql.shuffle.partitions", "4")
run(sleep(facts, "if(id < 8, 200, 0)").join(names, "secret", "left"))
spark.udf.register("gate", gate, "long")
facts.join(names, "secret").where("id + secret < 400").repartition(8).selectExpr("gate(id)").write.parquet("out")
pathlib.Path("done").touch()
wait_for("read")
spark.stop()
"""
CONF = {
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.autoBroadcastJoinThreshold": "-1",
    "spark.sql.shuffle.partitions": "300",
    "spark.eventLog.enabled": "true",
    "spark.sql.execution.pythonUDF.arrow.enabled": "false",
    "spark.ui.enabled": "true",
}
APP = local.Local({"mainApplicationFile": "job.py", "sparkConf": CONF}, threads=2).application
# These are the ids of the script's queries. Its RDD has none.
HEALTHY, MANY_PARTITIONS, RDD, ONE_PARTITION, SHUFFLED_TABLE, GATED = 1, 2, None, 3, 4, 5


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    folder, port, seen = tmp_path_factory.mktemp("run"), free_port(), SimpleNamespace(polls=0)
    (folder / "job.py").write_text(SCRIPT)
    (events := folder / "events").mkdir()
    driver, conf = driver_api.Driver(f"http://127.0.0.1:{port}"), {"spark.eventLog.dir": str(events)}

    def ask(_status):
        if not (folder / "running").exists() or (folder / "read").exists():
            return
        seen.polls += 1
        assert seen.polls < 100
        # On a busy machine the API's first replies time out, while it loads its classes.
        with suppress(MetricsUnknown):
            profile = driver.read()
            # The UI hears of events a moment after the job does, and a poll fetches only so many details.
            if not all(stage.task_times for stage in profile.stages) or len(profile.queries) <= GATED:
                return
            if not (folder / "seen").exists():
                seen.running, seen.metrics = profile, driver.metrics()
                if profile.total.metrics.tasks - seen.metrics.tasks == 2:
                    (folder / "seen").touch()
            elif (folder / "done").exists() and profile.queries[-1].end:
                seen.rest, seen.asked = profile, paths_asked(driver)
                (folder / "read").touch()

    spec = {"mainApplicationFile": "job.py", "sparkConf": CONF | conf | {"spark.ui.port": str(port)}}
    assert local.run(local.Local(spec, threads=2), folder, folder / "log", False, ask).outcome == "Succeeded"
    seen.logged = event_log.read(str(events), seen.rest.run.id)
    return seen


def paths_asked(driver):
    with mock.patch.object(httpx.Client, "stream", autospec=True, side_effect=httpx.Client.stream) as stream:
        driver.read()
    return [call.args[2].rpartition("/")[2] for call in stream.call_args_list]


def advisor(profile, query):
    """Treats one query as a job of its own, since a fault is reported only if it matters to the whole run."""
    stages = tuple(stage for stage in profile.stages if stage.query == query and stage.metrics.read_records)
    start, end = min(stage.start for stage in stages), max(stage.end for stage in stages)
    run = replace(profile.run, start=start, end=end, ending="Succeeded")
    part = replace(profile, stages=stages, active_time=end - start, run=run)
    return Advisor(Job(APP, part, [part], MemoryNeed()), StageModel([(part, APP)]), Prices(), lambda _settings: [])


@pytest.mark.parametrize(
    ("query", "fault"),
    [
        (HEALTHY, None),
        (MANY_PARTITIONS, "adaptive-execution-off"),
        (RDD, "too-many-tasks"),
        (ONE_PARTITION, "too-few-tasks"),
        (SHUFFLED_TABLE, "missed-broadcast"),
    ],
)
def test_the_advice_is_that_of_the_event_log(ran, monkeypatch, query, fault):
    # The queries are too short to be worth mending.
    monkeypatch.setattr(advice, "_LEAST_SECONDS_IN_CODE", 0)
    monkeypatch.setattr(advice, "_LEAST_SECONDS", 0)
    rest, logged = advisor(ran.rest, query), advisor(ran.logged, query)
    found, expected = ({each.finding.kind: each.finding.change for each in a.advise().findings} for a in (rest, logged))
    assert found == expected and (fault in found if fault else not found)
    settings = logged.advise().settings
    assert rest.predict(settings).seconds == pytest.approx(logged.predict(settings).seconds, rel=0.15)


def test_stages_have_their_place_and_operators(ran):
    for rest, logged in zip(ran.rest.stages, ran.logged.stages, strict=True):
        assert (rest.job, rest.query, rest.parents) == (logged.job, logged.query, logged.parents)
        assert rest.operators == logged.operators
        assert (rest.slowest, rest.first_wave) == (logged.slowest, logged.first_wave) or rest.metrics.tasks == 300
        assert rest.metrics.slot_time == pytest.approx(logged.metrics.slot_time, rel=0.1)
    assert (ran.rest.run.start, ran.rest.executors) == (ran.logged.run.start, ran.logged.executors)
    assert CONF.items() <= ran.rest.run.conf.items()


def rounded(value):
    """The API gives sizes as rounded text."""
    if isinstance(value, tuple):
        return [rounded(each) for each in value]
    return pytest.approx(value, rel=0.06) if isinstance(value, float) else value


def same(rest, logged):
    return json.loads(json.dumps(rest)) == rounded(logged)


def test_queries_have_their_joins_files_and_settings(ran):
    for rest, logged in zip(ran.rest.queries, ran.logged.queries, strict=True):
        assert same((rest.joins, rest.scans, rest.writes), (logged.joins, logged.scans, logged.writes))
        assert (rest.fixed_partitions, rest.conf) == (logged.fixed_partitions, logged.conf)
    assert ran.rest.queries[SHUFFLED_TABLE].joins[0].type == "LeftOuter"


def test_a_stage_and_a_query_that_still_run_are_described_as_they_will_end(ran):
    stage, query, logged = ran.running.stages[-1], ran.running.queries[-1], ran.logged.queries[-1]
    assert (stage.metrics.tasks, stage.metrics.attempts, stage.metrics.empty_tasks) == (8, 8, 0)
    assert stage.metrics.read_bytes == pytest.approx(ran.logged.stages[-1].metrics.read_bytes, rel=0.05)
    assert query.end is None and same((query.joins, query.scans), (logged.joins, logged.scans))
    assert [(each.files, each.stage) for each in query.writes] == [(8, stage.id)]


def test_what_has_ended_is_asked_for_once(ran):
    assert ran.asked == ["applications", "stages", "allexecutors", "jobs", "sql"]


def test_no_text_of_the_job_is_stored(ran):
    stored = zlib.decompress(base64.b64decode(ran.metrics.profile))
    assert b"SortMergeJoin" in stored and b"secret" not in stored and b"job.py" not in stored
