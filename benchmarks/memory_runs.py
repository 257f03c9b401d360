"""Runs a job of live_jobs/appetites.py on one real executor, and keeps its event log and the kernel's figures."""

import hashlib
import importlib.util
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

JOBS_FILE = Path(__file__).parent / "live_jobs" / "appetites.py"
CORES = 2
_MOST_SECONDS = 120
_HEAPS = [round(512 * 2 ** (step / 5)) for step in range(15)]
_MOST_GC_SHARE = 0.25
_MOST_SLOWDOWN = 1.5


def run(job: str, conf: dict[str, str], cache: Path) -> Path:
    """Returns a folder with the run's `events` and `process.json`. A run that is in the cache is not repeated."""
    folder = cache / f"{job}-{hashlib.sha256(json.dumps(conf, sort_keys=True).encode()).hexdigest()[:10]}"
    if not (folder / "process.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch, (folder / "driver.log").open("wb") as log:
            process = _submit(job, conf, Path(scratch), log)
            try:
                figures = _watch(process)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            (folder / "events").write_bytes(next(Path(scratch, "events").glob("app-*")).read_bytes())
        (folder / "process.json").write_text(json.dumps(figures | {"conf": conf}))
    return folder


def _submit(job, conf, scratch, log):
    # The worker writes into Spark's home, so it gets one of its own.
    for name in ("bin", "jars", "python"):
        (scratch / name).symlink_to(Path(importlib.util.find_spec("pyspark").origin).parent / name)
    (scratch / "events").mkdir()
    heap = conf["spark.executor.memory"]
    conf = conf | {
        "spark.executor.extraJavaOptions": f"-Xms{heap}",  # Spark's image for Kubernetes does the same.
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.task.maxFailures": "1",
        "spark.ui.enabled": "false",
        "spark.local.dir": scratch,
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": scratch / "events",
        "spark.eventLog.rolling.enabled": "false",
        "spark.eventLog.compress": "false",
    }
    command = [scratch / "bin" / "spark-submit", "--master", f"local-cluster[1,{CORES},{heap.removesuffix('m')}]"]
    command += [f"--conf={key}={value}" for key, value in conf.items()]
    variables = {"SPARK_HOME": str(scratch), "SPARK_SCALA_VERSION": "2.13", "PYSPARK_PYTHON": sys.executable}
    variables |= dict.fromkeys(("SPARK_LOCAL_IP", "SPARK_LOCAL_HOSTNAME"), "127.0.0.1")
    return subprocess.Popen(
        [*command, JOBS_FILE.resolve(), job, scratch / "data"],
        cwd=scratch,
        env=os.environ | variables,
        stdout=log,
        stderr=log,
        start_new_session=True,
    )


def _watch(process):
    """Measures the executor from outside: the most that its processes held, and the CPU time of Spark's poller."""
    started, executor, rss, polling, lifetime = time.monotonic(), None, 0, 0.0, 0.0
    while process.poll() is None and time.monotonic() - started < _MOST_SECONDS:
        time.sleep(0.2)
        with suppress(psutil.Error, OSError, StopIteration):
            children = [] if executor else psutil.Process(process.pid).children()
            executor = executor or next(each for each in children if "--executor-id" in _arguments(each))
            rss = max(rss, sum(each.memory_info().rss for each in [executor, *executor.children(recursive=True)]))
            for thread in executor.threads():
                if Path(f"/proc/{executor.pid}/task/{thread.id}/comm").read_text().startswith("executor-metric"):
                    polling, lifetime = thread.user_time + thread.system_time, time.time() - executor.create_time()
    return {
        "exit_code": process.poll(),
        "seconds": round(time.monotonic() - started, 1),
        "rss_mib": round(rss / 2**20),
        "polling_core_share": round(polling / lifetime, 4) if lifetime else 0,
    }


def _arguments(process):
    return process.as_dict(["cmdline"])["cmdline"] or []


def tasks_of(folder: Path) -> dict[str, float]:
    """Reads the log without sparktune, so that what counts as working does not depend on what is being judged."""
    lines = [line for line in (folder / "events").read_text().splitlines() if "SparkListenerTaskEnd" in line[:40]]
    ends = [json.loads(line) for line in lines if line.endswith("}")]
    names = ("Executor CPU Time", "Executor Run Time", "JVM GC Time")
    cpu, run_time, gc = (sum(end.get("Task Metrics", {}).get(name, 0) for end in ends) for name in names)
    return {"cpu_seconds": cpu / 1e9, "gc_share": gc / max(run_time, 1)}


def figures_of(folder: Path) -> dict:
    return json.loads((folder / "process.json").read_text()) | tasks_of(folder)


def smallest_heap(job: str, conf: dict[str, str], cache: Path) -> tuple[int, dict]:
    """Bisects for the smallest heap that works, and returns it with the figures of its run."""
    oversized = figures_of(run(job, conf, cache))
    fails, works, best = -1, len(_HEAPS), (int(conf["spark.executor.memory"].removesuffix("m")), oversized)
    # The fastest run is the reference, because the oversized one pays for touching all that memory.
    fastest = oversized["cpu_seconds"]
    while works - fails > 1:
        middle = (fails + works) // 2
        seen = figures_of(run(job, conf | {"spark.executor.memory": f"{_HEAPS[middle]}m"}, cache))
        # A failed task or a lost executor fails the job, because no task may be retried.
        slow = seen["gc_share"] > _MOST_GC_SHARE or seen["cpu_seconds"] > _MOST_SLOWDOWN * fastest
        if seen["exit_code"] == 0 and not slow:
            works, best, fastest = middle, (_HEAPS[middle], seen), min(fastest, seen["cpu_seconds"])
        else:
            fails = middle
    return best
