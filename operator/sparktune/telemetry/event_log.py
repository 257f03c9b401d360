"""Reads a run's metrics from its event log: plain or zstd, single or rolling, a line at a time."""

import io
import json
import logging
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import fsspec
from fsspec.implementations.local import LocalFileSystem

from sparktune.api.metrics import RunMetrics
from sparktune.spark.documents import Json, dig
from sparktune.telemetry.tally import SHUFFLE_JOIN, MetricsUnknown, Stage, Tally

log = logging.getLogger(__name__)

LONGEST_LINE_BYTES = 4 * 2**20
"""Longer lines are query plans, and only their start is read."""
MOST_SECONDS = 60
_MOST_KEPT_STAGES = 10_000
_EVENT = re.compile(rb'\{"Event":"(?:[\w.]+\.)?SparkListener(\w+)"')
_PARSED = {b"TaskEnd", b"StageSubmitted", b"StageCompleted", b"ExecutorAdded", b"ExecutorRemoved"}
_PARSED |= {b"EnvironmentUpdate", b"ResourceProfileAdded"}
_NOT_FOUND = "no plain or zstd event log of this run was found that the operator may read"
_LACKS_PARTS = "the rolling event log lacks some of its parts, so the run's totals are not known"


@dataclass(frozen=True)
class Tenant:
    """The namespace on whose behalf a log is read."""

    namespace: str
    shares_folder: bool
    """Other namespaces may log there too, so a log must name this one before anything is said of it."""


def read(folder: str, application_id: str, tenant: Tenant | None = None) -> RunMetrics:
    if not re.fullmatch(r"[\w-]{1,100}", application_id):
        raise MetricsUnknown("the application's id is not known")
    may_explain = not (tenant and tenant.shares_folder)
    try:
        files = _Files(folder, application_id)
        if tenant and (tenant.shares_folder or files.linked):
            may_explain = False
            if files.namespace() != tenant.namespace:
                raise MetricsUnknown("the event log does not name the run's namespace")
            may_explain = True
        return files.metrics(_Reader(tenant))
    except MetricsUnknown as unknown:
        why = str(unknown)
    # Each store's driver has errors of its own, whose text may quote credentials or the log.
    except Exception as error:
        why = f"the event log cannot be read ({type(error).__name__})"
    if not may_explain:
        # Any reason would tell the tenant that another's log exists, so only the administrator gets it.
        log.info("the event log of %s was not read: %s", application_id, why)
    raise MetricsUnknown(why if may_explain else _NOT_FOUND)


class _Files:
    """The files of one log, in order."""

    def __init__(self, folder: str, application_id: str) -> None:
        self._deadline = time.monotonic() + MOST_SECONDS
        store, root = fsspec.url_to_fs(folder, use_listings_cache=False)
        rolling = f"{root}/eventlog_v2_{application_id}"
        # Only the first part names the namespace, so a later one that is a link could be anyone's.
        if isinstance(store, LocalFileSystem) and any(part.is_symlink() for part in Path(rolling).glob("events_*")):
            raise MetricsUnknown(_NOT_FOUND)
        single = (f"{root}/{application_id}{codec}{state}" for codec in ("", ".zstd") for state in ("", ".inprogress"))
        parts = [path for path in store.glob(f"{rolling}/events_*") if _number(path) is not None and store.isfile(path)]
        self._store, self._rolling = store, bool(parts)
        self._paths: list[str] = sorted(parts, key=lambda p: _number(p) or 0) or list(filter(store.isfile, single))[:1]
        if not self._paths:
            raise MetricsUnknown(_NOT_FOUND)
        self._marker = f"{rolling}/appstatus_{application_id}.inprogress"

    @property
    def linked(self) -> bool:
        """On a volume, a link in a namespace's own folder can lead to another's."""
        return isinstance(self._store, LocalFileSystem) and any(Path(p).resolve() != Path(p) for p in self._paths)

    def namespace(self) -> str | None:
        """The one that the log names before its first stage."""
        for line in self._read(self._paths[0]):
            if _kind(line) == b"EnvironmentUpdate":
                return _namespace(json.loads(line))
            if _kind(line) in (b"StageSubmitted", b"TaskEnd"):
                break
        return None

    def metrics(self, reader: "_Reader") -> RunMetrics:
        if self._rolling and any(".compact" in path.rpartition("/")[2] for path in self._paths):
            raise MetricsUnknown(
                "the event log was compacted, so the run's totals are not known: "
                "unset the history server's spark.history.fs.eventLog.rolling.maxFilesToRetain"
            )
        if self._rolling and list(map(_number, self._paths)) != list(range(1, len(self._paths) + 1)):
            raise MetricsUnknown(_LACKS_PARTS)
        for path in self._paths:
            empty = True
            for line in self._read(path):
                reader.take(line)
                empty = False
            if empty and path != self._paths[-1] and not reader.ended:
                raise MetricsUnknown(_LACKS_PARTS)
        # A killed driver writes no end, and leaves its marker. Otherwise the last parts are gone.
        if self._rolling and not (reader.ended or self._store.isfile(self._marker)):
            raise MetricsUnknown(_LACKS_PARTS)
        return reader.finish()

    def _read(self, path: str) -> Iterator[bytes]:
        if codec := re.search(r"\.(lz4|lzf|snappy)$", path):
            raise MetricsUnknown(f"the event log is in {codec[1]}: set spark.eventLog.compression.codec to zstd")
        with self._store.open(path, compression="zstd" if ".zstd" in path.rpartition("/")[2] else None) as file:
            yield from _lines(io.BufferedReader(file), self._deadline)


