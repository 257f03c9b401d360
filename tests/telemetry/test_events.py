"""How the parser reads lines, what it says of a run and its executors, and its bounds."""

import json
import pickle
import random
import tracemalloc

import pytest

from sparktune.analysis.metrics import summarise
from sparktune.spark.profile import QUANTILE_LEVELS, ExecutorCount, ExecutorTotals, RunInfo, Stage, TaskMetrics
from sparktune.telemetry.builder import ProfileBuilder
from sparktune.telemetry.errors import MetricsUnknown
from sparktune.telemetry.events import EventParser, extract
from sparktune.telemetry.histogram import Histogram
from sparktune.telemetry.profile_limits import PROFILE_LIMITS
from testbed.spark_events import (
    MIB,
    added,
    at,
    ended,
    environment,
    event,
    info,
    job_ended,
    job_started,
    line,
    parse,
    parse_blocks,
    ran,
    rdd,
    removed,
    sql,
    submitted,
    task,
)

SUBMIT = "org.apache.spark.deploy.SparkSubmit"
RUN = [
    event("LogStart", {"Spark Version": "3.5.0"}),
    environment({"spark.executor.memory": "4g"}, f"{SUBMIT} job.py"),
    event("ApplicationStart", {"App Name": "daily", "App ID": "app-1", "App Attempt ID": "2", "Timestamp": at(-5)}),
    added(),
    sql("SQLExecutionStart", sparkPlanInfo={"nodeName": "SortMergeJoin"}),
    *ran(info(), query=7),
    ended(12),
]
LOG = b"".join(map(line, RUN))


def test_the_run_is_described():
    conf = {"spark.executor.memory": "4g"}
    assert parse(*RUN).run == RunInfo("app-1", "2", "daily", "3.5.0", conf, "job.py", at(-5), at(12), "Succeeded")


@pytest.mark.parametrize(
    "log",
    [
        "\n".join(map(json.dumps, RUN)).encode(),
        "\n".join(json.dumps(dict(reversed(each.items()))) for each in RUN).encode(),
        "\n".join(json.dumps(each, separators=(" , ", " : ")) for each in RUN).encode(),
        LOG.replace(b"\n", b"\r\n\r\n"),
        b"\xef\xbb\xbf" + LOG,
    ],
    ids=["spaces", "key order", "more spaces", "CRLF", "BOM"],
)
def test_a_log_that_was_saved_again_reads_the_same(log):
    assert parse_blocks([log]) == parse(*RUN)


def test_text_that_looks_like_events_changes_nothing():
    text = line(task(0, 99)).decode()
    decoys = [{"note": text, "inner": task(0, 99)} | each for each in RUN[:4]]
    assert parse(*decoys, *(each | {"note": text, "inner": task(0, 99)} for each in RUN[4:])) == parse(*RUN)


def test_text_in_another_encoding_does_not_cost_its_line():
    assert parse_blocks([LOG.replace(b"daily", b"t\xe4glich")]).run.name == "t\ufffdglich"


@pytest.mark.parametrize(
    "damaged",
    [
        line(task())[:-30] + b"\n",
        b"\0\xff\n",
        b"[" * 5000 + b"\n",
        event("TaskEnd", {}),
        *(task(metrics={"Executor Run Time": time}) for time in (-1, float("nan"), 10**30, "1")),
    ],
    ids=range(8),
)
def test_a_damaged_line_is_skipped_with_a_note(damaged):
    profile = parse(*RUN[:-2], damaged, *RUN[-2:])
    assert (profile.total, profile.notes) == (
        parse(*RUN).total,
        ("The reader skipped 1 damaged or cut line of the log.",),
    )


def test_a_log_that_is_cut_anywhere_gives_what_it_has():
    first_task_end = LOG.index(b"\n", LOG.index(b"TaskEnd"))
    for size in range(0, len(LOG), 7):
        if size < first_task_end:
            with pytest.raises(MetricsUnknown, match="no task has finished"):
                parse_blocks([LOG[:size]])
        else:
            assert parse_blocks([LOG[:size]]).total.metrics.tasks == 1


def test_only_sparks_events_are_counted():
    parser = EventParser()
    parser.apply(extract(b'hello\n{"Event":"Login"}\n[1]\n'))
    assert parser.events == 0
    databricks = line({"Event": "DBCEventLoggingListenerMetadata", "Spark Version": "3.1.2"})
    parser.apply(extract(databricks + line(event("TaskStart", {})) + line(task())))
    assert (parser.events, parser.application_ended, parser.finish().run.spark_version) == (3, False, "3.1.2")


