"""What the jobs share. Each takes `generate DATA SCALE` or `run DATA OUT`, and a run prints a checksum."""

import sys

from pyspark.sql import Observation, SparkSession
from pyspark.sql import functions as F


def draw(seed, below):
    return F.pmod(F.xxhash64("id", F.lit(seed)), F.lit(below))


def main(generate, query):
    step, data, last = sys.argv[1:]
    spark = SparkSession.builder.getOrCreate()
    if step == "generate":
        generate(spark, data, int(last))
        return
    written = Observation()
    query(spark, data).observe(written, F.sum(F.hash("*")).alias("checksum")).write.parquet(last, mode="overwrite")
    print("checksum", written.get["checksum"])
