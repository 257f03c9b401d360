"""How far the advised memory is above the smallest that works, on real Spark. The last line is JSON.

Each job runs once with far too much memory, and gets advice from that run's event log. Bisection then finds the
smallest heap, to within 15%, in which it completes with no failed task, with at most 1.5 times the CPU time of its
fastest run, and with at most a quarter of its task time in garbage collection. No container limits these runs, so the
most that the executor's processes held in that run stands in for the smallest container.
"""

import argparse
import json
import statistics
from importlib import metadata
from pathlib import Path

from memory_runs import CORES, figures_of, run, smallest_heap

from sparktune import safety
from sparktune.analysis.findings.base import Job
from sparktune.analysis.findings.memory import oversized_memory
from sparktune.analysis.memory import need_of
from sparktune.analysis.metrics import summarise
from sparktune.spark.application import Application
from sparktune.spark.edits import with_settings
from sparktune.spark.footprint import heap_mib, pod_size
from sparktune.spark.memory_metrics import metrics_settings
from sparktune.telemetry import event_log

JOBS = (
    "cache",
    "wide_rows",
    "broadcast",
    "python_udf",
    "scan",
    "large_array",
    "collect_list",
    "long_scan",
    "long_lists",
)
OVERSIZED = {
    "spark.executor.cores": str(CORES),
    "spark.executor.memory": "6144m",
    "spark.executor.memoryOverhead": "3072m",
    "spark.driver.memory": "4096m",
}


def measure(name: str, folder: Path) -> dict[str, float]:
    app = Application(dict(OVERSIZED), main_file="appetites.py", spark_version=metadata.version("pyspark"))
    conf = OVERSIZED | metrics_settings(app)
    first = run(name, conf, folder)
    profile = event_log.read_path(str(first / "events"))
    need = need_of(app, [profile])
    change = dict(item for each in oversized_memory(Job(app, profile, [profile], need)) for item in each.change.items())
    assert not safety.check(app, change, safety.Evidence(memory=need, metrics=[summarise(profile)]))
    advised, (heap, smallest) = with_settings(app, change), smallest_heap(name, conf, folder)
    return {
        "peak_heap_mib": round(profile.memory.peak_heap / 2**20),
        "advised_heap_mib": heap_mib(advised, "executor"),
        "smallest_heap_mib": heap,
        "advised_container_mib": pod_size(advised, "executor").spark.memory_mib,
        "smallest_container_mib": max(heap, smallest["rss_mib"]),
        "polling_core_share": figures_of(first)["polling_core_share"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=JOBS)
    parser.add_argument("--folder", type=Path, default=Path(".bench/memory-need"), help="empty it after editing a job")
    options, jobs = parser.parse_args(), {}
    for name in options.jobs:
        row = jobs[name] = measure(name, options.folder.resolve())
        line = f"{name:13} peak heap {row['peak_heap_mib']:5} MiB"
        for part in ("heap", "container"):
            advised, smallest = row[f"advised_{part}_mib"], row[f"smallest_{part}_mib"]
            row[f"{part}_ratio"] = round(advised / smallest, 2)
            line += f"   {part} {advised:5} / {smallest:5} MiB = {advised / smallest:.2f}"
        print(line, flush=True)
    summary = {
        f"{label}_{figure}": reduce(row[figure] for row in jobs.values())
        for figure in ("heap_ratio", "container_ratio", "polling_core_share")
        for label, reduce in (("least", min), ("median", statistics.median))
    }
    print(json.dumps(summary | {"jobs": jobs}))


if __name__ == "__main__":
    main()
