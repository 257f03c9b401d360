"""Analyses one job: what its runs cost, what is wrong with it, and what a change would do."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sparktune import safety
from sparktune.advice import Advice, Advisor, Assessment
from sparktune.analysis.findings.base import Job
from sparktune.analysis.findings.memory import missing_evidence
from sparktune.analysis.memory import need_of
from sparktune.analysis.model.contention import ClusterEvidence
from sparktune.analysis.model.stage_model import Prediction, Run, StageModel, unmodelled
from sparktune.analysis.observed import application_of
from sparktune.fleet.runs import SCHEDULE_LABEL, RunSummary
from sparktune.safety.redaction import mask_text
from sparktune.spark import catalogue as keys
from sparktune.spark.application import Application
from sparktune.spark.catalogue import CATALOGUE, Settings
from sparktune.spark.edits import complete, with_settings
from sparktune.spark.footprint import Resources
from sparktune.spark.parameters import CONDITIONS
from sparktune.spark.prices import Prices
from sparktune.spark.profile import RunProfile

SIZED_BY_WORKERS = (
    "On Databricks and on standalone clusters, make a change of size through the workers' number and type."
)
_APPLICATION_LABEL = "spark.kubernetes.driver.label.sparkoperator.k8s.io/app-name"
_KUBERNETES_NAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,61}[a-z0-9])?")
_CURVE_FACTORS = [2 ** (step / 2) for step in range(-8, 5)]
_TIMELINE_STAGES = 40


@dataclass(frozen=True)
class Question:
    prices: Prices
    settings: Settings = field(default_factory=dict)
    """If there are any, the prediction is for these and not for the advice."""
    input_scale: float = 1
    charts: bool = False

    @property
    def is_asked(self) -> bool:
        return bool(self.settings) or self.input_scale != 1


class Estimate(NamedTuple):
    low: float
    seconds: float
    high: float
    cost: float


class StageSpan(NamedTuple):
    stage: int
    start: float
    end: float
    """Both are in seconds from the start of the run."""
    tasks: int
    busy_share: float


class Origin(NamedTuple):
    """Names the Kubeflow resource that launched a job."""

    kind: str
    name: str
    namespace: str | None


@dataclass(frozen=True)
class JobReport:
    name: str
    namespace: str
    application_id: str
    """This is the id of the run that the findings are about."""
    runs: int
    tasks: int
    core_hours: float
    cost: float
    saving: float
    findings: list[Assessment]
    conf: Settings
    seconds: float
    """This is the time of the run that the findings are about."""
    now: Estimate
    predicted: Estimate
    notes: list[str]
    origin: Origin | None
    timeline: list[StageSpan]
    curve: dict[int, Estimate]
    """It maps a number of executors to the prediction for it, with the other advised changes made."""
    executors: int
    advised_executors: int

    @property
    def saving_in_code(self) -> float:
        """Returns what mending its worst fault in code or data could save. The gains of several would overlap."""
        gains = (each.cost_gain for each in self.findings if not (each.finding.change or each.covered))
        return (self.cost - self.saving) * max(gains, default=0)


def modelled_runs(profiles: Sequence[RunProfile]) -> list[Run]:
    """A run that stopped early says nothing of how long the job takes, unless it is all that there is."""
    whole = [profile for profile in profiles[:-1] if profile.run.ending == "Succeeded"]
    return [(profile, application_of(profile)) for profile in [*whole, profiles[-1]]]


def report_on(
    runs: list[RunSummary], chosen: dict[int, RunProfile], cluster: ClusterEvidence, question: Question
) -> JobReport:
    """`chosen` has the profiles of the representative runs, by position. `cluster` is what other jobs have shown."""
    profiles, prices = list(chosen.values()), question.prices
    modelled, current = modelled_runs(profiles), runs[-1].settings
    (profile, app), model = modelled[-1], StageModel(modelled, cluster)
    alike = [each for position, each in chosen.items() if runs[position].settings == current]
    job = Job(app, profile, alike, need_of(app, alike), cluster)
    advisor = Advisor(job, model, prices)
    advice = Advice([], {}) if profile.streaming else advisor.advise()

    def estimate(prediction: Prediction) -> Estimate:
        return Estimate(prediction.low, prediction.seconds, prediction.high, prices.of_hours(prediction.held))

    now, advised = estimate(advisor.predict({})), estimate(advisor.predict(advice.settings))
    predicted = advised
    if question.is_asked:
        asked = with_settings(app, question.settings or advice.settings)
        predicted = estimate(model.predict(asked, question.input_scale))
    total = sum((run.held for run in runs), Resources())
    # Runs that had other settings may have had other faults, so no saving is claimed for them.
    same_settings = sum(prices.of_hours(run.held) for run in runs if run.settings == current)
    after = with_settings(app, advice.settings)
    key = app.executors_key
    counts = {after.executors, *(math.ceil(app.executors * factor) for factor in _CURVE_FACTORS)}
    sizes = sorted(counts) if question.charts else []
    return JobReport(
        name=runs[-1].job.name,
        namespace=runs[-1].job.namespace,
        application_id=mask_text(profile.run.id[:100]),
        runs=len(runs),
        tasks=sum(run.tasks for run in runs),
        core_hours=total.cores,
        cost=prices.of_hours(total),
        saving=same_settings * (1 - advised.cost / now.cost) if now.cost else 0,
        findings=advice.findings,
        conf=complete(app, advice.settings),
        seconds=model.latest.seconds,
        now=now,
        predicted=predicted,
        notes=[*profile.notes, *_notes(job, runs, advice), *_caveats(app, question.settings, advisor.evidence)],
        origin=_origin(app),
        timeline=_timeline(job) if question.charts else [],
        curve={count: estimate(advisor.predict(advice.settings | {key: str(count)})) for count in sizes},
        executors=app.executors,
        advised_executors=after.executors,
    )


def _notes(job: Job, runs: list[RunSummary], advice: Advice) -> Iterator[str]:
    app, run = job.app, job.profile.run
    if job.profile.streaming:
        yield "It is a streaming job, so it has no run time to shorten and gets no advice."
        return
    if run.ending != "Succeeded":
        how = "failed" if run.ending == "Failed" else "did not finish"
        yield f"No cut of its size is advised from a run that {how}."
    if advice.settings and (other := sum(each.settings != runs[-1].settings for each in runs)):
        yield f"The saving leaves out {other} of its {len(runs)} runs, which had other settings than the latest."
    sized_by_workers = not (app.local_threads or run.conf.get("spark.master", "").startswith(("k8s", "yarn")))
    if sized_by_workers and advice.settings.keys() & keys.SIZING:
        yield SIZED_BY_WORKERS
    if missing := missing_evidence(job):
        settings = ", ".join(f"{key}={value}" for key, value in missing.items())
        yield f"The log says too little of its memory to show what could be cut. Run it once with {settings}."


def _caveats(app: Application, settings: Settings, evidence: safety.Evidence) -> Iterator[str]:
    """Yields what a user who asked for a prediction must know beside it."""
    for key in settings.keys() & CATALOGUE.keys():
        if key in keys.SIZING and any(CONDITIONS[name](app) for name in CATALOGUE[key].inert if name in CONDITIONS):
            mode = "runs in local mode" if app.local_threads else "is sized by another setting"
            yield f"{key} has no effect on this job, which {mode}."
    if unknown := unmodelled(app, with_settings(app, settings)):
        yield f"The model does not know the effect of {', '.join(unknown)}, and only widens its interval."
    for violation in safety.check(app, settings, evidence):
        yield f"The prediction assumes that the run completes, but {violation.key} is not safe: {violation.reason}."


def _origin(app: Application) -> Origin | None:
    namespace = app.conf.get("spark.kubernetes.namespace", "")
    for kind, label in (("ScheduledSparkApplication", SCHEDULE_LABEL), ("SparkApplication", _APPLICATION_LABEL)):
        if _KUBERNETES_NAME.fullmatch(name := app.conf.get(label, "")):
            return Origin(kind, name, namespace if _KUBERNETES_NAME.fullmatch(namespace) else None)
    return None


def _timeline(job: Job) -> list[StageSpan]:
    began = job.profile.run.start or min(view.stage.start or 0 for view in job.stages)
    spans = []
    for stage, _, _, slots, _ in job.stages[:_TIMELINE_STAGES]:
        start, end = ((time or stage.start or began) - began for time in (stage.start, stage.end))
        busy = min(1, stage.metrics.slot_time / max(1, slots * (end - start)))
        spans.append(StageSpan(stage.id, start / 1000, end / 1000, stage.metrics.tasks, busy))
    return sorted(spans, key=lambda span: (span.start, span.stage))
