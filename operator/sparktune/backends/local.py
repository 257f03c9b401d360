"""Runs a trial with spark-submit, in one JVM on this machine."""

import importlib.util
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Self

import psutil

from sparktune.analysis.stored_profile import stored_metrics
from sparktune.api.trial import Cause, NodeLoad, TrialStatus
from sparktune.backends.base import ResourceBackend
from sparktune.backends.kubeflow import Kubeflow
from sparktune.backends.results import properties_text
from sparktune.errors import UserError
from sparktune.spark.application import Application
from sparktune.spark.documents import dig
from sparktune.spark.footprint import footprint
from sparktune.telemetry import event_log, logs
from sparktune.telemetry.errors import MetricsUnknown
from sparktune.tuning.lifecycle import Supervisor
from sparktune.workloads.builtin import read_report

POLL_SECONDS = 0.25
_LOG_TAIL_BYTES = 2**20
_OLDEST_JAVA = 17
_MANY_SHORT_PROCESSES = 10
_DEPENDENCY_FLAGS = {
    "jars": "--jars",
    "pyFiles": "--py-files",
    "files": "--files",
    "archives": "--archives",
    "packages": "--packages",
    "excludePackages": "--exclude-packages",
    "repositories": "--repositories",
}
_CLUSTER_ONLY = ("spark.kubernetes.", "spark.dynamicAllocation.", "spark.master", "spark.submit.deployMode")


@dataclass(frozen=True)
class Local(Kubeflow):
    """This is a SparkApplication's spec that is run with this machine's Spark."""

    threads: int = 1

    @classmethod
    def running(cls, source: ResourceBackend, threads: int) -> Self:
        spark_home()
        return cls(source.spec | {"sparkVersion": metadata.version("pyspark")}, source.scheduled, threads=threads)

    def read(self) -> Application:
        return replace(super().read(), local_threads=self.threads)

    def validate(self) -> None:
        Kubeflow(self.spec | {"type": "Python", "mode": "cluster"}).validate()


def machine_threads() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def machine_load() -> NodeLoad:
    load = [round(average / (os.cpu_count() or 1), 3) for average in psutil.getloadavg()]
    return NodeLoad(mean=load, max=load)


def spark_home() -> Path:
    package = importlib.util.find_spec("pyspark")
    if package is None or package.origin is None:
        raise UserError("SparkMissing", "pyspark is not installed: install sparktune with its `local` extra")
    return Path(package.origin).parent


def check_java() -> None:
    java = shutil.which("java", path=Path(home, "bin") if (home := os.environ.get("JAVA_HOME")) else None)
    banner = subprocess.run([java, "-version"], capture_output=True, text=True).stderr if java else ""
    version = re.search(r'version "(\d+)', banner)
    if not version or int(version[1]) < _OLDEST_JAVA:
        raise UserError("JavaMissing", f"Spark needs Java {_OLDEST_JAVA} or newer, on PATH or under JAVA_HOME")


def local_path(uri: str, folder: Path) -> str:
    """Returns the path of a file of the job on this machine. A relative path starts at `folder`."""
    path = re.sub(r"^(local|file):(//)?", "", uri)
    return uri if "://" in path else str((folder / Path(path).expanduser()).resolve())


def run_with_metrics(job: Local, folder: Path, log_path: Path, own_timer: bool, supervise: Supervisor) -> TrialStatus:
    """Runs the job with a temporary event log, and adds the metrics from that log to its status."""
    with tempfile.TemporaryDirectory(prefix="sparktune-events-") as events:
        conf = {"enabled": "true", "dir": events, "rolling.enabled": "false", "compress": "false"}
        logged = job.patched({"sparkConf": {f"spark.eventLog.{name}": value for name, value in conf.items()}})
        status = run(logged, folder, log_path, own_timer, supervise, Path(events))
        written = [path for path in Path(events).iterdir() if not path.name.startswith(".")]
        if largest := max(written, key=lambda path: path.stat().st_size, default=None):
            with suppress(MetricsUnknown):
                status.metrics = stored_metrics(event_log.read(events, largest.stem))
        return status


def run(
    job: Local, folder: Path, log_path: Path, own_timer: bool, supervise: Supervisor, events: Path | None = None
) -> TrialStatus:
    """Runs to the end, or until `supervise` stops it. Relative paths start at `folder`.

    It makes progress while its output grows, or the event log in the folder `events` does.
    """
    status = TrialStatus(launched_at=datetime.now(UTC))
    size, stop = footprint(job.application).total, None
    with _submitted(job, folder, log_path) as process:
        meter = _CpuMeter(process.pid)
        started, written, grew_at = time.monotonic(), 0, 0.0
        while process.returncode is None and not stop:
            meter.sample()
            with suppress(subprocess.TimeoutExpired):
                process.wait(POLL_SECONDS)
            status.run_seconds = status.wall_seconds = round(time.monotonic() - started, 3)
            status.core_hours = size.cores * status.run_seconds / 3600
            status.gib_hours = size.memory_mib / 1024 * status.run_seconds / 3600
            with suppress(OSError):  # Spark renames its event log as it ends.
                files = [log_path, *events.iterdir()] if events else []
                if (size_now := sum(path.stat().st_size for path in files)) != written:
                    written, grew_at = size_now, status.run_seconds
            status.seconds_without_progress = status.run_seconds - grew_at if events else None
            stop = supervise(status) if process.returncode is None else None
        status.node_cpu, status.neighbour_cpu = meter.shares()
    status.finished_at, status.seconds_without_progress = datetime.now(UTC), None
    return status.ended(*stop) if stop else _outcome(status, process.returncode, _tail(log_path), own_timer)


