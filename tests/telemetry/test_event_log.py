"""Event logs and REST replies that are written here, for what one real run does not show."""

import json

import pytest

from sparktune.analysis.metrics import summarise
from sparktune.controllers.config import Config
from sparktune.errors import UserError
from sparktune.telemetry import driver_api, event_log
from sparktune.telemetry.errors import MetricsUnknown, NoTaskYet
from testbed.servers import serve
from testbed.simulation import application_of

MIB = 2**20


def event(kind, fields):
    return json.dumps({"Event": f"SparkListener{kind}", **fields}, separators=(",", ":")) + "\n"


def environment(properties):
    return event("EnvironmentUpdate", {"Spark Properties": properties})


def executor(cores, profile=0):
    info = {"Total Cores": cores, "Resource Profile Id": profile}
    return event("ExecutorAdded", {"Timestamp": 500, "Executor ID": "1", "Executor Info": info})


def task(peak=MIB, records=0, off_heap=0, accumulables=()):
    metrics = {
        "Executor Run Time": 30_000,
        "Executor Deserialize Time": 0,
        "JVM GC Time": 0,
        "Disk Bytes Spilled": 0,
        "Input Metrics": {"Bytes Read": MIB, "Records Read": records},
        "Shuffle Read Metrics": {"Local Bytes Read": 0, "Remote Bytes Read": 0},
        "Shuffle Write Metrics": {"Shuffle Bytes Written": 0},
    } | ({"Peak Execution Memory": peak} if peak else {})
    info = {"Finish Time": 31_000, "Accumulables": accumulables}
    fields = {"Task Info": info, "Task Metrics": metrics, "Task Executor Metrics": {"OffHeapUnifiedMemory": off_heap}}
    return event("TaskEnd", STAGE | fields)


STAGE = {"Stage ID": 0, "Stage Attempt ID": 0}
BEGUN = event("StageSubmitted", {"Stage Info": STAGE | {"RDD Info": [], "Submission Time": 1000}})
DONE = event("StageCompleted", {"Stage Info": STAGE | {"Completion Time": 31_000}})
END = event("ApplicationEnd", {"Timestamp": 32_000})
RUN = executor(2) + BEGUN + task() + DONE + END


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.fixture
def read(tmp_path):
    def read(*events):
        write(tmp_path, {"app": "".join(events)})
        return summarise(event_log.read(str(tmp_path), "app"))

    return read


def profile(tasks, executors):
    requests = {"Task Resource Requests": tasks, "Executor Resource Requests": executors}
    amounts = {side: {name: {"Amount": n} for name, n in each.items()} for side, each in requests.items()}
    return event("ResourceProfileAdded", {"Resource Profile Id": 1, **amounts})


@pytest.mark.parametrize(
    "start",
    [
        environment({"spark.task.cpus": "3"}) + executor(6),
        executor(7) + environment({"spark.task.cpus": "3"}),
        environment({}) + profile({"cpus": 4.0}, {"cores": 8}) + executor(8, profile=1),
        profile({"cpus": 1.0, "gpu": 0.5}, {"cores": 8, "gpu": 1}) + executor(8, profile=1),
    ],
    ids=["task.cpus", "executor first", "profile", "gpu"],
)
def test_idleness_is_counted_in_task_slots(read, start):
    assert read(start, BEGUN, task(), task(), DONE).idle_share == 0
    assert read(start, BEGUN, task(), DONE).idle_share == 0.5


def test_a_log_of_spark_2_is_read(read):
    peak = {"Name": "internal.metrics.peakExecutionMemory", "Update": 5 * MIB, "Value": 9 * MIB}
    seen = read(executor(1), BEGUN, task(peak=None), task(peak=None, accumulables=[peak]), DONE)
    assert (seen.tasks, seen.task_seconds, seen.peak_task_mib) == (2, 60, 5)


def test_a_task_that_ends_after_its_stage_belongs_to_that_stage(read):
    seen = read(executor(2), BEGUN, task(), DONE, task())
    assert (seen.stages, seen.scans.tasks) == (1, 2)


def test_off_heap_memory_and_records_are_unknown_unless_the_log_has_some(read):
    seen = read(BEGUN, task(records=4, off_heap=7 * MIB), task(records=5, off_heap=MIB), DONE)
    assert (seen.peak_off_heap_mib, seen.input_records) == (7, 9)
    assert (read(RUN).peak_off_heap_mib, read(RUN).input_records) == (None, None)


@pytest.mark.parametrize("records", [-1, 10**19])
def test_impossible_figures_are_refused_by_the_reader(tmp_path, records):
    write(tmp_path, {"app": BEGUN + task(records=records) + DONE})
    with pytest.raises(MetricsUnknown, match="cannot be read"):
        event_log.read(str(tmp_path), "app")


