"""How often each word occurs, with the RDD API."""

import shutil
import sys
from operator import add

from pyspark import SparkContext

step, data, last = sys.argv[1:]
context = SparkContext.getOrCreate()
if step == "generate":
    lines = context.range(150_000 * int(last), numSlices=2 * int(last))
    lines.map(lambda n: " ".join(f"w{(n * 7919 + k * k) % 30_011}" for k in range(12))).saveAsTextFile(data)
else:
    counts = context.textFile(data).flatMap(str.split).map(lambda word: (word, 1)).reduceByKey(add)
    by_count = counts.map(lambda entry: (entry[1], 1)).reduceByKey(add).cache()
    shutil.rmtree(last, ignore_errors=True)
    by_count.saveAsTextFile(last)
    print("checksum", by_count.map(lambda entry: entry[0] * entry[1] ** 2).sum())
