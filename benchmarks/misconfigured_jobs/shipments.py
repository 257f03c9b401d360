"""Weight by region: many parcels, joined to the few depots that they leave from."""

from common import draw, main
from pyspark.sql import functions as F


def generate(spark, data, scale):
    spark.range(5000, numPartitions=1).select(F.col("id").alias("depot"), draw(1, 30).alias("region")).write.parquet(
        f"{data}/depots"
    )
    spark.range(10_000_000 * scale, numPartitions=4 * scale).select(
        draw(2, 5200).alias("depot"), draw(3, 30_000).alias("grams")
    ).write.parquet(f"{data}/parcels")


def query(spark, data):
    parcels = spark.read.parquet(f"{data}/parcels").join(spark.read.parquet(f"{data}/depots"), "depot", "left")
    return parcels.groupBy("region").agg(F.sum("grams"), F.count("*"))


main(generate, query)
