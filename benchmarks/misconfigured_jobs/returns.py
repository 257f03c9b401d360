"""Each product's returns by week, named from a small catalogue and ranked within its brand."""

from common import draw, main
from pyspark.sql import Window
from pyspark.sql import functions as F


def generate(spark, data, scale):
    products = spark.range(20_000, numPartitions=1).select(F.col("id").alias("product"), draw(1, 300).alias("brand"))
    products.write.parquet(f"{data}/products")
    spark.range(6_000_000 * scale, numPartitions=4 * scale).select(
        draw(2, 20_000).alias("product"), draw(3, 52).alias("week"), draw(4, 9000).alias("cents")
    ).write.parquet(f"{data}/returns")


def query(spark, data):
    named = spark.read.parquet(f"{data}/returns").join(spark.read.parquet(f"{data}/products"), "product")
    weekly = named.groupBy("brand", "week").agg(F.sum("cents").alias("cents"))
    return weekly.withColumn("rank", F.rank().over(Window.partitionBy("brand").orderBy("cents")))


main(generate, query)
