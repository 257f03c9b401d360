"""Visits by length: a window over each user's clicks."""

from common import draw, main
from pyspark.sql import Window
from pyspark.sql import functions as F


def generate(spark, data, scale):
    spark.range(4_000_000 * scale, numPartitions=4 * scale).select(
        draw(1, 50_000 * scale).alias("user"), draw(2, 86_400).alias("second"), draw(3, 900).alias("page")
    ).write.parquet(data)


def query(spark, data):
    by_user = Window.partitionBy("user").orderBy("second", "page")
    pause = F.col("second") - F.lag("second").over(by_user)
    clicks = spark.read.parquet(data).withColumn("minutes", (pause / 60).cast("int"))
    return clicks.groupBy("minutes").agg(F.count("*").alias("clicks"), F.sum("page").alias("pages"))


main(generate, query)
