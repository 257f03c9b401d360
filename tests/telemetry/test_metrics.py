"""Profiles and metrics from the event log and the REST API of real Spark applications."""

import io
import json
import shutil
import tracemalloc
from types import SimpleNamespace

import fsspec
import pytest
import zstandard

from sparktune.analysis.metrics import summarise
from sparktune.backends import local
from sparktune.spark.profile import QUANTILE_LEVELS
from sparktune.telemetry import driver_api, event_log
from sparktune.telemetry.errors import MetricsUnknown
from sparktune.telemetry.event_log_locations import EventLogsConfig
from sparktune.telemetry.limits import LIMITS
from testbed import free_port
from testbed.servers import serve

SCRIPT = """
import pathlib, time
from pyspark.sql import SparkSession

spark = SparkSession.builder.getOrCreate()
keys = spark.range(0, 300_000, 1, 3).selectExpr("if(id % 10 = 0, id, 0) AS key", "md5(string(id)) AS text")
names = spark.range(0, 1000, 1, 2).withColumnRenamed("id", "key").cache()
keys.join(names, "key").write.format("noop").mode("overwrite").save()
pathlib.Path("done").touch()
while not pathlib.Path("read").exists():
    time.sleep(0.1)
spark.stop()
"""
ADAPTIVE_SCRIPT = """
from pyspark.sql import SparkSession

spark = SparkSession.builder.getOrCreate()
left, right = spark.range(0, 100_000, 1, 3), spark.range(0, 1000, 1, 2)
left.join(right, "id", "left").write.format("noop").mode("overwrite").save()
spark.stop()
"""
CONF = {
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.autoBroadcastJoinThreshold": "-1",
    "spark.sql.shuffle.partitions": "8",
    "spark.shuffle.spill.numElementsForceSpillThreshold": "100000",
    "spark.eventLog.enabled": "true",
    "spark.eventLog.compress": "true",
    "spark.eventLog.rolling.enabled": "true",
    "spark.ui.enabled": "true",
}
TASKS = 3 + 2 + 8


def application(conf):
    return local.Local({"mainApplicationFile": "job.py", "sparkConf": conf}, threads=2)


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    folder, port, answers, failures = tmp_path_factory.mktemp("run"), free_port(), [], []
    (folder / "job.py").write_text(SCRIPT)
    (events := folder / "events").mkdir()
    conf = CONF | {"spark.eventLog.dir": str(events), "spark.ui.port": str(port)}

    def ask(_status):
        if (folder / "done").exists() and not (folder / "read").exists():
            try:
                answers.append(driver_api.Driver(f"http://127.0.0.1:{port}").read())
            except MetricsUnknown as unknown:
                # On a busy machine the API's first replies time out, while it loads its classes.
                failures.append(unknown)
                assert len(failures) < 10, failures
            # The UI hears of a stage's end a moment after the job does.
            if len(answers) > 4 and answers[-1].stages == answers[-2].stages:
                (folder / "read").touch()

    assert local.run(application(conf), folder, folder / "log", False, ask).outcome == "Succeeded"
    [written] = events.glob("eventlog_v2_*/events_1_*.zstd")
    with zstandard.open(written) as file:
        lines = io.BufferedReader(file).readlines()
    identity = written.parent.name.removeprefix("eventlog_v2_")
    return SimpleNamespace(
        file=written, id=identity, lines=lines, rest=answers[-1], logged=event_log.read(str(events), identity)
    )


def test_the_event_log_shows_what_the_job_was_written_to_do(ran):
    seen = summarise(ran.logged)
    assert (seen.stages, seen.tasks, seen.reduces.tasks) == (3, TASKS, 8)
    assert seen.input_records >= 301_000
    assert seen.sql and seen.shuffle_joins and seen.caches
    assert seen.spill_mib > 0 and seen.peak_task_mib > 0 and seen.skew > 1
    assert seen.shuffle_mib == pytest.approx(seen.reduces.mib, rel=0.01) and seen.shuffle_mib > 0.1
    assert seen.task_seconds == pytest.approx(2 * seen.active_seconds * (1 - seen.idle_share), abs=0.3)