def _outcome(status: TrialStatus, exit_code: int, log: str, own_timer: bool) -> TrialStatus:
    if logs.memory_cause(log, failed=exit_code != 0):
        # In local mode the driver's heap is the only one.
        status.memory_loss = Cause.DRIVER_HEAP
    if exit_code == 0:
        report = read_report(log) if own_timer else None
        if own_timer and not report:
            return status.ended(Cause.UNKNOWN, "The workload printed no result line.")
        status.seconds, status.checksum = (report.seconds, report.checksum) if report else (status.run_seconds, None)
        return status.ended(None)
    if status.memory_loss:
        return status.ended(status.memory_loss, "The JVM's heap filled.")
    if exit_code < 0 or exit_code in (130, 137, 143):
        return status.ended(Cause.UNKNOWN, "Spark was ended by a signal.")
    return status.ended(*logs.disk_full(log) or logs.set_up_cause(log) or (Cause.JOB_ERROR, logs.error_line(log)))


@contextmanager
def _submitted(job: Local, folder: Path, log_path: Path) -> Iterator["subprocess.Popen[bytes]"]:
    with tempfile.TemporaryDirectory(prefix="sparktune-") as scratch, log_path.open("wb") as log:
        conf = {"spark.local.dir": scratch, "spark.ui.enabled": "false"}
        conf |= {key: value for key, value in job.application.conf.items() if not key.startswith(_CLUSTER_ONLY)}
        conf |= {f"spark.hadoop.{key}": value for key, value in job.spec.get("hadoopConf", {}).items()}
        # The settings go in a file, because anyone on the machine can read a command line.
        properties = Path(scratch, "spark.properties")
        properties.write_text(properties_text(conf), encoding="utf-8")
        process = subprocess.Popen(
            _command(job, folder, properties),
            cwd=folder,
            env=_environment(job),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _command(job: Local, folder: Path, properties: Path) -> list[str]:
    command = [str(spark_home() / "bin" / "spark-submit"), "--master", f"local[{job.application.local_threads}]"]
    command += ["--properties-file", str(properties)]
    if main_class := job.spec.get("mainClass"):
        command += ["--class", main_class]
    for name, flag in _DEPENDENCY_FLAGS.items():
        if listed := dig(job.spec, "deps", name):
            are_files = name in ("jars", "pyFiles", "files", "archives")
            command += [flag, ",".join(local_path(item, folder) if are_files else item for item in listed)]
    return [*command, local_path(job.application.main_file, folder), *job.spec.get("arguments", [])]


def _environment(job: Local) -> dict[str, str]:
    defaults = {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    listed = [*(job.application.pods["driver"].container.get("env") or []), *(dig(job.spec, "driver", "env") or [])]
    own = {entry["name"]: str(entry["value"]) for entry in listed if "value" in entry}
    variables = (dig(job.spec, "driver", "envVars") or {}) | own
    return defaults | dict(os.environ) | variables | {"SPARK_HOME": str(spark_home())}


def _tail(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _LOG_TAIL_BYTES))
        return file.read().decode(errors="replace")


class _CpuMeter:
    """Measures the machine's CPU utilisation during a run, and how much of it other processes caused."""

    def __init__(self, pid: int) -> None:
        self._root = psutil.Process(pid)
        self._first = self._last = self._machine()
        self._own: dict[int, float] = {}
        self._looks: Counter[int] = Counter()

    @staticmethod
    def _machine() -> tuple[float, float]:
        times = psutil.cpu_times()
        return sum(times), times.idle + getattr(times, "iowait", 0)

    def sample(self) -> None:
        with suppress(psutil.Error):
            for process in [self._root, *self._root.children(recursive=True)]:
                with suppress(psutil.Error):
                    self._own[process.pid] = sum(process.cpu_times()[:2])
                    self._looks[process.pid] += 1
        self._last = self._machine()

    def shares(self) -> tuple[float | None, float | None]:
        total, idle = (last - first for last, first in zip(self._last, self._first, strict=True))
        if total <= 0:
            return None, None
        # Processes that come and go between looks, as Python workers that are not reused do, would pass for neighbours.
        if sum(looks <= 2 for looks in self._looks.values()) >= _MANY_SHORT_PROCESSES:
            return round(1 - idle / total, 3), None
        return round(1 - idle / total, 3), round(max(0.0, 1 - (idle + sum(self._own.values())) / total), 3)
