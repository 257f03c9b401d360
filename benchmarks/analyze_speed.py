"""Times `sparktune analyze` beside the history server's replay and spark-ignis, on many small logs and on one huge one.

The logs are four real Spark runs, multiplied with fresh ids, names and times (see speed_logs.py). They are plain, as
spark-ignis reads none of Spark's codecs by its name, and every tool finds them in the page cache. The checks of
growth, at a million tasks and at 10,000 logs, use zstd, which is Spark's default.

sparktune is timed as a whole command. The history server gets a warm JVM and a thread for each core, although it would
by default use a quarter as many. spark-ignis gets a process for each core. Neither can split one log among cores.
The last line is JSON. It needs Java with its compiler, and the `local` and `bench` extras.
"""

import argparse
import io
import json
import math
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import loky
import psutil
import pyspark
import speed_logs

PEERS = Path(__file__).parent / "peers"
CORES = loky.cpu_count()
FULL_GIGABYTES, FULL_TASKS, FULL_LOGS = 2, 1_000_000, 10_000
GROWTH = 4
"""Growth is measured from a quarter of the full size."""
TOLERANCE = 1.25


class Timing(NamedTuple):
    seconds: float
    tasks: int
    rss_mib: float = 0


def run(*command):
    """Returns the command's seconds, its output, and the largest resident size in MiB seen in any of its processes."""
    peak, ended = 0, threading.Event()

    def watch():
        nonlocal peak
        while not ended.wait(0.1):
            with suppress(psutil.Error):
                peak = max(peak, *(each.memory_info().rss for each in (process, *process.children(recursive=True))))

    with tempfile.TemporaryFile() as errors:
        started = time.perf_counter()
        process = psutil.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=errors)
        threading.Thread(target=watch, daemon=True).start()
        output = process.communicate()[0]
        seconds = time.perf_counter() - started
        ended.set()
        if process.returncode:
            errors.seek(0)
            sys.exit(f"{command[0]} failed:\n{errors.read().decode()[-3000:]}")
    return seconds, output, peak / 2**20


def sparktune(folder):
    seconds, output, rss_mib = run(Path(sys.executable).with_name("sparktune"), "analyze", folder, "--json")
    return Timing(seconds, sum(job["tasks"] for job in json.loads(output)["jobs"]), rss_mib)


def history_server(folder, warm_up):
    jars = Path(pyspark.__file__).parent / "jars" / "*"
    # The parallel collector has the best throughput, and the heap is large enough never to hold it back.
    java = ["java", "-XX:+UseParallelGC", "-XX:MaxRAMPercentage=50", "-cp", jars]
    seconds, tasks = run(*java, PEERS / "HistoryServerReplay.java", folder, warm_up, CORES)[1].split()[-2:]
    return Timing(float(seconds), int(tasks))


def peer(folder):
    seconds, output, rss_mib = run(sys.executable, PEERS / "ignis_fleet.py", folder, CORES)
    return Timing(seconds, int(output), rss_mib)


def survey(folder):
    """Returns the folder's plain gigabytes and tasks. Reading it also puts it in the page cache."""
    size = tasks = 0
    for path in folder.iterdir():
        with io.BufferedReader(speed_logs.open_log(path, "rb"), 2**20) as file:
            for line in file:
                size, tasks = size + len(line), tasks + line.startswith(speed_logs.TASK_END)
    return size / 1e9, tasks


def measure(label, folder, tools):
    gigabytes, tasks = survey(folder)
    print(f"{label}: {gigabytes:.2f} GB, {len(list(folder.iterdir()))} logs, {tasks} tasks", flush=True)
    timings = {}
    for name, tool in tools.items():
        timing = timings[name] = tool(folder)
        memory = f"{timing.rss_mib:6.0f} MiB" if timing.rss_mib else ""
        print(f"  {name:15} {timing.seconds:7.2f} s {1000 * gigabytes / timing.seconds:6.0f} MB/s {memory}", flush=True)
        if timing.tasks != tasks:
            sys.exit(f"{name} counted {timing.tasks} tasks, not {tasks}")
    return gigabytes, timings


def growth(label, make, size):
    """Linear time gives a `time_per_unit_growth` of at most about 1, and flat memory an `rss_growth` of about 1."""
    small, large = (
        measure(f"{each} {label}", make(each), {"sparktune": sparktune})[1]["sparktune"]
        for each in (size // GROWTH, size)
    )
    return {
        label: size,
        "seconds": round(large.seconds, 2),
        "rss_mib": round(large.rss_mib),
        "time_per_unit_growth": round(large.seconds / small.seconds / GROWTH, 2),
        "rss_growth": round(large.rss_mib / small.rss_mib, 2),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "--gigabytes",
        type=float,
        default=FULL_GIGABYTES,
        help="the size of each shape; below 2, the growth checks shrink too",
    )
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir(), "sparktune-analyze-speed"))
    arguments = parser.parse_args()
    cache, runs = arguments.cache, speed_logs.real_runs(arguments.cache)
    rounds = math.ceil(arguments.gigabytes * 1e9 / sum(map(len, runs)))
    body_rounds = math.ceil(arguments.gigabytes * 1e9 / speed_logs.body_bytes(runs))
    shapes = {
        "many": speed_logs.many(cache, runs, rounds * len(runs)),
        "huge": speed_logs.huge(cache, runs, body_rounds * sum(run.count(speed_logs.TASK_END) for run in runs)),
    }
    warm_up = speed_logs.many(cache, runs, 10 * len(runs))
    tools = {"sparktune": sparktune, "history_server": lambda folder: history_server(folder, warm_up), "peer": peer}
    sizes, timings = zip(*(measure(shape, folder, tools) for shape, folder in shapes.items()), strict=True)

    share = min(1, arguments.gigabytes / FULL_GIGABYTES)
    checks = [
        growth("tasks", lambda tasks: speed_logs.huge(cache, runs, tasks, ".zstd"), round(share * FULL_TASKS)),
        growth("logs", lambda logs: speed_logs.many(cache, runs, logs, ".zstd"), round(share * FULL_LOGS)),
    ]

    def over(tool):
        return round(min(each[tool].seconds / each["sparktune"].seconds for each in timings), 2)

    result = {
        "over_history_server": over("history_server"),
        "over_peer": over("peer"),
        "rss_mib": max([round(each["sparktune"].rss_mib) for each in timings] + [each["rss_mib"] for each in checks]),
        "linear_time": all(check["time_per_unit_growth"] <= TOLERANCE for check in checks),
        "flat_memory": all(check["rss_growth"] <= TOLERANCE for check in checks),
        "growth": checks,
        "cores": CORES,
        "gigabytes": round(sum(sizes), 2),
        "seconds": {
            shape: {tool: round(timing.seconds, 2) for tool, timing in each.items()}
            for shape, each in zip(shapes, timings, strict=True)
        },
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