def test_the_stage_of_a_join_has_both_sides_as_parents(ran):
    left, right, join = ran.logged.stages
    assert (left.parents, right.parents, join.parents) == ((), (), (left.id, right.id))
    assert max(left.end, right.end) <= join.start < join.end and "save" in join.name
    [query] = [query for query in ran.logged.queries if query.id == join.query]
    [joined] = query.joins
    assert (joined.operator, joined.type, joined.left.rows, joined.right.rows) == (
        "SortMergeJoin",
        "Inner",
        300_000,
        1000,
    )
    assert {joined.left.stage, joined.right.stage} == {left.id, right.id}
    assert joined.left.data_bytes > joined.right.data_bytes > 0
    assert {"Sort", "SortMergeJoin", "ShuffledRowRDD"} <= join.operators and "Range" in left.operators
    assert join.first_wave.tasks == 2 and left.caches != right.caches
    assert (ran.logged.run.ending, ran.logged.run.main_file[-6:], ran.logged.notes) == ("Succeeded", "job.py", ())
    assert [(count.executors, count.slots) for count in ran.logged.executors] == [(1, 2)]


def test_quantiles_match_the_times_of_the_logged_tasks(ran):
    tasks = [json.loads(line) for line in ran.lines if b"SparkListenerTaskEnd" in line[:40]]
    for stage in ran.logged.stages:
        metrics = [task["Task Metrics"] for task in tasks if task["Stage ID"] == stage.id]
        times = sorted(each["Executor Run Time"] + each["Executor Deserialize Time"] for each in metrics)
        exact = [times[min(int(level * len(times)), len(times) - 1)] for level in QUANTILE_LEVELS]
        assert list(stage.task_times) == pytest.approx(exact, rel=0.02, abs=0.1)


def test_under_adaptive_execution_the_parents_and_the_join_are_those_that_ran(tmp_path):
    (tmp_path / "job.py").write_text(ADAPTIVE_SCRIPT)
    (events := tmp_path / "events").mkdir()
    adaptive = {"spark.sql.adaptive.enabled": "true", "spark.sql.adaptive.autoBroadcastJoinThreshold": "10m"}
    app = application(CONF | adaptive | {"spark.eventLog.dir": str(events), "spark.ui.enabled": "false"})
    assert local.run(app, tmp_path, tmp_path / "log", False, lambda _status: None).outcome == "Succeeded"
    [written] = events.glob("eventlog_v2_*")
    profile = event_log.read(str(events), written.name.removeprefix("eventlog_v2_"))
    left, right = sorted(profile.stages[:2], key=lambda stage: -stage.metrics.tasks)
    broadcast, join = profile.stages[2:]
    assert (broadcast.parents, join.parents) == ((right.id,), (left.id,))
    assert join.id > 3, "Spark should have skipped some stages"
    [joined] = profile.queries[-1].joins
    assert (joined.operator, joined.type, summarise(profile).shuffle_joins) == ("BroadcastHashJoin", "LeftOuter", False)
    assert profile.queries[-1].broadcast_bytes == (joined.right.data_bytes,)


def test_the_rest_api_agrees_with_the_event_log(ran):
    # Only the log has the peak of all of a task's execution memory, and the exact time of the slowest task.
    apart = {"source", "skew", "peak_heap_mib", "peak_task_mib", "memory", "top_stages"}
    rest, logged = (summarise(seen).model_dump(exclude=apart, exclude_none=True) for seen in (ran.rest, ran.logged))
    assert rest.pop("reduces") == logged.pop("reduces") and rest.pop("scans", None) == logged.pop("scans", None)
    assert rest == pytest.approx(logged, rel=0.02, abs=0.02)
    for rest, logged in zip(ran.rest.stages, ran.logged.stages, strict=True):
        assert (rest.id, rest.name, rest.start, rest.end) == (logged.id, logged.name, logged.start, logged.end)
        unknown = dict.fromkeys(("slot_time", "empty_tasks", "empty_slot_time"), 0)
        assert rest.metrics._replace(**unknown) == logged.metrics._replace(**unknown)
        assert rest.task_times.min <= logged.task_times.min <= logged.task_times.max <= rest.task_times.max


@pytest.mark.parametrize("name", ["{}", "{}.inprogress", "{}.zstd"])
def test_a_single_file_reads_as_the_rolling_one(ran, tmp_path, name):
    plain = b"".join(ran.lines)
    (tmp_path / name.format(ran.id)).write_bytes(zstandard.compress(plain) if "zstd" in name else plain)
    assert event_log.read(f"file://{tmp_path}", ran.id) == ran.logged


