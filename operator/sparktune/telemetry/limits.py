"""Limits how much time and memory telemetry may use."""

from dataclasses import dataclass

from sparktune.spark.units import MIB


@dataclass(frozen=True)
class Limits:
    log_seconds: int = 60
    """The operator reads one log for this long. `analyze` has no time limit."""
    log_wait_seconds: float = 120
    """A run that has ended waits this long for its log, which may have to wait for one of its store's threads."""
    store_threads: int = 4
    store_silence_seconds: float = 5
    """No run waits for a store that has left a question unanswered for this long, until it answers."""
    log_line_bytes: int = 64 * MIB
    """A longer line is left out, with a note. Such lines are nearly always query plans."""
    log_endless_line_bytes: int = 256 * MIB
    """A log with a longer line is refused."""
    log_mean_line_bytes: int = 16
    """A log whose lines are shorter than this on average is refused, as no event is so short."""
    log_compression_ratio: int = 1000
    """A log that expands more than this is refused as a compression bomb. Real logs expand 20 to 100 times."""
    log_ratio_free_bytes: int = 256 * MIB
    """A log may expand to this size at any ratio, because one huge plan can compress very well."""
    codec_block_bytes: int = 32 * MIB
    """An lz4 or snappy block may declare this size. Spark writes blocks of 32 KiB by default."""

    rest_connect_seconds: float = 1
    rest_request_seconds: float = 3
    rest_total_seconds: float = 6
    rest_reply_bytes: int = 16 * MIB
    rest_detail_seconds: float = 2
    rest_requests: int = 60
    """After this long, or this many requests, a poll leaves the details that it still lacks to the next."""
    rest_stages: int = 64
    """The driver is asked for the tasks, RDDs and plans of this many stages, the longest."""
    rest_tasks: int = 256
    """It is asked for this many of a stage's tasks, and for quantiles if there are more."""
    rest_plan_nodes: int = 5000

    prometheus_request_seconds: float = 5
    prometheus_backoff_seconds: float = 30
    """After a timeout, queries fail at once for this long, so that not every caller has to wait."""
    prometheus_wait_seconds: float = 10
    """A run that has ended waits this long for all of its queries."""
    load_poll_seconds: float = 10
    pod_cpu_min_seconds: float = 300
    """cAdvisor misses up to a minute at the end of a pod's life, so a shorter run's own CPU use is not trusted."""

    silent_timeout_factor: float = 4
    """A healthy driver may log nothing. Without metrics, a run gets this many times the progress timeout."""


LIMITS = Limits()
