"""Each sensor's range, from many small files."""

from common import draw, main
from pyspark.sql import functions as F


def generate(spark, data, scale):
    readings = spark.range(600_000 * scale, numPartitions=2).select(
        draw(1, 500).alias("sensor"), draw(2, 999).alias("v")
    )
    readings.write.option("maxRecordsPerFile", 1000).csv(data)


def query(spark, data):
    return spark.read.csv(data, schema="sensor long, v long").groupBy("sensor").agg(F.min("v"), F.max("v"))


main(generate, query)
