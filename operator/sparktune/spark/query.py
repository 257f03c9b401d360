"""Describes one SQL execution, from the last plan that it had. It holds no text of the query."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

SHUFFLE_JOINS = ("SortMergeJoin", "ShuffledHashJoin")


class JoinSide(NamedTuple):
    data_bytes: float | None = None
    """This is the size of its rows in memory, as the exchange or broadcast that feeds the join reports it."""
    rows: int | None = None
    stage: int | None = None
    """This stage wrote its shuffle. A side that was broadcast or already partitioned has none."""
    file_bytes: float | None = None
    """If it only filters and projects one scan, this is the size of the files. Spark plans by that size."""


class Join(NamedTuple):
    operator: str
    """This is the physical operator, such as SortMergeJoin or BroadcastHashJoin."""
    type: str | None = None
    """Spark's join type, such as Inner or LeftOuter."""
    left: JoinSide = JoinSide()
    right: JoinSide = JoinSide()
    splits_skew: bool = False
    """Adaptive execution split its skewed partitions."""

    @property
    def shuffles(self) -> bool:
        return self.operator in SHUFFLE_JOINS


class Files(NamedTuple):
    """Describes the files that one scan read or one command wrote."""

    files: int
    size: float
    stage: int | None = None
    partitions: int = 0
    """They are in this many of the table's partitions. It is 0 for a table that has none."""


@dataclass(frozen=True)
class Query:
    id: int
    start: float | None = None
    end: float | None = None
    joins: tuple[Join, ...] = ()
    scans: tuple[Files, ...] = ()
    writes: tuple[Files, ...] = ()
    broadcast_bytes: tuple[float, ...] = ()
    fixed_partitions: frozenset[int] = frozenset()
    """The code asks for these numbers of partitions, as with `repartition(n)` or `coalesce(n)`."""
    conf: Mapping[str, str] = field(default_factory=dict)
    """The code changed these of Spark's `spark.sql` settings while it ran, so no launcher can change them."""
