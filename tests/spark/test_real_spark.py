"""The workloads and the catalogue, on real Spark."""

import os
from collections import defaultdict

import numpy as np
import pyspark
import pytest
from pyspark.sql import SparkSession

from sparktune.backends import local
from sparktune.backends.local import run
from sparktune.spark.catalogue import CATALOGUE, PARALLELISM
from sparktune.spark.parameters import build_space
from sparktune.workloads import builtin, hibench
from testbed.simulation import application_of

ROWS = 300


@pytest.fixture(scope="module")
def spark():
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    session = SparkSession.builder.master("local[2]").config("spark.ui.enabled", "false").getOrCreate()
    yield session
    session.stop()


def test_the_catalogues_keys_and_defaults_are_sparks_own(spark):
    find = spark._jvm.org.apache.spark.internal.config.ConfigEntry.findEntry
    for key, setting in CATALOGUE.items():
        if key == PARALLELISM:
            continue  # Spark 3.5 reads it without declaring it
        assert find(key) is not None, key
        default, own = setting.default_for(pyspark.__version__), find(key).defaultValueString()
        if default and not own.startswith("<"):
            assert setting.read(default) == setting.read(own), key


def rows_of(spark, name, partitions):
    spark.conf.set("spark.sql.shuffle.partitions", partitions)
    return hibench.WORKLOADS[name].generate(spark.range(0, ROWS, 1, partitions), ROWS)


@pytest.mark.parametrize("name", ["wordcount", "terasort", "pagerank"])
def test_a_checksum_ignores_partitioning_and_notices_other_input(spark, name, tmp_path):
    workload = hibench.WORKLOADS[name]
    checksum = workload.run(rows_of(spark, name, 1))
    files = hibench.stored(spark, rows_of(spark, name, 5), str(tmp_path / name))
    assert workload.run(files) == checksum != workload.run(files.limit(ROWS - 10))


def test_pagerank_agrees_with_a_plain_implementation(spark):
    edges, targets = rows_of(spark, "pagerank", 2), defaultdict(set)
    for source, target in edges.collect():
        targets[source].add(target)
    ranks = dict.fromkeys(targets, 1.0)
    for _ in range(3):
        received = defaultdict(float)
        for source, rank in ranks.items():
            for target in targets[source]:
                received[target] += rank / len(targets[source])
        ranks = {page: 0.15 + 0.85 * share for page, share in received.items()}
    assert hibench.pagerank(edges) == f"{sum(rank * (1 + page % 97) for page, rank in ranks.items()):.6e}"


def test_kmeans_agrees_with_a_plain_implementation(spark):
    samples = rows_of(spark, "kmeans", 3)
    points = np.array(sorted(samples.collect()))[:, 1:]
    centres = points[:10].copy()
    for _ in range(5):
        distances = ((points[:, None] - centres) ** 2).sum(axis=2)
        for centre in set(nearest := distances.argmin(axis=1)):
            centres[centre] = points[nearest == centre].mean(axis=0)
    assert hibench.kmeans(samples) == f"{distances.min(axis=1).sum():.6e}"


def test_spark_accepts_both_ends_of_every_range_and_gives_one_checksum(tmp_path):
    spec = {"mainApplicationFile": str(builtin.SCRIPT), "arguments": ["terasort", "tiny", "--rows", "2000"]}
    space, _ = build_space(application_of(spec, local_threads=2), {})
    checksums = set()
    for end in (0, 1):
        app = local.Local(spec | {"sparkConf": space.decode(np.full(len(space), end))}, threads=2)
        status = run(app, tmp_path, tmp_path / "log", True, lambda status: None)
        assert status.outcome == "Succeeded", status.message
        assert 0 < status.seconds < status.run_seconds and 0 <= status.neighbour_cpu < status.node_cpu
        checksums.add(status.checksum)
    assert len(checksums) == 1
