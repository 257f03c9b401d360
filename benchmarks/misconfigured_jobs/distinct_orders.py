"""Orders without their duplicates: every wide row is shuffled."""

from common import draw, main
from pyspark.sql import functions as F


def generate(spark, data, scale):
    order = draw(1, 900_000 * scale)
    spark.range(1_200_000 * scale, numPartitions=4 * scale).select(
        order.alias("order"),
        F.md5(order.cast("string")).alias("customer"),
        F.sha1(order.cast("string")).alias("basket"),
    ).write.parquet(data)


def query(spark, data):
    orders = spark.read.parquet(data).distinct()
    return orders.groupBy(F.substring("customer", 1, 2).alias("shard")).agg(F.count("*"), F.sum(F.hash("basket")))


main(generate, query)
