"""Payments joined to accounts, where one account has most of the payments."""

from common import draw, main
from pyspark.sql import functions as F


def generate(spark, data, scale):
    accounts = 1_500_000 * scale
    spark.range(accounts).select(
        F.col("id").alias("account"), F.md5(F.col("id").cast("string")).alias("key")
    ).write.parquet(f"{data}/accounts")
    spark.range(3_000_000 * scale, numPartitions=8 * scale).select(
        F.when(draw(1, 10) < 8, 0).otherwise(draw(2, accounts)).alias("account"), draw(3, 10**12).alias("cents")
    ).write.parquet(f"{data}/payments")


def query(spark, data):
    joined = spark.read.parquet(f"{data}/payments").join(spark.read.parquet(f"{data}/accounts"), "account")
    signature = F.sha2(F.sha2(F.concat("key", "cents"), 512), 512)
    return joined.groupBy(F.substring(signature, 1, 1).alias("digit")).count()


main(generate, query)