def rolling(parts):
    return {f"eventlog_v2_app/{name}": text for name, text in parts.items()}


@pytest.mark.parametrize(
    ("parts", "why"),
    [
        ({"events_3_app.compact": executor(2), "events_4_app": RUN}, "compacted"),
        ({"events_1_app.lz4.compact": "", "events_2_app.lz4": ""}, "compacted"),
        ({"events_2_app": RUN}, "lacks"),
        ({"events_1_app": BEGUN, "events_3_app": RUN}, "lacks"),
        ({"events_1_app": BEGUN, "events_2_app": "", "events_3_app": RUN}, "lacks"),
        ({"events_1_app": BEGUN + task(), "appstatus_app": ""}, "lacks"),
    ],
)
def test_part_of_a_log_is_not_read_as_the_whole(tmp_path, parts, why):
    write(tmp_path, rolling(parts))
    with pytest.raises(MetricsUnknown, match=why):
        event_log.read(str(tmp_path), "app")


def test_the_rolling_log_of_a_killed_driver_gives_what_it_has(tmp_path):
    write(tmp_path, rolling({"events_1_app": BEGUN + task(), "appstatus_app.inprogress": ""}))
    assert event_log.read(str(tmp_path), "app").total.metrics.tasks == 1


def log_of(namespace):
    return executor(2) + environment({"spark.kubernetes.namespace": namespace}) + RUN


def application(conf):
    return application_of({"sparkConf": conf})


def listed(folder, locations, namespace="red"):
    app = application({"spark.eventLog.enabled": "true", "spark.eventLog.dir": str(folder)})
    return Config.parse({"eventLogs": {"locations": locations}}).event_logs.folder_of(app, namespace)


def outcome(folder, locations):
    """What a run in the namespace red learns: its count of tasks, or an error."""
    found = listed(folder, locations)
    try:
        return event_log.read(found.url, "app", found.tenant).total.metrics.tasks
    except MetricsUnknown as unknown:
        return str(unknown)


@pytest.mark.parametrize(
    ("location", "folder", "shared"),
    [
        ("s3a://logs/{namespace}", "s3a://logs/red/sales", False),
        ("s3a://logs/{namespace}", "s3a://logs/blue", None),
        ("s3a://logs/{namespace}", "s3a://logs/red-2", None),
        ("s3a://logs/{namespace}", "s3a://logs/red/../blue", None),
        ("s3a://logs/{namespace}", "s3a://logs/{namespace}", None),
        ({"location": "s3a://logs", "namespaces": ["red"]}, "s3a://logs", False),
        ({"location": "s3a://logs", "namespaces": ["blue"]}, "s3a://logs", None),
        ({"location": "s3a://logs", "namespaces": ["red", "blue"]}, "s3a://logs", True),
        ("s3a://logs", "s3a://logs/red", True),
    ],
)
def test_a_location_belongs_to_its_namespaces(location, folder, shared):
    found = listed(folder, [location])
    assert (found and found.tenant.shares_folder) is shared


@pytest.mark.parametrize("folder", ["s3a://logs/blue", "s3a://logs//blue", "s3a://logs/./blue/x"])
def test_a_folder_that_another_namespace_may_use_too_is_shared(folder):
    found = listed(folder, [{"location": "s3a://logs", "namespaces": ["red"]}, "s3://logs/{namespace}"])
    assert found.tenant.shares_folder


@pytest.mark.parametrize("location", [{"location": "/logs", "namespaces": []}, {"location": "/logs"}, "/logs/{team}"])
def test_a_location_that_names_no_namespace_by_mistake_is_refused(location):
    with pytest.raises(UserError, match="locations"):
        listed("/logs", [location])


@pytest.mark.parametrize(
    "files",
    [
        {"app": log_of("blue")},
        {"app": RUN},
        {"app": log_of("*********(redacted)")},
        {"app": log_of("red") + log_of("blue")},
        {"app": ""},
        {"app.zstd": "not zstd"},
        rolling({"events_1_app.lz4": ""}),
        rolling({"events_2_app.compact": log_of("blue")}),
        rolling({"events_2_app": RUN}),
        rolling({"events_x_app": RUN}),
    ],
)
def test_in_a_shared_location_a_log_that_is_not_proven_ones_own_looks_absent(tmp_path, files):
    absent = outcome(tmp_path, [str(tmp_path)])
    write(tmp_path, files)
    assert outcome(tmp_path, [str(tmp_path)]) == absent and "was found" in absent


