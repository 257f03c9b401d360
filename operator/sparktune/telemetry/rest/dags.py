"""Reads each stage's RDDs from its job's page in the Spark UI. The REST API has only their ids."""

import json
import re
from typing import NamedTuple

from sparktune.telemetry.event_schema import Rdd
from sparktune.telemetry.operators import of_rdds
from sparktune.telemetry.profile_limits import PROFILE_LIMITS

_STAGE = re.compile(r'<div class="stage-metadata" stage-id="(\d{1,9})"')
_SCOPE = re.compile(r'label="(?!Stage \d)(.*)";')
_RDD = re.compile(r'\d+ \[.{0,60}?label="(\w{0,60})')
_SHUFFLE = re.compile(r'<div class="incoming-edge">(\d{1,9}),')


class Dag(NamedTuple):
    operators: frozenset[str] = frozenset()
    scopes: frozenset[str] = frozenset()
    """These are the whole names of its plan's nodes, such as `WholeStageCodegen (2)`. They hold text from the job."""
    shuffled_rdds: tuple[int, ...] = ()
    caches: bool = False
    barrier: bool = False


def dag_of(page: str, stage: int) -> Dag | None:
    parts = _STAGE.split(page)
    if not (text := dict(zip(map(int, parts[1::2]), parts[2::2], strict=True)).get(stage)):
        return None
    (graph, _, after), scope, rdds = text.partition("</div>"), "", list[tuple[str, str]]()
    for line in map(str.strip, graph.splitlines()):
        if label := _SCOPE.fullmatch(line):
            scope = label[1].strip()[: PROFILE_LIMITS.name_length]
        elif rdd := _RDD.match(line):
            rdds.append((rdd[1], scope))
        elif line == "}":
            scope = ""
    rdds = rdds[-PROFILE_LIMITS.stages :]
    return Dag(
        operators=of_rdds([Rdd(name=name, scope=json.dumps({"name": scope})) for name, scope in rdds]),
        scopes=frozenset(scope for _, scope in rdds),
        shuffled_rdds=tuple(map(int, _SHUFFLE.findall(after)[-PROFILE_LIMITS.stage_parents :])),
        caches=" [Cached]" in graph,
        barrier=" [Barrier]" in graph,
    )
