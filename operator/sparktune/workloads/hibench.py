"""HiBench's WordCount, TeraSort, PageRank and KMeans, in Spark SQL.

This file runs alone under spark-submit on the stock Spark image, so it imports only PySpark and
keeps to Python 3.8. Every random value is a hash of a row number: the input, and so the checksum,
is the same however Spark partitions it.
"""

from __future__ import annotations

import argparse
import json
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pyspark import StorageLevel
from pyspark.sql import DataFrame, Observation, SparkSession
from pyspark.sql import functions as F

SEED = 1
LINKS_A_PAGE = 40
DIMENSIONS = 20


def draw(below: int, *keys: object) -> str:
    """Returns SQL for a whole number in [0, below) that depends only on the keys."""
    return f"pmod(xxhash64({SEED}, {', '.join(map(str, keys))}), {below})"


def uniform(*keys: object) -> str:
    return f"(({draw(2**40, *keys)} + 0.5D) / {2**40})"


def total(rows: DataFrame, expression: str) -> str:
    return str(rows.selectExpr(f"sum({expression})").collect()[0][0])


def lines(ids: DataFrame, _count: int) -> DataFrame:
    word = f"hex(xxhash64({draw(1000, 'id', 'place')}))"
    words = f"transform(sequence(1, 10 + {draw(90, 'id')}), place -> substring({word}, 1, 10))"
    return ids.selectExpr(f"array_join({words}, ' ') AS line")


def wordcount(text: DataFrame) -> str:
    counts = text.selectExpr("explode(split(line, ' ')) AS word").groupBy("word").count()
    return total(counts, f"count * {draw(1009, 'word')}")


def records(ids: DataFrame, _count: int) -> DataFrame:
    return ids.selectExpr(
        f"unhex(substring(md5(concat('{SEED}:', id)), 1, 20)) AS key",
        "unhex(substring(repeat(sha2(string(id), 256), 3), 1, 180)) AS value",
    )


def terasort(rows: DataFrame) -> str:
    # Spark drops a sort under a plain aggregate, so the sorted rows go to a sink that discards them.
    seen = Observation()
    digest = F.expr(f"sum({draw(1009, 'key', 'value')})").alias("digest")
    rows.orderBy("key").observe(seen, digest).write.format("noop").mode("overwrite").save()
    return str(seen.get["digest"])


def links(ids: DataFrame, pages: int) -> DataFrame:
    # Squaring a uniform draw gives Zipf's law with exponent 0.5.
    target = f"bigint({pages} * pow({uniform('source', 'link')}, 2))"
    degree = f"{LINKS_A_PAGE - 7} + {draw(15, 'id')}"
    numbered = ids.selectExpr("id AS source", f"explode(sequence(1, {degree})) AS link")
    return numbered.selectExpr("source", f"{target} AS target")


def pagerank(edges: DataFrame) -> str:
    pages = edges.distinct().groupBy("source").agg(F.collect_list("target").alias("targets"))
    pages = pages.cache()
    ranks = pages.selectExpr("source", "1.0D AS rank")
    for _ in range(3):
        shares = pages.join(ranks, "source").selectExpr("explode(targets) AS source", "rank / size(targets) AS share")
        ranks = shares.groupBy("source").agg(F.expr("0.15D + 0.85D * sum(share)").alias("rank"))
    return f"{float(total(ranks, 'rank * (1 + source % 97)')):.6e}"


def points(ids: DataFrame, _count: int) -> DataFrame:
    def coordinate(axis: int) -> str:
        mean, deviation = uniform("cluster", axis, 0), uniform("cluster", axis, 1)
        normal = f"sqrt(-2 * ln({uniform('id', axis, 2)})) * cos(2 * pi() * {uniform('id', axis, 3)})"
        return f"1000 * {mean} + 100 * {deviation} * {normal} AS x{axis}"

    clustered = ids.selectExpr("id", f"{draw(5, 'id')} AS cluster")
    return clustered.selectExpr("id", *map(coordinate, range(DIMENSIONS)))


