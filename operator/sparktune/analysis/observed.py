"""Works out what a job asked for, and what its run held, when its event log is all that is known of it."""

import re

from sparktune.spark import catalogue as keys
from sparktune.spark.application import Application
from sparktune.spark.catalogue import release
from sparktune.spark.footprint import Resources, footprint
from sparktune.spark.profile import RunProfile

_LOCAL = re.compile(r"local(\[.*\])?")


def application_of(profile: RunProfile) -> Application:
    """Cluster managers size executors in ways that the settings need not show, so the log's executors fill the gaps."""
    run, seen = profile.run, profile.executor_totals
    master = run.conf.get("spark.master", "")
    conf = {keys.EXECUTOR_CORES: str(max(1, seen.cores))} | dict(run.conf)
    dynamic = conf.get("spark.dynamicAllocation.enabled", "").strip().lower() == "true"
    conf.setdefault(keys.MAX_EXECUTORS if dynamic else keys.INSTANCES, str(max(1, seen.most)))
    if release(run.spark_version or "4") < [3, 2]:
        conf.setdefault(keys.ADAPTIVE, "false")
    if not master.startswith("k8s"):
        conf.setdefault("spark.kubernetes.memoryOverheadFactor", "0.1")  # Only Kubernetes gives Python more.
    return Application(
        conf=conf,
        main_file=run.main_file,
        spark_version=run.spark_version,
        local_threads=max(1, seen.cores) if _LOCAL.fullmatch(master) else None,
    )


def held(app: Application, driver_seconds: float, executor_seconds: float) -> Resources:
    """Returns what the pods request, times the hours for which they do."""
    size = footprint(app)
    executors = Resources() if app.local_threads else size.executor.requests * executor_seconds
    total = size.driver.requests * driver_seconds + executors
    return Resources(total.cores / 3600, total.memory_mib / 3600)


def seconds_of(profile: RunProfile) -> float:
    """Returns the time from the start of Spark's context to its end."""
    return max(profile.run.end - profile.run.start if profile.run.start else 0, profile.active_time) / 1000