def test_a_batch_can_be_sent_to_another_process():
    parser = EventParser()
    parser.apply(pickle.loads(pickle.dumps(extract(LOG))))
    assert parser.finish() == parse(*RUN)


@pytest.mark.parametrize(
    ("events", "ending"),
    [
        ([job_ended(0, 10, "aborted"), job_ended(1, 11), ended(12)], "Succeeded"),
        ([job_ended(0, 10), job_ended(1, 11, "Job 1 cancelled part of cancelled job group"), ended(12)], "Succeeded"),
        ([job_ended(0, 10, "Job 0 cancelled because SparkContext was shut down"), ended(12)], "Failed"),
        ([job_ended(0, 10, "aborted"), ended(12, ExitCode=0)], "Failed"),
        ([job_ended(0, 10), ended(12, ExitCode=1)], "Failed"),
        ([job_ended(0, 10, "aborted")], "Unfinished"),
    ],
)
def test_how_a_run_ended(events, ending):
    assert parse(task(), *events).run.ending == ending


@pytest.mark.parametrize(
    ("command", "conf", "file"),
    [
        (f"{SUBMIT} --name My App --py-files a.py --conf k=b.jar /jobs/etl.py --key hunter2 c.py", {}, "/jobs/etl.py"),
        (f"{SUBMIT} --jars a.jar,b.jar --verbose https://me:pw@host/etl.jar?sig=x in.py", {}, "https://host/etl.jar"),
        ("org.apache.spark.deploy.yarn.ApplicationMaster --class Etl --jar etl.jar --arg x.py", {}, "etl.jar"),
        ("org.apache.spark.deploy.yarn.ApplicationMaster --primary-py-file etl.py --arg x", {}, "etl.py"),
        (f"{SUBMIT} pyspark-shell", {}, "unknown.py"),
        ("*********(redacted)", {"spark.kubernetes.resource.type": "python"}, "unknown.py"),
        (
            "*********(redacted)",
            {"spark.rdd.compress": "True", "spark.serializer.objectStreamReset": "100"},
            "unknown.py",
        ),
        ("", {"spark.yarn.isPython": "true"}, "unknown.py"),
        (f"{SUBMIT} --class Etl spark-internal secret.py", {}, ""),
    ],
)
def test_the_main_file_is_found_without_its_arguments(command, conf, file):
    assert parse(environment(conf, command), task()).run.main_file == file


def test_a_job_that_ran_python_is_a_python_job():
    assert parse(*ran(info(rdds=[rdd(name="PythonRDD")]))).run.main_file == "unknown.py"


@pytest.mark.parametrize(
    "sign",
    [
        {"Event": "org.apache.spark.sql.streaming.StreamingQueryListener$QueryStartedEvent", "id": "a"},
        job_started(0, properties={"sql.streaming.queryId": "a"}),
        job_started(0, properties={"spark.streaming.internal.batchTime": "1"}),
    ],
)
def test_streaming_is_recognised(sign):
    assert parse(sign, *RUN).streaming and not parse(*RUN).streaming


def test_memory_samples_of_tasks_and_stages_are_passed_on():
    def sampled(heap):
        return task(**{"Task Executor Metrics": {"JVMHeapMemory": heap}})

    peaks = {"Executor ID": "1", "Stage ID": 0, "Executor Metrics": {"JVMHeapMemory": 9 * MIB}}
    assert parse(sampled(5 * MIB), sampled(0), sampled(2**62)).memory.peak_heap == 5 * MIB
    assert parse(sampled(5 * MIB), event("StageExecutorMetrics", peaks)).memory.peak_heap == 9 * MIB


def test_executors_are_counted_over_time_and_until_the_end():
    changes = [added("a", 10, cores=4), added("b", 20, cores=4), removed("a", 30), removed("a", 35)]
    profile = parse(*changes, task(), ended(50), removed("b", 51, "worker lost"))
    assert profile.executors[:3] == (
        ExecutorCount(at(10), 1, 4),
        ExecutorCount(at(20), 2, 8),
        ExecutorCount(at(30), 1, 4),
    )
    assert profile.executor_totals == ExecutorTotals(time=50_000, core_time=200_000, cores=4, most=2)


