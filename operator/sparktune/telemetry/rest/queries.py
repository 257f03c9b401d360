"""Turns the graph of a query's plan back into the tree that an event log has, and finds the stage of each part."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import msgspec

from sparktune.spark.catalogue import CATALOGUE
from sparktune.spark.documents import Json
from sparktune.spark.profile import Stage
from sparktune.telemetry import plans
from sparktune.telemetry.event_schema import DriverAccumUpdates, SqlExecutionEnd, amount
from sparktune.telemetry.limits import LIMITS
from sparktune.telemetry.operators import operator_name
from sparktune.telemetry.profile_limits import PROFILE_LIMITS
from sparktune.telemetry.queries import Queries, QueryPlanned
from sparktune.telemetry.rest.client import Client
from sparktune.telemetry.rest.schema import ExecutionData, Node, time_of

_CODEGEN = "WholeStageCodegen"
_STAGE_ENDS = ("Exchange", "BroadcastExchange", "Subquery", "SubqueryBroadcast")
_ALWAYS_THERE = {_CODEGEN: ("duration",), "Execute InsertIntoHadoopFs": ("number of written files", "written output")}
"""Spark leaves out a metric that has no value yet, but a plan's reader knows these nodes by theirs."""
_TOTAL = r"total \(min, med, max \(stageId: taskId\)\)"
_VALUE = re.compile(
    rf"(?:{_TOTAL}(?:\n|\\n|<br>))?([\d,.]{{1,24}})(?: ([KMGT])iB)?(?:.{{0,80}}?\(stage (\d{{1,9}})\.)?"
)
_SECTION = re.compile(r"\(\d+\) (\w+)[^\n]{0,200}?(?: \[codegen id : (\d{1,9})\])?\n")
_ARGUMENTS = re.compile(r"^(?:Arguments|Join type): (.*)", re.MULTILINE)
_UNPARTITIONED_WRITE = re.compile(r"Execute [^,]*, (?:true|false), \w")
# A query's page has each node on one line: as a label in a graph, or in later releases as JSON.
_PAGE_NODE = re.compile(r'^ {0,9}(?:"node)?(\d{1,9})(?:":\{| \[)(.*)', re.MULTILINE)
_PAGE_METRIC = re.compile(
    rf'(?:<br>|"name":")({"|".join(map(re.escape, plans.METRICS))})(?:: |","value":"| (?=total))'
    rf'((?:{_TOTAL}<br>)?[^<"]{{0,200}})'
)
_PAGE_SETTING = re.compile(r"<tr><td>(spark\.sql\.[\w.]{1,200})</td><td>([^<]{0,200})</td>")


@dataclass
class _Fragment:
    """Holds the nodes of a plan that run in one stage."""

    names: set[str] = field(default_factory=set)
    values: dict[int, float] = field(default_factory=dict)
    stage: int | None = None
    """A metric names its stage only if several tasks reported it."""

    def stage_among(self, scopes: Mapping[int, frozenset[str]]) -> int | None:
        if self.stage is not None:
            return self.stage
        needed = {name for name in self.names if name.startswith(_CODEGEN)}
        fitting = (stage for stage, names in scopes.items() if needed <= names and self.names & names)
        return max(fitting, key=lambda stage: (len(self.names & scopes[stage]), -len(scopes[stage])), default=None)


class Execution:
    def __init__(self, client: Client, number: int) -> None:
        """The API has no metrics of a query that still runs, nor the settings of most releases. Its page has both."""
        data, page = client.get(f"sql/{number}", ExecutionData), client.page("/SQL/execution/", number)
        self.id, self._start = number, time_of(data.submission_time)
        self.running = data.status == "RUNNING" or not any(node.metrics for node in data.nodes)
        self._end = 0 if self.running else self._start + data.duration
        self._conf = {key: value for key, value in _PAGE_SETTING.findall(page) if key in CATALOGUE}
        graph = _Graph(data, page if self.running else "")
        self._plan = plans.read(msgspec.Raw(msgspec.json.encode(graph.tree)))
        # A job can give a node of its own any name.
        self._fragments, self._writes_a_file_a_task = graph.fragments, graph.has_unpartitioned_write

    def report(self, queries: Queries, stages: list[Stage], scopes: Mapping[int, frozenset[str]]) -> None:
        """`stages` are the query's own, and `scopes` has the names of the plan's nodes in each."""
        queries.planned(QueryPlanned(self.id, self._start, self._conf, self._plan))
        writer = next((stage for stage in reversed(stages) if stage.metrics.output_bytes), None)
        # A write is counted only once it is committed.
        uncounted = {each for ids in self._plan.writes for each in ids} if self.running else set()
        for fragment in self._fragments:
            values = {key: value for key, value in fragment.values.items() if key not in uncounted}
            if (stage := fragment.stage_among(scopes)) is None:
                queries.driver_reported(DriverAccumUpdates(self.id, list(values.items())))
            else:
                queries.stage_reported(self.id, stage, values, wrote=False)
        if writer:
            metrics, values = writer.metrics, {}
            for ids in self._plan.writes if self.running and self._writes_a_file_a_task else ():
                if ids.files is not None and ids.size is not None:
                    values = {ids.files: max(1, metrics.tasks - metrics.empty_tasks), ids.size: metrics.output_bytes}
            queries.stage_reported(self.id, writer.id, values, wrote=True)
        queries.ended(SqlExecutionEnd(self.id, self._end))