def test_rolled_files_are_read_in_numeric_order_from_any_store(ran):
    store, size = fsspec.filesystem("memory"), len(ran.lines) // 11 + 1
    for number in range(12):
        part = b"".join(ran.lines[number * size : (number + 1) * size])
        store.pipe(f"/logs/eventlog_v2_{ran.id}/events_{number + 1}_{ran.id}", part)
    assert event_log.read("memory://logs", ran.id) == ran.logged


def test_the_log_of_a_killed_driver_gives_what_it_has(ran, tmp_path):
    last_task = max(place for place, line in enumerate(ran.lines) if b"SparkListenerTaskEnd" in line[:40])
    (tmp_path / f"{ran.id}.inprogress").write_bytes(b"".join(ran.lines[: last_task + 1])[:-50])
    assert event_log.read(str(tmp_path), ran.id).total.metrics.tasks == TASKS - 1


def test_a_huge_log_with_a_huge_line_is_read_in_little_memory(ran, tmp_path):
    task = next(line for line in ran.lines if b"SparkListenerTaskEnd" in line[:40])
    with zstandard.open(tmp_path / f"{ran.id}.zstd", "wb") as file:
        file.write(b'{"Event":"org.apache.spark.sql.execution.ui.SparkListenerSQLExecutionStart","plan":"')
        for _ in range(200):
            file.write(b"x" * 2**20)
        file.write(b'"}\n' + b"".join(ran.lines) + task * 3000)
    tracemalloc.start()
    tasks = event_log.read(str(tmp_path), ran.id).total.metrics.tasks
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert tasks == TASKS + 3000 and peak < 8 * LIMITS.log_line_bytes


def test_a_log_that_cannot_be_read_says_why(ran, tmp_path):
    (tmp_path / "damaged.zstd").write_bytes(b"not zstd")
    (tmp_path / "empty").touch()
    (tmp_path / "eventlog_v2_old").mkdir()
    shutil.copy(ran.file, tmp_path / "eventlog_v2_old/events_2_old.zstd")
    whys = {"damaged": "not a Spark", "empty": "no task", "old": "lacks", "absent": "was found", "../x": "id"}
    for identity, why in whys.items():
        with pytest.raises(MetricsUnknown, match=why):
            event_log.read(str(tmp_path), identity)


@pytest.mark.parametrize(
    ("folder", "read"),
    [
        ("s3a://logs/spark/", "s3a://logs/spark"),
        ("s3a://logs/spark/team", "s3a://logs/spark/team"),
        ("file:/events", "/events"),
        ("s3a://logs/spark-private", None),
        ("s3a://logs/spark/../private", None),
        ("s3a://logs/spark/x::file:///etc", None),
        ("/events/*", None),
        ("/etc", None),
    ],
)
def test_only_locations_that_the_chart_lists_are_read(folder, read):
    app = application({"spark.eventLog.enabled": "true", "spark.eventLog.dir": folder}).application
    found = EventLogsConfig(locations=["s3a://logs/spark", "file:///events/"]).folder_of(app, "team")
    assert (found and found.url) == read


@pytest.mark.parametrize(
    ("spec", "conf", "url"),
    [
        ({}, {}, "http://127.0.0.1:4040"),
        ({}, {"spark.ui.port": "4050"}, "http://127.0.0.1:4050"),
        ({}, {"spark.ui.port": "80@elsewhere"}, None),
        ({}, {"spark.ui.enabled": "false"}, None),
        ({"hostNetwork": True}, {}, None),
    ],
)
def test_only_the_drivers_own_address_is_asked(spec, conf, url):
    pod = {"spec": spec, "status": {"phase": "Running", "podIP": "127.0.0.1"}}
    assert driver_api.address(pod, application(conf).application) == url


@pytest.mark.parametrize(
    "reply", ["<html>", "[]", "[1]", json.dumps([{"id": "../../x"}]), "[" + " " * 2**24 + "]"], ids=len
)
def test_a_driver_that_answers_nonsense_costs_only_its_metrics(reply):
    server = serve(lambda _path: reply)
    with pytest.raises(MetricsUnknown):
        driver_api.Driver(f"http://127.0.0.1:{server.server_port}").read()
    server.shutdown()