@pytest.mark.parametrize(
    ("reason", "counts"),
    [
        ("Executor killed by driver.", (0, 0, 0)),
        ("Container container_1 exited from explicit termination request.", (0, 0, 0)),
        ("The executor with id 1 was deleted by a user or the framework.", (1, 0, 0)),
        ("The executor with id 1 exited with exit code 137(SIGKILL, possible container OOM).", (1, 1, 0)),
        ("Container killed by YARN for exceeding physical memory limits. 5.5 GB of 5.5 GB used.", (1, 1, 0)),
        ("Container from a bad node. Exit status: 52.", (1, 0, 1)),
    ],
)
def test_why_an_executor_ended(reason, counts):
    totals = parse(added(), task(), removed("1", 11, reason), ended(12)).executor_totals
    assert (totals.lost, totals.killed_for_memory, totals.heap_errors) == counts


def test_a_log_with_more_than_the_limits_has_exact_totals():
    count = 2 * PROFILE_LIMITS.stages + 50
    events = [environment({f"key{number}": "x" * (9000 if number == 0 else 1) for number in range(count)})]
    for number in range(count):
        events += ran(info(number, parents=[number - 1]), end=number + 1)
        events += [
            sql("SQLExecutionStart", number, time=at(0)),
            sql("SQLExecutionEnd", number, time=at(count - number)),
        ]
    profile = parse_blocks([b"".join(map(line, events))])
    assert [query.id for query in profile.queries] == list(range(PROFILE_LIMITS.queries))
    assert [stage.id for stage in profile.stages] == list(range(count - PROFILE_LIMITS.stages, count))
    assert (profile.total.stages, profile.total.metrics.task_time) == (count, 500 * count * (count + 1))
    assert profile.stages[-1].parents == (count - 2,)
    assert (len(profile.run.conf), len(profile.run.conf["key0"])) == (
        PROFILE_LIMITS.settings,
        PROFILE_LIMITS.setting_length,
    )


def test_memory_does_not_grow_with_tasks():
    parser, batch = EventParser(), extract(b"".join(line(task(n, 2 * n, index=n)) for n in range(1000)))
    parser.apply(extract(line(submitted(info(tasks=30_000)))))
    tracemalloc.start()
    for _ in range(30):
        parser.apply(batch)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert parser.finish().total.metrics.tasks == 30_000 and held < 200_000


def test_a_long_run_keeps_its_largest_stages_and_the_whole_span_of_its_executors():
    builder, count = ProfileBuilder(), 20_000
    for number in range(1, count + 1):
        builder.add_stage(Stage(number, metrics=TaskMetrics(tasks=2, task_time=count + 1 - number)))
        builder.advance(1000 * number, executors=1, slots=2)
    profile = builder.build("EventLog")
    assert [stage.id for stage in profile.stages] == list(range(1, PROFILE_LIMITS.stages + 1))
    assert (summarise(profile).stages, summarise(profile).tasks) == (count, 2 * count)
    assert PROFILE_LIMITS.executor_counts / 2 <= len(profile.executors) <= PROFILE_LIMITS.executor_counts
    assert profile.executors[0].executors < count / 100 and profile.executors[-1] == (1000 * count, count, 2 * count)


@pytest.mark.parametrize("count", [1, 2, 7, 300, 50_000])
def test_quantiles_are_within_their_stated_error(count):
    draw, histogram = random.Random(0), Histogram()
    values = [draw.lognormvariate(9, 1.5) for _ in range(count)]
    for start in range(0, count, 100):
        histogram.extend(values[start : start + 100])
    exact = [sorted(values)[min(int(level * count), count - 1)] for level in QUANTILE_LEVELS]
    assert list(histogram.quantiles()) == pytest.approx(exact, rel=PROFILE_LIMITS.quantile_error)
    assert (histogram.quantiles().min, histogram.quantiles().max) == (min(values), max(values))


@pytest.mark.parametrize(("last", "ending"), [([job_ended(0, 10)], "Succeeded"), ([], "Unfinished")])
def test_a_databricks_log_has_no_end_event_and_ends_with_its_last_job(last, ending):
    conf = {"spark.databricks.clusterUsageTags.sparkVersion": "15.4.x-scala2.12"}
    assert parse(environment(conf), job_started(0), task(), *last).run.ending == ending
