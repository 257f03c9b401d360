"""Reads a run's metrics from its event log: plain or zstd, single or rolling, a line at a time."""

import io
import json
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import IO

import fsspec

from sparktune.api.metrics import RunMetrics
from sparktune.runners.tally import SHUFFLE_JOIN, MetricsUnknown, Stage, Tally
from sparktune.spark.application import Application, Json, dig

LONGEST_LINE_BYTES = 4 * 2**20
"""Longer lines are query plans, and only their start is read."""
MOST_SECONDS = 60
_MOST_OPEN_STAGES = 10_000
_EVENT = re.compile(rb'\{"Event":"(?:[\w.]+\.)?SparkListener(\w+)"')
_PARSED = {b"TaskEnd", b"StageSubmitted", b"StageCompleted", b"ExecutorAdded", b"ExecutorRemoved"}


def listed_folder(app: Application, locations: Iterable[str]) -> str | None:
    """Where the job writes its event log, if that is within one of `locations`."""
    if app.conf.get("spark.eventLog.enabled", "").strip().lower() != "true":
        return None
    folder = _plain(app.conf.get("spark.eventLog.dir", ""))
    # fsspec would follow `..`, chain file systems at `::`, and expand the rest as patterns.
    if re.search(r"(^|/)\.\.(/|$)|::|[*?\[\]%#\\]", folder):
        return None
    return folder if any(f"{folder}/".startswith(f"{_plain(location)}/") for location in locations) else None


def _plain(location: str) -> str:
    return re.sub(r"^file:(//)?", "", location.strip()).rstrip("/")


def read(folder: str, application_id: str) -> RunMetrics:
    if not re.fullmatch(r"[\w-]{1,100}", application_id):
        raise MetricsUnknown("the application's id is not known")
    reader, deadline = _Reader(), time.monotonic() + MOST_SECONDS
    try:
        for file in _files(folder, application_id):
            for line in _lines(file, deadline):
                reader.take(line)
        return reader.finish()
    except MetricsUnknown:
        raise
    # Each store's driver has errors of its own, whose text may quote credentials or the log.
    except Exception as error:
        raise MetricsUnknown(f"the event log cannot be read ({type(error).__name__})") from None


def _files(folder: str, application_id: str) -> Iterator[IO[bytes]]:
    store, root = fsspec.url_to_fs(folder, use_listings_cache=False)
    rolling = filter(store.isfile, store.glob(f"{root}/eventlog_v2_{application_id}/events_*"))
    single = (f"{root}/{application_id}{codec}{state}" for codec in ("", ".zstd") for state in ("", ".inprogress"))
    paths = sorted(rolling, key=lambda path: int(path.rpartition("/events_")[2].split("_")[0]))
    if not (paths := paths or list(filter(store.isfile, single))[:1]):
        raise MetricsUnknown("no plain or zstd event log was found")
    for path in paths:
        if codec := re.search(r"\.(lz4|lzf|snappy)$", path):
            raise MetricsUnknown(f"the event log is in {codec[1]}: set spark.eventLog.compression.codec to zstd")
        with store.open(path, compression="zstd" if ".zstd" in path.rpartition("/")[2] else None) as file:
            yield io.BufferedReader(file)


def _lines(file: IO[bytes], deadline: float) -> Iterator[bytes]:
    starts_a_line = True
    while piece := file.readline(LONGEST_LINE_BYTES):
        if time.monotonic() > deadline:
            raise MetricsUnknown(f"the event log takes over {MOST_SECONDS} s to read")
        if starts_a_line:
            yield piece
        starts_a_line = piece.endswith(b"\n")


class _Reader:
    def __init__(self) -> None:
        self._tally = Tally()
        self._open: dict[tuple[int, int], Stage] = defaultdict(Stage)
        self._cores: dict[str, int] = {}

    def take(self, line: bytes) -> None:
        kind = match[1] if (match := _EVENT.match(line)) else b""
        if kind == b"SQLExecutionStart":
            self._tally.sql = True
            self._tally.shuffle_joins |= bool(SHUFFLE_JOIN.search(line.decode(errors="replace")))
        # A line with no end is too long, or is the last of a driver that was killed.
        elif kind in _PARSED and line.endswith(b"\n"):
            self._take(kind, json.loads(line))

    def finish(self) -> RunMetrics:
        for stage in self._open.values():
            self._tally.add(stage)
        return self._tally.metrics("EventLog")

    def _take(self, kind: bytes, event: Json) -> None:
        tally, info = self._tally, event.get("Stage Info", {})
        match kind:
            case b"TaskEnd":
                self._task(event)
            case b"StageSubmitted":
                tally.at(info.get("Submission Time", 0), stages=1)
                levels = [rdd["Storage Level"] for rdd in info["RDD Info"]]
                tally.caches |= any(level["Use Memory"] or level["Use Disk"] for level in levels)
            case b"StageCompleted":
                tally.at(info.get("Completion Time", 0), stages=-1)
                tally.add(self._open.pop((info["Stage ID"], info["Stage Attempt ID"]), Stage()))
            case b"ExecutorAdded":
                self._cores[event["Executor ID"]] = event["Executor Info"]["Total Cores"]
                tally.at(event["Timestamp"], cores=self._cores[event["Executor ID"]])
            case b"ExecutorRemoved":
                tally.at(event["Timestamp"], cores=-self._cores.pop(event["Executor ID"], 0))

    def _task(self, event: Json) -> None:
        if not (metrics := event.get("Task Metrics")):
            return
        if len(self._open) > _MOST_OPEN_STAGES:
            self._tally.add(self._open.pop(next(iter(self._open))))
        stage, fetched = self._open[event["Stage ID"], event["Stage Attempt ID"]], metrics["Shuffle Read Metrics"]
        task_time = metrics["Executor Run Time"] + metrics["Executor Deserialize Time"]
        stage.tasks += 1
        stage.task_time += task_time
        stage.longest_task = max(stage.longest_task, task_time)
        stage.gc_time += metrics["JVM GC Time"]
        stage.input += metrics["Input Metrics"]["Bytes Read"]
        stage.shuffle_read += fetched["Local Bytes Read"] + fetched["Remote Bytes Read"]
        stage.shuffle_write += metrics["Shuffle Write Metrics"]["Shuffle Bytes Written"]
        stage.spill += metrics["Disk Bytes Spilled"]
        stage.peak_task_memory = max(stage.peak_task_memory, metrics["Peak Execution Memory"])
        self._tally.at(event["Task Info"]["Finish Time"])
        self._tally.peak_heap = max(self._tally.peak_heap, dig(event, "Task Executor Metrics", "JVMHeapMemory") or 0)
