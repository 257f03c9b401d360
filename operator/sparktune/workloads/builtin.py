"""Locates the script of the built-in workloads, sets their default limits, and reads what they print."""

import json
import re
from dataclasses import dataclass
from importlib import resources

from sparktune.spark.footprint import Resources

SCRIPT = resources.files(__package__).joinpath("hibench.py")

LIMITS = {
    "tiny": Resources(4, 8 * 1024),
    "small": Resources(8, 16 * 1024),
    # The paper's cluster had 48 cores and 48 GB.
    **dict.fromkeys(("d1", "d2", "d3"), Resources(48, 48 * 1024)),
}


@dataclass(frozen=True)
class SparkImage:
    name: str = "apache/spark:4.0.4"
    spark_version: str = "4.0.4"
    service_account: str = "spark-operator-spark"


@dataclass(frozen=True)
class Report:
    seconds: float
    checksum: str


def read_report(log: str) -> Report | None:
    match = re.search(r"^SPARKTUNE_RESULT (\{.*\})$", log, re.MULTILINE)
    return Report(**json.loads(match[1])) if match else None
