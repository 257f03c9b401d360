"""Spark jobs that need memory in different ways. Usage: spark-submit appetites.py JOB FOLDER."""

import sys

from pyspark import StorageLevel
from pyspark.sql import SparkSession
from pyspark.sql import functions as F


def rows(spark, count, tasks, *columns):
    return spark.range(0, count, 1, tasks).selectExpr("id", *columns)


def drain(frame):
    frame.write.format("noop").mode("overwrite").save()


def cache(spark, folder):
    """Keeps about 600 MiB in memory and reads it four times. What is evicted is costly to compute again."""
    table = rows(spark, 600_000, 24, "repeat(sha2(repeat(string(id), 400), 256), 16) AS text")
    table.persist(StorageLevel(useDisk=False, useMemory=True, useOffHeap=False, deserialized=True))
    for _ in range(4):
        drain(table)


def wide_rows(spark, folder):
    """Shuffles and sorts rows of 120 MiB."""
    table = rows(spark, 16, 16, "repeat(md5(string(id)), 4000000) AS text")
    drain(table.repartitionByRange(16, "id").sortWithinPartitions(F.desc("id")))


def broadcast(spark, folder):
    """Joins to a table that takes about 400 MiB on each executor."""
    small = rows(spark, 800_000, 8, "repeat(md5(string(id)), 14) AS text").withColumn("id", F.col("id") * 7919)
    large = rows(spark, 12_000_000, 24, "id % 800000 * 7919 AS key").drop("id")
    drain(large.join(F.broadcast(small), large.key == small.id))


def python_udf(spark, folder):
    """Each Python worker loads a model of 400 MiB."""

    def score(number):
        if not hasattr(sys, "model"):
            sys.model = b"x" * (400 * 2**20)
        return sys.model[number]

    drain(rows(spark, 300_000, 12).select(F.udf(score, "int", useArrow=False)("id")))


def scan(spark, folder):
    """Writes text and filters it, which makes much garbage and keeps nothing."""
    rows(spark, 3_000_000, 12, "repeat(string(id), 20) AS text").select("text").write.text(folder)
    drain(spark.read.text(folder).where("length(regexp_replace(value, '12', 'x')) > 130"))


def large_array(spark, folder):
    """One task in 24 builds an array of several hundred MiB, which is in none of Spark's pools."""
    length = "IF(id = 1300000, 40000000, 200)"
    drain(rows(spark, 2_400_000, 24, f"array_max(reverse(sequence(id, id + {length}))) AS most"))


def collect_list(spark, folder):
    """Collects groups into lists of objects. A quarter of all rows are in one group."""
    table = rows(spark, 6_000_000, 12, "IF(id % 4 = 0, -1, id % 500) AS key", "repeat(string(id), 16) AS text")
    drain(table.repartition(12, "key").groupBy("key").agg(F.size(F.collect_list("text"))))


_GARBAGE = "crc32(repeat(string(id), 2500)) AS check"


def long_scan(spark, folder):
    """Two long tasks make garbage, so that every sample is a peak and none shows what a collection left."""
    drain(rows(spark, 4_000_000, 2, _GARBAGE))


def long_lists(spark, folder):
    """Two long tasks make the same garbage, and each keeps a growing list that is in none of Spark's pools."""
    table = rows(spark, 4_000_000, 2, _GARBAGE).selectExpr("id % 50 AS key", "repeat(string(check), 20) AS text")
    drain(table.groupBy("key").agg(F.size(F.collect_list("text"))))


if __name__ == "__main__":
    session = SparkSession.builder.getOrCreate()
    globals()[sys.argv[1]](session, sys.argv[2])
    session.stop()
