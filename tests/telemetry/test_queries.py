"""What a profile says of SQL executions."""

import json

import pytest

from sparktune.analysis.metrics import summarise
from sparktune.spark.query import Files, Join, JoinSide
from testbed.spark_events import added, at, info, line, parse, ran, sql

RUN = [added(), *ran(info(9))]
SIZE, RECORDS, ROWS = "data size", "shuffle records written", "number of output rows"


def node(name, *children, text="", metrics=()):
    listed = [{"name": metric, "accumulatorId": number} for number, metric in dict(metrics).items()]
    return {"nodeName": name, "simpleString": text or name, "children": children, "metrics": listed}


def join(name, *children, **fields):
    return node(name, *children, text=f"{name} [Cross#1], [b#2], LeftOuter", **fields)


def start(plan, **fields):
    return sql("SQLExecutionStart", sparkPlanInfo=plan, time=at(0), **fields)


def update(plan):
    quoted = json.dumps(node("SortMergeJoin"), separators=(",", ":"))
    return sql("SQLAdaptiveExecutionUpdate", physicalPlanDescription=quoted, sparkPlanInfo=plan)


def reported(values, query=7):
    return sql("DriverAccumUpdates", query, accumUpdates=list(values.items()))


SCAN = node("Scan parquet hr.salaries", metrics={1: "number of files read", 2: "size of files read", 3: ROWS})
EXCHANGE = node("Exchange", node("Filter", SCAN), metrics={4: SIZE, 5: RECORDS})
WRITTEN = ran(info(0), query=7, values=[(3, ROWS, 90), (4, SIZE, 4000), (5, RECORDS, 50)])


def test_only_the_join_that_ran_is_reported():
    planned = start(join("SortMergeJoin"))
    assert summarise(parse(*RUN, planned)).shuffle_joins
    profile = parse(*RUN, planned, update(join("BroadcastHashJoin")))
    assert profile.queries[0].joins == (Join("BroadcastHashJoin", "LeftOuter"),)
    assert profile.uses_sql and not summarise(profile).shuffle_joins


def test_the_sides_of_a_join_are_found_through_query_stages_and_reused_exchanges():
    def side(exchange):
        return node("Sort", node("AQEShuffleRead", node("ShuffleQueryStage", exchange)))

    plan = join("SortMergeJoin(skew=true)", side(EXCHANGE), side(node("ReusedExchange", EXCHANGE)))
    [query] = parse(start(plan), reported({1: 3, 2: 700}), *WRITTEN, sql("SQLExecutionEnd", time=at(11))).queries
    both = JoinSide(data_bytes=4000, rows=50, stage=0, file_bytes=700)
    assert query.joins == (Join("SortMergeJoin", "LeftOuter", both, both, splits_skew=True),)
    assert (query.scans, query.start, query.end) == ((Files(3, 700, stage=0),), at(0), at(11))


def test_a_broadcast_side_has_no_stage_and_an_aggregated_side_no_size():
    broadcast = node("BroadcastExchange", SCAN, metrics={6: "data size (bytes)", 7: ROWS})
    plan = join("BroadcastHashJoin", node("HashAggregate", EXCHANGE), broadcast)
    [query] = parse(start(plan), reported({2: 700, 6: 64, 7: 8}), *WRITTEN).queries
    assert (query.joins[0].left, query.joins[0].right) == (JoinSide(), JoinSide(64, 8, None, 700))
    assert query.broadcast_bytes == (64,)


def test_photons_join_is_a_shuffle_join():
    assert summarise(parse(*RUN, start(join("PhotonShuffledHashJoin")))).shuffle_joins


def test_a_cached_join_belongs_to_the_query_that_filled_the_cache():
    plan = node("InMemoryTableScan", join("SortMergeJoin", EXCHANGE, EXCHANGE))
    filling, reading = parse(start(plan), *WRITTEN, start(plan, query=8), *ran(info(1), query=8)).queries
    assert (len(filling.joins), reading.joins) == (1, ())


def test_a_write_names_its_files_and_its_stage():
    metrics = {1: "number of written files", 2: "written output", 3: "number of dynamic part"}
    stages = [*ran(info(0), query=7, values=[(9, "internal.metrics.output.recordsWritten", 5)]), *ran(info(1), query=7)]
    plan = node("Execute InsertIntoHadoopFsRelationCommand", metrics=metrics)
    assert parse(start(plan), *stages, reported({1: 40, 2: 900, 3: 4})).queries[0].writes == (Files(40, 900, 0, 4),)


def test_operators_that_code_generation_hides_are_named_from_the_plan():
    plan = node("WholeStageCodegen (2)", node("Sort", node("InputAdapter", EXCHANGE)), metrics={8: "duration"})
    assert parse(start(plan), *ran(info(), query=7, values=[(8, "duration", 5)])).stages[0].operators == {"Sort"}


@pytest.mark.parametrize(
    ("text", "fixed"),
    [
        ("Exchange RoundRobinPartitioning(5), REPARTITION_BY_NUM, [plan_id=3]", {5}),
        ("Exchange hashpartitioning(k#8L, 12), REPARTITION_WITH_NUM, [id=#3]", {12}),
        ("Exchange hashpartitioning(k#8L, 12), false, [id=#3]", {12}),
        ("Exchange SinglePartition, REPARTITION_BY_NUM, [plan_id=3]", {1}),
        ("Exchange RoundRobinPartitioning(7)", {7}),
        ("Coalesce 2", {2}),
        ("Exchange hashpartitioning(k#8L, 200), REPARTITION_BY_COL, [plan_id=3]", set()),
        ("Exchange hashpartitioning(k#8L, 200), ENSURE_REQUIREMENTS, [plan_id=3]", set()),
    ],
)
def test_numbers_of_partitions_that_the_code_asks_for(text, fixed):
    assert parse(*RUN, start(node(text.split()[0], text=text))).queries[0].fixed_partitions == fixed


def test_only_sparks_sql_settings_are_kept():
    changed = {"spark.sql.shuffle.partitions": "4", "fs.s3a.secret.key": "hunter2"}
    [query] = parse(*RUN, start(SCAN, modifiedConfigs=changed), update(SCAN)).queries
    assert query.conf == {"spark.sql.shuffle.partitions": "4"}


@pytest.mark.parametrize("value", ["NaN", "-5", "1e400", "many"])
def test_an_impossible_size_is_unknown(value):
    profile = parse(start(join("SortMergeJoin", EXCHANGE)), *ran(info(), query=7, values=[(4, SIZE, value)]))
    assert profile.queries[0].joins[0].left.data_bytes is None


@pytest.mark.parametrize("tree", [b'{"children":[' * 5000 + b"]}" * 5000, b'{"nodeN', b'{"children":3}'], ids=len)
def test_a_plan_that_cannot_be_read_costs_only_its_joins(tree):
    profile = parse(start(join("SortMergeJoin")), line(update("TREE")).replace(b'"TREE"', tree), *RUN)
    assert profile.queries[0].joins == () and profile.total.stages == 1
    assert profile.notes == ("The reader skipped 1 query plan as too deep, too long or damaged.",)
