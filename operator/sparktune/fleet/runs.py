"""Sums a run up, and groups runs into jobs. Nothing in a log says which runs belong together."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import NamedTuple

from sparktune.analysis.observed import application_of, held, seconds_of
from sparktune.policy.identity import fingerprint
from sparktune.safety.redaction import mask_text
from sparktune.spark.footprint import Resources
from sparktune.spark.profile import Ending, RunProfile

SCHEDULE_LABEL = "spark.kubernetes.driver.label.sparkoperator.k8s.io/scheduled-app-name"
_AIRFLOW_LABELS = [f"spark.kubernetes.driver.label.{name}" for name in ("dag_id", "task_id")]
_DATABRICKS_CLUSTER = "spark.databricks.clusterUsageTags.clusterName"
_OF_ONE_RUN = re.compile(
    r"""(?<![a-z0-9])(?:
        [0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}
      | (?:19|20)\d\d([-_/.]?)(?:0\d|1[0-2])(?:\1[0-3]\d)?  # a date, and then perhaps a time
        (?:[-t_ ]?[0-2]\d(?:[-:._]?[0-5]\d){0,2}(?:\.\d+)?(?:z|\+\d\d:?\d\d)?)?
      | [0-3]?\d[-/.][0-3]?\d[-/.]20\d\d
      | (?=[a-z]*\d)[0-9a-f]{7,}
      | (?<=-)(?=\w*\d[a-z]+\d)[a-z0-9]{8}$  # Airflow's random suffix
      | (?<=livy-session-)\d+ | (?<=\d-)run-\d+
    )(?![a-z0-9])""",
    re.I | re.X,
)
# Launchers give these names to whatever they run.
_SHARED_NAME = re.compile(r"|arrow-spark|(py|r)?spark([- ]?(shell|sql|app|connect).*)?|databricks shell|livy.*", re.I)
_SAME_SHAPE = 0.8
_LONGEST_NAME = 100


class JobKey(NamedTuple):
    name: str
    namespace: str
    program: str


class RunSummary(NamedTuple):
    job: JobKey
    shape: frozenset[str]
    """These are its kinds of stage, if its name does not tell it from other jobs."""
    cluster: str
    settings: str
    """This is a digest of the settings that affect its speed."""
    slots: int
    start: float
    ending: Ending
    tasks: int
    task_time: float
    ran_out_of_memory: bool
    held: Resources


def summary_of(profile: RunProfile) -> RunSummary:
    app, run, executors = application_of(profile), profile.run, profile.executor_totals
    labelled = run.conf.get(SCHEDULE_LABEL) or ".".join(filter(None, map(run.conf.get, _AIRFLOW_LABELS)))
    labelled = labelled or run.conf.get(_DATABRICKS_CLUSTER, "")
    name = _without_run_ids(mask_text((labelled or run.name)[: 10 * _LONGEST_NAME]))
    program = re.sub(r"[-_.]?\d+", "", PurePosixPath(run.main_file.partition("?")[0]).name)
    stages = profile.stages if _SHARED_NAME.fullmatch(name) else ()
    return RunSummary(
        job=JobKey(name[:_LONGEST_NAME] or "(unnamed)", run.conf.get("spark.kubernetes.namespace", ""), program),
        shape=frozenset(f"{stage.name} {sorted(stage.operators)}" for stage in stages),
        cluster=run.conf.get("spark.master", ""),
        settings=fingerprint(app).settings,
        slots=app.slots,
        start=run.start,
        ending=run.ending,
        tasks=profile.total.metrics.attempts,
        task_time=profile.total.metrics.task_time,
        ran_out_of_memory=bool(executors.killed_for_memory or executors.heap_errors),
        held=held(app, seconds_of(profile), executors.time / 1000),
    )


def _without_run_ids(name: str) -> str:
    bare = re.sub(r"[-_ :=/.#]*(?:\0|\(\0\)|\[\0\])", "", _OF_ONE_RUN.sub("\0", name))
    return name if bare == name else bare.strip("-_ :./")


def jobs_among(runs: Iterable[RunSummary]) -> list[list[int]]:
    """Returns the positions of each job's runs, earliest first."""
    groups: dict[JobKey, list[tuple[frozenset[str], list[int]]]] = defaultdict(list)
    for position, run in sorted(enumerate(runs), key=lambda each: each[1].start):
        alike = (members for shape, members in reversed(groups[run.job]) if _is_same_shape(shape, run.shape))
        if (members := next(alike, None)) is None:
            groups[run.job].append((run.shape, members := []))
        members.append(position)
    return [members for shapes in groups.values() for _, members in shapes]


def _is_same_shape(one: frozenset[str], other: frozenset[str]) -> bool:
    return len(one & other) >= _SAME_SHAPE * len(one | other)


def representatives(runs: list[RunSummary], most_of_a_kind: int = 3) -> list[int]:
    """Returns the positions of the few runs that a job's advice is drawn from. The one that it is about comes last."""
    numbered = list(enumerate(runs))
    current = [(position, run) for position, run in numbered if run.settings == runs[-1].settings]
    succeeded = [(position, run) for position, run in current if run.ending == "Succeeded"] or current
    heaviest = max(succeeded, key=lambda each: each[1].task_time)[0]
    out_of_memory = [position for position, run in current if run.ran_out_of_memory]
    other_sizes = {run.slots: position for position, run in numbered if run.ending == "Succeeded"}
    other_sizes.pop(runs[-1].slots, None)
    latest = [position for position, _ in succeeded[-most_of_a_kind:]]
    chosen = {heaviest, *out_of_memory[-1:], *sorted(other_sizes.values())[-most_of_a_kind:], *latest}
    return [*sorted(chosen - {latest[-1]}), latest[-1]]