def kmeans(samples: DataFrame) -> str:
    axes = [f"x{axis}" for axis in range(DIMENSIONS)]
    samples = samples.persist(StorageLevel.MEMORY_ONLY)
    centres = [list(row) for row in samples.where("id < 10").orderBy("id").select(axes).collect()]
    cost = 0.0
    for _ in range(5):
        distances = [
            " + ".join(f"({axis} - {at!r}D) * ({axis} - {at!r}D)" for axis, at in zip(axes, centre))
            for centre in centres
        ]
        measured = samples.selectExpr(*axes, f"array({', '.join(distances)}) AS distances")
        assigned = measured.selectExpr(
            *axes,
            "array_min(distances) AS distance",
            "array_position(distances, array_min(distances)) AS centre",
        )
        means = assigned.groupBy("centre").agg(F.sum("distance"), *map(F.avg, axes)).collect()
        cost = math.fsum(row[1] for row in means)
        for row in means:
            centres[row[0] - 1] = list(row[2:])
    return f"{cost:.6e}"


@dataclass(frozen=True)
class Workload:
    generate: Callable[[DataFrame, int], DataFrame]
    run: Callable[[DataFrame], str]
    bytes_a_row: int
    rows: dict[str, int]


def sizes(*rows: float) -> dict[str, int]:
    return dict(zip(("tiny", "small", "d1", "d2", "d3"), map(int, rows)))


WORKLOADS = {
    "wordcount": Workload(lines, wordcount, 600, sizes(1.5e6, 3e6, 3.2e9 / 600, 1e10 / 600, 2e10 / 600)),
    "terasort": Workload(records, terasort, 100, sizes(2e6, 8e6, 32e6, 60e6, 100e6)),
    "pagerank": Workload(links, pagerank, LINKS_A_PAGE * 16, sizes(8e4, 2.5e5, 5e5, 1e6, 1.6e6)),
    "kmeans": Workload(points, kmeans, DIMENSIONS * 8, sizes(3e4, 3e6, 20e6, 30e6, 40e6)),
}  # fmt: skip


def generated(spark: SparkSession, workload: Workload, count: int) -> DataFrame:
    """Generates the input, split as Spark would split files of that size."""
    split_bytes = spark._jsparkSession.sessionState().conf().filesMaxPartitionBytes()
    splits = math.ceil(count * workload.bytes_a_row / split_bytes)
    ids = spark.range(0, count, 1, max(splits, spark.sparkContext.defaultParallelism))
    return workload.generate(ids, count)


def stored(spark: SparkSession, rows: DataFrame, folder: str) -> DataFrame:
    """Reads the input from Parquet files, which the first run that needs them writes."""
    rows.write.mode("ignore").parquet(folder)
    jvm: Any = spark._jvm
    marker = jvm.org.apache.hadoop.fs.Path(folder, "_SUCCESS")
    if not marker.getFileSystem(spark.sparkContext._jsc.hadoopConfiguration()).exists(marker):
        raise RuntimeError(f"{folder} holds unfinished input: delete it and run again")
    return spark.read.parquet(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=WORKLOADS)
    parser.add_argument("size", choices=WORKLOADS["pagerank"].rows)
    parser.add_argument("--rows", type=int, help="overrides the size")
    parser.add_argument("--data-path")
    args = parser.parse_args()
    workload = WORKLOADS[args.name]
    count = args.rows or workload.rows[args.size]
    spark = SparkSession.builder.getOrCreate()
    spark.sparkContext.setLogLevel("WARN")
    rows = generated(spark, workload, count)
    if args.data_path:
        rows = stored(spark, rows, f"{args.data_path.rstrip('/')}/{args.name}-{count}")
    started = time.monotonic()
    checksum = workload.run(rows)
    seconds = round(time.monotonic() - started, 3)
    spark.stop()
    print("SPARKTUNE_RESULT", json.dumps({"seconds": seconds, "checksum": checksum}), flush=True)


if __name__ == "__main__":
    main()
