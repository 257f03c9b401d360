"""Reduces the tree of a physical plan to its joins, scans and writes, with the ids of their accumulators."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from sparktune.spark.query import Join
from sparktune.telemetry.event_schema import PlanMetric, PlanNode
from sparktune.telemetry.operators import OPERATORS, operator_name

METRICS = {
    "data size": "size",
    "size of files read": "size",
    "written output": "size",
    "number of output rows": "rows",
    "shuffle records written": "rows",
    "number of files read": "files",
    "number of written files": "files",
    "number of partitions read": "partitions",
    "number of dynamic part": "partitions",
    "duration": "time",
    "task commit time": "time",
    # Spark 2 has these names.
    "data size total (min, med, max)": "size",
    "data size (bytes)": "size",
    "bytes of written output": "size",
    "number of files": "files",
    "duration total (min, med, max)": "time",
}
"""Maps the name of each SQL metric that is read to its field in `Accumulators`."""

_EXCHANGES = {"Exchange", "BroadcastExchange"}
_WRAPPERS = {
    *("InputAdapter", "WholeStageCodegen", "Sort", "ColumnarToRow", "RowToColumnar", "ReusedExchange"),
    *("AQEShuffleRead", "CustomShuffleReader", "ShuffleQueryStage", "BroadcastQueryStage"),
    *("ShuffleExchangeSource", "ShuffleMapStage", "ResultStage", "Adapter"),
}
"""These pass their child's rows on unchanged. The last four are Photon's."""
_KEEP_ROWS = _WRAPPERS | _EXCHANGES | {"Project"}
_KEEP_SOURCE = _KEEP_ROWS | {"Filter"}

_JOIN_TYPE = re.compile(
    r"(?:\]|Build\w{4,5}), (Inner|Cross|(?:Full|Right|Left)Outer|Left(?:Semi|Anti|Single)|ExistenceJoin)(?![\w#])"
)
# Spark 3.0 marks a number that the code asked for with `false`. Spark 2 shows it only for round-robin partitioning.
_FIXED_PARTITIONS = re.compile(
    r"^\w*Coalesce (\d{1,9})$|RoundRobinPartitioning\((\d{1,9})\)$"
    r"|(?:\b(\d{1,9})\)|SinglePartition), (?:REPARTITION_(?:BY|WITH)_NUM|false, \[id=)"
)

_decode_plan = msgspec.json.Decoder(PlanNode).decode
_decode_metrics = msgspec.json.Decoder(list[PlanMetric]).decode


class Accumulators(NamedTuple):
    """Holds the ids of one operator's accumulators."""

    size: int | None = None
    rows: int | None = None
    files: int | None = None
    partitions: int | None = None
    time: int | None = None


class Side(NamedTuple):
    """Holds the ids of the accumulators that describe one side of a join."""

    data_bytes: int | None = None
    rows: int | None = None
    file_bytes: int | None = None
    shuffled: bool = False


class PlannedJoin(NamedTuple):
    join: Join
    left: Side
    right: Side
    rows: int | None
    cached: bool
    """It is in the plan of a cached table, so it ran only in the query that filled the cache."""


@dataclass(slots=True)
class Plan:
    joins: list[PlannedJoin] = field(default_factory=list)
    scans: list[Accumulators] = field(default_factory=list)
    writes: list[Accumulators] = field(default_factory=list)
    broadcasts: list[Accumulators] = field(default_factory=list)
    fixed_partitions: set[int] = field(default_factory=set)
    fused: dict[int | None, set[str]] = field(default_factory=dict)
    """Code generation hides operators from a stage's RDDs. These are listed by the accumulator that times them."""


def join_of(node_name: str, text: str = "") -> Join | None:
    """Returns the join that a plan's node stands for, if it is one."""
    name = operator_name(node_name)
    if name not in OPERATORS or not (name.endswith("Join") or name == "CartesianProduct"):
        return None
    kind = _JOIN_TYPE.search(text)
    return Join(name, kind and kind[1], splits_skew="(skew=true)" in node_name)


def read(tree: msgspec.Raw) -> Plan:
    plan, seen = Plan(), set[Accumulators]()

    def is_new(ids: Accumulators) -> bool:
        """A reused exchange or subquery repeats its whole subtree, with the same accumulators."""
        new = ids not in seen or ids == Accumulators()
        seen.add(ids)
        return new

    pending = [(_decode_plan(tree), False, set[str]())]
    while pending:
        node, cached, fused = pending.pop()
        name = operator_name(node.node_name)
        if name == "WholeStageCodegen":
            fused = plan.fused.setdefault(_accumulators(node).time, set())
        elif name == "InputAdapter" or name.startswith("Subquery"):
            fused = set()
        elif name in OPERATORS:
            fused.add(name)
        if name in ("Exchange", "Coalesce"):
            if fixed := _FIXED_PARTITIONS.search(node.simple_string):
                plan.fixed_partitions.add(int(fixed[1] or fixed[2] or fixed[3] or 1))
        elif name == "BroadcastExchange":
            if is_new(ids := _accumulators(node)):
                plan.broadcasts.append(ids)
        elif name.endswith("Scan") or name in ("Execute", "WriteFiles"):
            if (ids := _accumulators(node)).files is not None and is_new(ids):
                (plan.scans if name.endswith("Scan") else plan.writes).append(ids)
        elif (join := join_of(node.node_name, node.simple_string)) and is_new(ids := _accumulators(node)):
            left, right, *_ = *map(_side, node.children[:2]), Side(), Side()
            plan.joins.append(PlannedJoin(join, left, right, ids.rows, cached))
        cached |= name == "InMemoryTableScan"
        for child in reversed(node.children):
            pending.append((child, cached, fused))
    return plan


def _side(node: PlanNode) -> Side:
    feeder, source = _below(node, _WRAPPERS), _below(node, _KEEP_SOURCE)
    name, files = operator_name(feeder.node_name), _accumulators(source)
    exchange = _accumulators(feeder) if name in _EXCHANGES else Accumulators()
    return Side(
        data_bytes=exchange.size,
        rows=_accumulators(_below(node, _KEEP_ROWS)).rows if exchange.rows is None else exchange.rows,
        file_bytes=None if files.files is None else files.size,
        shuffled=name == "Exchange",
    )


def _below(node: PlanNode, passed: set[str]) -> PlanNode:
    while node.children and operator_name(node.node_name) in passed:
        node = node.children[0]
    return node


def _accumulators(node: PlanNode) -> Accumulators:
    metrics = _decode_metrics(node.metrics)
    return Accumulators(**{METRICS[each.name]: each.accumulator_id for each in metrics if each.name in METRICS})