def _number(path: str) -> int | None:
    return int(match[1]) if (match := re.search(r"/events_(\d+)_[^/]*$", path)) else None


def _kind(line: bytes) -> bytes:
    return match[1] if (match := _EVENT.match(line)) else b""


def _namespace(environment: Json) -> str | None:
    """None too where Spark has redacted it, as it does a name with `secret` or `token` in it."""
    name = str(dig(environment, "Spark Properties", "spark.kubernetes.namespace") or "")
    return name if re.fullmatch(r"[a-z0-9-]+", name) else None


def _lines(file: IO[bytes], deadline: float) -> Iterator[bytes]:
    starts_a_line = True
    while piece := file.readline(LONGEST_LINE_BYTES):
        if time.monotonic() > deadline:
            raise MetricsUnknown(f"the event log takes over {MOST_SECONDS} s to read")
        if starts_a_line:
            yield piece
        starts_a_line = piece.endswith(b"\n")


class _Reader:
    def __init__(self, tenant: Tenant | None) -> None:
        self.ended = False
        self._tenant, self._tally = tenant, Tally()
        # Kept past their completion, since a task can end after its stage. The longest untouched comes first.
        self._stages: dict[tuple[int, int], Stage] = {}
        self._executors: dict[str, Json] = {}
        self._profiles: dict[int, Json] = {}
        self._task_cpus = 1.0

    def take(self, line: bytes) -> None:
        kind = _kind(line)
        self.ended |= kind == b"ApplicationEnd"
        if kind == b"SQLExecutionStart":
            self._tally.sql = True
            self._tally.shuffle_joins |= bool(SHUFFLE_JOIN.search(line.decode(errors="replace")))
        # A line with no end is too long, or is the last of a driver that was killed.
        elif kind in _PARSED and line.endswith(b"\n"):
            self._take(kind, json.loads(line))

    def finish(self) -> RunMetrics:
        for stage in self._stages.values():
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
            case b"ExecutorAdded":
                self._executors[event["Executor ID"]] = event["Executor Info"]
                tally.at(event["Timestamp"], slots=self._slots(event["Executor Info"]))
            case b"ExecutorRemoved":
                removed = self._executors.pop(event["Executor ID"], None)
                tally.at(event["Timestamp"], slots=-self._slots(removed) if removed else 0)
            case _:
                # An executor can be logged before the settings that decide its slots.
                before = sum(map(self._slots, self._executors.values()))
                self._settings(kind, event)
                tally.at(0, slots=sum(map(self._slots, self._executors.values())) - before)

    def _settings(self, kind: bytes, event: Json) -> None:
        if kind == b"ResourceProfileAdded":
            self._profiles[event["Resource Profile Id"]] = event
        elif self._tenant and _namespace(event) not in (None, self._tenant.namespace):
            raise MetricsUnknown(_NOT_FOUND)
        else:
            self._task_cpus = float(dig(event, "Spark Properties", "spark.task.cpus") or 1)

    def _slots(self, executor: Json) -> int:
        """How many tasks it can run at once: the scarcest of its resources decides."""
        profile = self._profiles.get(executor.get("Resource Profile Id", 0), {})
        needs, has = (
            {name: request["Amount"] for name, request in profile.get(f"{side} Resource Requests", {}).items()}
            for side in ("Task", "Executor")
        )
        needs, has = {"cpus": self._task_cpus} | needs, has | {"cpus": executor["Total Cores"]}
        return min(int(has[name] / amount + 1e-9) for name, amount in needs.items() if amount and name in has)

    def _task(self, event: Json) -> None:
        if not (metrics := event.get("Task Metrics")):
            return
        key, fetched = (event["Stage ID"], event["Stage Attempt ID"]), metrics["Shuffle Read Metrics"]
        stage = self._stages[key] = self._stages.pop(key, Stage())
        if len(self._stages) > _MOST_KEPT_STAGES:
            self._tally.add(self._stages.pop(next(iter(self._stages))))
        task_time = metrics["Executor Run Time"] + metrics["Executor Deserialize Time"]
        stage.tasks += 1
        stage.task_time += task_time
        stage.longest_task = max(stage.longest_task, task_time)
        stage.gc_time += metrics["JVM GC Time"]
        stage.input += metrics["Input Metrics"]["Bytes Read"]
        stage.input_records += metrics["Input Metrics"].get("Records Read", 0)
        stage.shuffle_read += fetched["Local Bytes Read"] + fetched["Remote Bytes Read"]
        stage.shuffle_write += metrics["Shuffle Write Metrics"]["Shuffle Bytes Written"]
        stage.spill += metrics["Disk Bytes Spilled"]
        stage.peak_task_memory = max(stage.peak_task_memory, _peak_execution_memory(event))
        self._tally.at(event["Task Info"]["Finish Time"])
        self._tally.sample(event.get("Task Executor Metrics"))


def _peak_execution_memory(task_end: Json) -> float:
    """Spark 2 has it only among the task's accumulables."""
    if (peak := task_end["Task Metrics"].get("Peak Execution Memory")) is not None:
        return float(peak)
    updates = {each.get("Name"): each.get("Update", 0) for each in task_end["Task Info"].get("Accumulables", [])}
    return float(updates.get("internal.metrics.peakExecutionMemory", 0))
