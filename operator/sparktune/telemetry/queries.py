"""Follows a run's SQL executions, and joins each one's last plan with the values of its accumulators."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from sparktune.spark.query import Files, JoinSide, Query
from sparktune.telemetry.builder import ProfileBuilder
from sparktune.telemetry.event_schema import DriverAccumUpdates, SqlExecutionEnd, amount
from sparktune.telemetry.plans import Accumulators, Plan, Side
from sparktune.telemetry.profile_limits import PROFILE_LIMITS


@dataclass(slots=True)
class QueryPlanned:
    """Sums up a query's start and its new plans within one block of a log."""

    id: int
    start: float = 0
    conf: Mapping[str, str] = field(default_factory=dict)
    plan: Plan | None = None
    """It is None if the last plan cannot be read."""


class _Value(NamedTuple):
    amount: float | None = None
    stage: int | None = None


@dataclass
class _OpenQuery(QueryPlanned):
    values: dict[int | None, _Value] = field(default_factory=dict)
    writer: int | None = None
    """This is the last of its stages that wrote output."""

    def record(self, values: Iterable[tuple[int, float | None]], stage: int | None) -> None:
        if len(self.values) < PROFILE_LIMITS.query_accumulators:
            self.values.update({accumulator: _Value(value, stage) for accumulator, value in values})

    def value(self, accumulator: int | None) -> _Value:
        return self.values.get(accumulator, _Value())

    def close(self, end: float) -> Query:
        plan, most = self.plan or Plan(), PROFILE_LIMITS.query_items
        joins = [
            each.join._replace(left=self._side(each.left), right=self._side(each.right))
            for each in plan.joins
            if not each.cached or {each.rows, each.left.data_bytes, each.right.data_bytes} & self.values.keys()
        ]
        scans = [self._files(ids, self.value(ids.rows).stage) for ids in plan.scans if ids.files in self.values]
        writes = [self._files(ids, self._writer(ids)) for ids in plan.writes if ids.files in self.values]
        broadcasts = [size for ids in plan.broadcasts if (size := self.value(ids.size).amount) is not None]
        return Query(
            id=self.id,
            start=self.start or None,
            end=end or None,
            joins=tuple(joins[:most]),
            scans=tuple(scans[:most]),
            writes=tuple(writes[:most]),
            broadcast_bytes=tuple(broadcasts[:most]),
            fixed_partitions=frozenset(sorted(plan.fixed_partitions)[:most]),
            conf=self.conf,
        )

    def _writer(self, ids: Accumulators) -> int | None:
        """Tasks report their commit time only since Spark 3.2."""
        stage = self.value(ids.time).stage
        return self.writer if stage is None else stage

    def _side(self, side: Side) -> JoinSide:
        (size, stage), rows = self.value(side.data_bytes), self.value(side.rows).amount
        return JoinSide(
            data_bytes=size,
            rows=None if rows is None else int(rows),
            stage=stage if side.shuffled else None,
            file_bytes=self.value(side.file_bytes).amount,
        )

    def _files(self, ids: Accumulators, stage: int | None) -> Files:
        files, size, partitions = (self.value(each).amount or 0 for each in (ids.files, ids.size, ids.partitions))
        return Files(int(files), size, stage, int(partitions))


class Queries:
    def __init__(self, builder: ProfileBuilder, add_operators: Callable[[int, set[str]], None]) -> None:
        """`add_operators` is told which operators a plan shows to have run in a stage."""
        self.unreadable_plans = 0
        self._builder, self._add_operators = builder, add_operators
        self._open: dict[int, _OpenQuery] = {}

    def planned(self, event: QueryPlanned) -> None:
        self._builder.uses_sql = True
        query = self._open.setdefault(event.id, _OpenQuery(event.id))
        query.start, query.conf, query.plan = query.start or event.start, query.conf or event.conf, event.plan
        if len(self._open) > PROFILE_LIMITS.running:
            self._close(next(iter(self._open)))

    def driver_reported(self, event: DriverAccumUpdates) -> None:
        if query := self._open.get(event.execution_id):
            query.record(((accumulator, amount(value)) for accumulator, value in event.accum_updates), None)

    def stage_reported(self, query_id: int | None, stage: int, values: Mapping[int, float | None], wrote: bool) -> None:
        if query_id is not None and (query := self._open.get(query_id)):
            query.record(values.items(), stage)
            query.writer = stage if wrote else query.writer

    def ended(self, event: SqlExecutionEnd) -> None:
        if event.execution_id in self._open:
            self._close(event.execution_id, event.time)

    def finish(self) -> None:
        for query_id in list(self._open):
            self._close(query_id)

    def _close(self, query_id: int, end: float = 0) -> None:
        query = self._open.pop(query_id)
        self.unreadable_plans += query.plan is None
        for accumulator, operators in query.plan.fused.items() if query.plan else ():
            if (stage := query.value(accumulator).stage) is not None:
                self._add_operators(stage, operators)
        self._builder.add_query(query.close(end))
