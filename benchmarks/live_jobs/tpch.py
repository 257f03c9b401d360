"""One TPC-H query over Parquet tables, as a user's own job. Arguments: the query's name and the data's folder."""

import sys

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

REVENUE = "sum(l_extendedprice * (1 - l_discount))"


def table(name: str) -> DataFrame:
    return SparkSession.builder.getOrCreate().read.parquet(f"{sys.argv[2]}/{name}.parquet")


def q3() -> DataFrame:
    """Shipping priority: two joins and a wide aggregate."""
    buyers = table("customer").where("c_mktsegment = 'BUILDING'")
    orders = table("orders").where("o_orderdate < date '1995-03-15'").join(buyers, F.expr("c_custkey = o_custkey"))
    items = table("lineitem").where("l_shipdate > date '1995-03-15'").join(orders, F.expr("l_orderkey = o_orderkey"))
    totals = items.groupBy("l_orderkey", "o_orderdate", "o_shippriority").agg(F.expr(REVENUE).alias("revenue"))
    return totals.orderBy(F.desc("revenue"), "o_orderdate").limit(10)


def q13() -> DataFrame:
    """Customer distribution: an outer join and two aggregates."""
    orders = table("orders").where("o_comment not like '%special%requests%'")
    joined = table("customer").join(orders, F.expr("c_custkey = o_custkey"), "left")
    counts = joined.groupBy("c_custkey").agg(F.count("o_orderkey").alias("c_count"))
    return counts.groupBy("c_count").count().orderBy(F.desc("count"), F.desc("c_count"))


def q18() -> DataFrame:
    """Large-volume customers: an aggregate with a group for every order, and three joins."""
    items = table("lineitem")
    large = items.groupBy(F.col("l_orderkey").alias("o_orderkey")).agg(F.sum("l_quantity").alias("quantity"))
    orders = table("orders").join(large.where("quantity > 300"), "o_orderkey", "semi")
    joined = orders.join(table("customer"), F.expr("c_custkey = o_custkey"))
    joined = joined.join(items, F.expr("o_orderkey = l_orderkey"))
    totals = joined.groupBy("c_name", "c_custkey", "o_orderkey", "o_orderdate", "o_totalprice").sum("l_quantity")
    return totals.orderBy(F.desc("o_totalprice"), "o_orderdate").limit(100)


if __name__ == "__main__":
    print(len({"q3": q3, "q13": q13, "q18": q18}[sys.argv[1]]().collect()))
