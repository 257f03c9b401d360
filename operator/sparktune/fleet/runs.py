"""Sums a run up, and groups runs into jobs. Nothing in a log says which runs belong together."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from sparktune.analysis.observed import application_of, held, seconds_of
from sparktune.policy.identity import fingerprint
from sparktune.safety.redaction import mask_text
from sparktune.spark.footprint import Resources
from sparktune.spark.job_names import SHARED_NAME, program_of, without_run_ids
from sparktune.spark.profile import Ending, RunProfile

SCHEDULE_LABEL = "spark.kubernetes.driver.label.sparkoperator.k8s.io/scheduled-app-name"
_AIRFLOW_LABELS = [f"spark.kubernetes.driver.label.{name}" for name in ("dag_id", "task_id")]
_DATABRICKS_CLUSTER = "spark.databricks.clusterUsageTags.clusterName"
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
    name = without_run_ids(mask_text((labelled or run.name)[: 10 * _LONGEST_NAME]))
    program = program_of(run.main_file)
    stages = profile.stages if SHARED_NAME.fullmatch(name) else ()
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
