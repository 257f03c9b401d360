"""Names the settings that make Spark measure its memory, and knows which releases get them right."""

from collections.abc import Mapping

from sparktune.spark.application import Application
from sparktune.spark.catalogue import Settings, release

POLLING_INTERVAL = "spark.executor.metrics.pollingInterval"
PROCESS_TREE = "spark.executor.processTreeMetrics.enabled"
STAGE_METRICS = "spark.eventLog.logStageExecutorMetrics"


def has_process_tree(spark_version: str | None) -> bool:
    """Earlier releases can misread the sizes of processes (SPARK-52776)."""
    version = release(spark_version or "")
    return version >= [4, 0, 1] or [3, 5, 7] <= version < [4]


def is_polled(conf: Mapping[str, str]) -> bool:
    """Otherwise Spark samples memory only at heartbeats."""
    return conf.get(POLLING_INTERVAL, "0").strip().rstrip("ms") != "0"


def metrics_settings(app: Application) -> Settings:
    """Returns those of the settings that the job's release has and that the job has not set itself."""
    version = release(app.spark_version or "")
    if version and version < [3]:
        return {}
    wanted = {POLLING_INTERVAL: "100ms", STAGE_METRICS: "true"}
    # A local run has no container to size.
    if has_process_tree(app.spark_version) and not app.local_threads:
        wanted[PROCESS_TREE] = "true"
    if version < [4] and (PROCESS_TREE in wanted or app.flag(PROCESS_TREE)):
        wanted[POLLING_INTERVAL] = "1s"  # Spark 3 starts a `pgrep` for each process at each poll.
    return {key: value for key, value in wanted.items() if key not in app.conf}
