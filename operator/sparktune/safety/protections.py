"""Spark's run-time protections cost a little on a small input, and save the job when it grows."""

from collections.abc import Iterator

from sparktune.safety.change import Change, Violation
from sparktune.spark.catalogue import ADAPTIVE

PROTECTIONS = (
    ADAPTIVE,
    "spark.sql.adaptive.skewJoin.enabled",
    "spark.sql.adaptive.coalescePartitions.enabled",
    "spark.shuffle.compress",
    "spark.shuffle.spill.compress",
    "spark.broadcast.compress",
    "spark.rdd.compress",
    "spark.sql.inMemoryColumnarStorage.compressed",
)


def stay_on(change: Change) -> Iterator[Violation]:
    for key in PROTECTIONS:
        if key in change.settings and change.after(key) < change.before(key) and not change.names(key):
            reason = "what protects a job as its input grows stays on, unless parameters names it"
            yield Violation(key, reason, lasting=True)