class _Graph:
    def __init__(self, data: ExecutionData, page: str) -> None:
        self.fragments, self.has_unpartitioned_write = [_Fragment()], False
        self._nodes = {node.node_id: node for node in data.nodes}
        self._children: dict[int, list[int]] = defaultdict(list)
        for edge in data.edges:
            self._children[edge.to_id].append(edge.from_id)
        self._metrics = {node.node_id: {each.name: each.value for each in node.metrics} for node in data.nodes}
        for number, line in _PAGE_NODE.findall(page):
            self._metrics.get(int(number), {}).update(_PAGE_METRIC.findall(line))
        # The description lists the latest plan's nodes first, children before their parents.
        self._arguments: dict[tuple[str, int | None], list[str]] = defaultdict(list)
        for section in reversed(data.plan_description.split("\n\n")):
            if (head := _SECTION.match(text := section.lstrip())) and (arguments := _ARGUMENTS.search(text)):
                self._arguments[operator_name(head[1]), int(head[2]) if head[2] else None].append(arguments[1])
        self._seen: set[int] = set()
        self._budget = LIMITS.rest_plan_nodes
        roots = (node for node in data.nodes if not node.node_name.startswith(_CODEGEN))
        self.tree = self._tree(min(roots, key=lambda node: node.node_id), None, self.fragments[0])

    def _tree(self, node: Node, codegen: int | None, fragment: _Fragment) -> Json:
        if (budget := self._budget - 1) < 0:
            raise ValueError("the plan is too large")
        self._budget, name, own = budget, operator_name(node.node_name), node.whole_stage_codegen_id
        # A reused exchange has several parents, and its nodes count once.
        reused = node.node_id in self._seen
        self._seen.add(node.node_id)
        if name in _STAGE_ENDS or reused:
            fragment = _Fragment()
            self.fragments += [] if reused else [fragment]
        below = fragment
        if name == "InMemoryTableScan":
            self.fragments.append(below := _Fragment())
        children = [self._tree(self._nodes[child], own, below) for child in self._children[node.node_id]]
        known = [] if reused else self._arguments[name, own]
        # A logged join has its type after its keys.
        text = f"{name}{' [],' * name.endswith('Join')} {known.pop() if known else ''}"
        self.has_unpartitioned_write |= bool(_UNPARTITIONED_WRITE.match(text))
        tree = self._node(node, fragment) | {"simpleString": text, "children": children}
        # The graph leaves out the nodes that mark where generated code begins and ends.
        cluster = self._nodes.get(node.node_id - 1)
        if own is not None and cluster and cluster.node_name.startswith(_CODEGEN):
            tree = self._node(cluster, fragment) | {"children": [tree]}
        return tree if codegen in (None, own) else {"nodeName": "InputAdapter", "children": [tree]}

    def _node(self, node: Node, fragment: _Fragment) -> Json:
        fragment.names.add(node.node_name[: PROFILE_LIMITS.name_length])
        lacking = next((names for start, names in _ALWAYS_THERE.items() if node.node_name.startswith(start)), ())
        known, metrics = dict.fromkeys(lacking, "0") | self._metrics[node.node_id], []
        for place, name in enumerate(plans.METRICS):
            if value := _VALUE.match(known.get(name, "")):
                accumulator = node.node_id * len(plans.METRICS) + place
                metrics.append({"name": name, "accumulatorId": accumulator})
                number = amount(value[1].replace(",", "")) or 0
                fragment.values[accumulator] = number * 1024 ** " KMGT".index(value[2] or " ")
                fragment.stage = int(value[3]) if value[3] else fragment.stage
        return {"nodeName": node.node_name, "metrics": metrics}
