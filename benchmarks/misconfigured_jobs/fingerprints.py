"""How documents' fingerprints are spread: much hashing, and little data."""

from common import draw, main
from pyspark.sql import functions as F


def generate(spark, data, scale):
    text = F.md5(draw(1, 10**9).cast("string")).alias("text")
    spark.range(2_000_000 * scale, numPartitions=4 * scale).select(text).write.parquet(data)


def query(spark, data):
    fingerprint = F.col("text")
    for _ in range(4):
        fingerprint = F.sha2(fingerprint, 512)
    return spark.read.parquet(data).groupBy(F.substring(fingerprint, 1, 2).alias("prefix")).count()


main(generate, query)
