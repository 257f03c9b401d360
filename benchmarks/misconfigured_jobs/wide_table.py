"""The total of every column of a wide table."""

from common import draw, main
from pyspark.sql import functions as F

COLUMNS = [f"c{number}" for number in range(24)]


def generate(spark, data, scale):
    columns = (draw(seed, 200).alias(name) for seed, name in enumerate(COLUMNS))
    spark.range(10_000_000 * scale, numPartitions=4 * scale).select(*columns).write.parquet(data)


def query(spark, data):
    return spark.read.parquet(data).agg(*(F.sum(name).alias(name) for name in COLUMNS))


main(generate, query)