def test_in_a_shared_location_ones_own_log_is_read_or_explained(tmp_path):
    write(tmp_path, {"app": log_of("red")})
    assert outcome(tmp_path, [str(tmp_path)]) == 1
    write(tmp_path, rolling({"events_2_app.compact": log_of("red")}))
    assert "compacted" in outcome(tmp_path, [str(tmp_path)])


@pytest.mark.parametrize(("log", "is_read"), [(RUN, 1), (log_of("*********(redacted)"), 1), (log_of("blue"), 0)])
def test_in_ones_own_location_a_log_is_read_unless_it_names_another_namespace(tmp_path, log, is_read):
    write(tmp_path, {"red/app": log})
    assert (outcome(tmp_path / "red", [f"{tmp_path}/{{namespace}}"]) == 1) == is_read


@pytest.mark.parametrize(("link", "target", "folder"), [("red/app", "blue/app", "red"), ("red/x", "blue", "red/x")])
@pytest.mark.parametrize("log", [RUN, "", log_of("blue")], ids=["unnamed", "empty", "named"])
def test_a_link_does_not_make_anothers_log_ones_own(tmp_path, link, target, folder, log):
    (tmp_path / "red").mkdir()
    (tmp_path / link).symlink_to(tmp_path / target)
    absent = outcome(tmp_path / folder, [f"{tmp_path}/{{namespace}}"])
    write(tmp_path, {"blue/app": log})
    assert outcome(tmp_path / folder, [f"{tmp_path}/{{namespace}}"]) == absent


def test_ones_own_first_part_does_not_vouch_for_a_link_to_anothers_part(tmp_path):
    write(tmp_path / "red", rolling({"events_1_app": log_of("red")}))
    (tmp_path / "red/eventlog_v2_app/events_2_app").symlink_to(tmp_path / "blue/part")
    absent = outcome(tmp_path / "red", [str(tmp_path)])
    write(tmp_path, {"blue/part": RUN})
    assert outcome(tmp_path / "red", [str(tmp_path)]) == absent and "was found" in absent


def ask(reply):
    server = serve(reply)
    try:
        return summarise(driver_api.Driver(f"http://127.0.0.1:{server.server_port}").read())
    finally:
        server.shutdown()


def driver(stage, peaks=None):
    """One executor with six cores and two slots, and one stage that ran for 30 s."""
    start, end = "2030-01-01T00:00:00.000GMT", "2030-01-01T00:00:30.000GMT"
    zeros = "stageId attemptId numActiveTasks executorDeserializeTime jvmGcTime inputBytes inputRecords"
    zeros += " shuffleReadBytes shuffleWriteBytes diskBytesSpilled peakExecutionMemory"
    ran = {"submissionTime": start, "completionTime": end, "numCompleteTasks": 2, "executorRunTime": 60_000}
    replies = {
        "applications": [{"id": "app", "attempts": [{"startTimeEpoch": 1_893_456_000_000, "duration": 30_000}]}],
        "stages": [dict.fromkeys(zeros.split(), 0) | ran | stage],
        "allexecutors": [
            {
                "id": "driver",
                "totalCores": 0,
                "maxTasks": 0,
                "addTime": start,
                "rddBlocks": 0,
                "peakMemoryMetrics": DRIVERS_PEAKS,
            },
            {"id": "1", "totalCores": 6, "maxTasks": 2, "addTime": start, "rddBlocks": 0, "peakMemoryMetrics": peaks},
        ],
    }
    return lambda path: json.dumps(replies.get(path.partition("?")[0].rpartition("/")[2], []))


DRIVERS_PEAKS = {"OffHeapUnifiedMemory": 99 * MIB}


def test_the_rest_api_gives_slots_off_heap_memory_and_records():
    seen = ask(driver({"inputRecords": 9}, {"OffHeapUnifiedMemory": 7 * MIB}))
    assert (seen.idle_share, seen.peak_off_heap_mib, seen.input_records) == (0, 7, 9)
    seen = ask(driver({}))
    assert (seen.peak_off_heap_mib, seen.input_records) == (None, None)


@pytest.mark.parametrize(
    ("reply", "waiting"),
    [
        (driver({"submissionTime": None}), True),
        (driver({"numCompleteTasks": 0, "numActiveTasks": 2}), True),
        (lambda _path: "[]", True),
        (lambda _path: "Spark is starting up. Please wait a while until it's ready.", True),
        (driver({"executorRunTime": 0}), False),
        (driver({"diskBytesSpilled": -MIB}), False),
        (lambda _path: "<html>", False),
    ],
)
def test_a_driver_with_no_finished_task_is_told_from_one_that_gives_no_answer(reply, waiting):
    with pytest.raises(MetricsUnknown) as unknown:
        ask(reply)
    assert isinstance(unknown.value, NoTaskYet) is waiting
