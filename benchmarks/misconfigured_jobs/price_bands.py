"""Totals by price band: a long scan with arithmetic on every row."""

from common import draw, main
from pyspark.sql import functions as F


def generate(spark, data, scale):
    columns = (draw(seed, 1000).alias(f"c{seed}") for seed in range(6))
    spark.range(12_000_000 * scale, numPartitions=4 * scale).select(*columns).write.parquet(data)


def query(spark, data):
    rows = spark.read.parquet(data).where("c0 + c1 > 200")
    return rows.groupBy(F.expr("c2 div 50").alias("band")).agg(F.sum(F.expr("c3 * c4 + c5")), F.max("c1"))


main(generate, query)
