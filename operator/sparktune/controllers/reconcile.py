"""One pass over one job: observe, decide, record, act, summarise. Any step may safely be repeated."""

import math
import time
from functools import cache

from sparktune.api.job import NOT_SAFE_MESSAGE
from sparktune.api.status import JobStatus, Phase, Spent
from sparktune.api.trial import NodeLoad, TrialSpec
from sparktune.controllers import baseline, insight, learner, metrics, output
from sparktune.controllers.cluster import JOB, LIMIT_RANGE, NODE, QUOTA, Cluster
from sparktune.controllers.config import Config
from sparktune.controllers.job import Job, now
from sparktune.controllers.pod_memory import PodMemory
from sparktune.controllers.trials import POLL_SECONDS, Trials
from sparktune.errors import Refusal
from sparktune.runners.prometheus import LoadUnknown, Prometheus
from sparktune.spark.application import Json
from sparktune.spark.capacity import Capacity
from sparktune.study.decide import next_action
from sparktune.study.history import Study
from sparktune.study.plan import Plan, Prices, make_plan
from sparktune.study.result import PHASES, Result, summarise

_STALLED_RETRY_SECONDS = 15.0
_LINGERING_SECONDS = 60
_NODES_KEPT_SECONDS = 30


class Reconciler:
    def __init__(self, cluster: Cluster, config: Config) -> None:
        self._cluster, self._config = cluster, config
        self._prometheus = Prometheus(config.prometheus.url, config.prometheus.selector, config.prometheus.node_label)
        self._nodes: tuple[float, list[Json]] = (-math.inf, [])
        self.learner = learner.Learner()
        self.pods = PodMemory()

    def reconcile(self, namespace: str, name: str) -> float | None:
        """Returns how soon to look again, or None to wait for a change."""
        body = self._cluster.get(JOB, namespace, name)
        if body is None or "deletionTimestamp" in body["metadata"]:
            return None
        job = Job(self._cluster, body)
        if job.settled:
            self.pods.forget(job.uid, but=set())
            return None
        trials = Trials(job, self.pods, self._prometheus, self._config)
        try:
            plan = self._plan(job, started=bool(trials.recorded()))
        except Refusal as refusal:
            trials.abandon(f"The job stalled: {refusal}")
            return self._stall(job, job.status.model_copy(deep=True), refusal)
        study = trials.advance(Study(plan, trials.recorded(), job.status.spent.seconds_at(now())))
        if study.reference:
            insight.set_condition(job, study.reference)
        try:
            return self._proceed(job, trials, study)
        except Refusal as refusal:
            return self._stall(
                job, _status(job, study, None, ticking=bool(study.running)), refusal, bool(study.running)
            )

    def _plan(self, job: Job, started: bool) -> Plan:
        if not (job.spec.workload.hibench or job.spec.workload.safe_to_rerun):
            raise Refusal("NotSafeToRerun", NOT_SAFE_MESSAGE)
        source = baseline.read_source(job, self._config.spark_image, started)
        quotas, limit_ranges = (self._cluster.search(kind, job.namespace) for kind in (QUOTA, LIMIT_RANGE))
        prices = Prices(self._config.prices.core_hour, self._config.prices.gib_hour)
        return make_plan(job.spec, source, prices, Capacity(self._current_nodes(), quotas, limit_ranges))

    def _current_nodes(self) -> list[Json]:
        if self._config.check_nodes and time.monotonic() - self._nodes[0] > _NODES_KEPT_SECONDS:
            self._nodes = time.monotonic(), self._cluster.search(NODE, resourceVersion="0")
        return self._nodes[1]

    def _proceed(self, job: Job, trials: Trials, study: Study) -> float | None:
        pods_linger = trials.clear(study)
        last_end = max((trial.status.finished_at for trial in study.trials if trial.status.finished_at), default=now())
        if pods_linger and not job.spec.suspend and (now() - last_end).total_seconds() < _LINGERING_SECONDS:
            return POLL_SECONDS  # they would compete with the next run for cores and quota
        load = cache(lambda: self._load(job))
        action = next_action(study, lambda study: self.learner.propose(job, study, load()))
        if isinstance(action, Result):
            self._finish(job, study, action)
            return None
        if isinstance(action, TrialSpec):
            if job.spec.suspend:
                job.write_status(
                    _status(job, study, None, ticking=False),
                    "Suspended",
                    "Set spec.suspend to false to go on.",
                )
                return None
            return self._launch(job, trials, study, action.model_copy(update={"load": load()}))
        self._report_progress(job, study)
        return POLL_SECONDS

    def _launch(self, job: Job, trials: Trials, study: Study, spec: TrialSpec) -> float:
        plan = study.plan
        output.check_free(job)
        if objection := plan.objection(spec.settings):
            raise Refusal("DoesNotFit", f"the baseline cannot run here: {objection}")
        unseen = [plan.size(trial.spec.settings) for trial in study.running if not trial.status.executors]
        if shortage := plan.room.shortage(plan.size(spec.settings), unseen):
            status = _status(job, study, None, ticking=True)
            job.write_status(status, "WaitingForQuota", f"The next trial waits, since {shortage}.")
            return POLL_SECONDS if study.running else _STALLED_RETRY_SECONDS
        trials.check_accepted(plan, spec)
        status = _status(job, study, None, ticking=True)
        if not study.trials:
            output.check_unclaimed(job)
            status.prior = learner.prior(job, study).summary()
            baseline.keep(job, plan.source)
        # Counted before it exists: that freezes the spec, starts the clock and shows maxLaunches first.
        status.trials += 1
        status.phase = PHASES[spec.role]
        job.write_status(status, status.phase, f"Running trial {spec.number}.")
        trials.start(plan, spec)
        return 0

    def _report_progress(self, job: Job, study: Study) -> None:
        status = _status(job, study, None, ticking=True)
        job.write_status(status, status.phase, f"Running trial {study.running[-1].spec.number}.")

    def _finish(self, job: Job, study: Study, result: Result) -> None:
        status = _status(job, study, result, ticking=False)
        if result.verdict:
            status.config_map = output.publish(job, study.plan, result)
        self.learner.remember(job, study)
        job.write_status(status, result.reason, result.message, stalled=not result.verdict)
        metrics.JOBS.labels(job.namespace, result.verdict or Phase.FAILED).inc()

    def _stall(self, job: Job, status: JobStatus, refusal: Refusal, running: bool = False) -> float:
        """The cause may be put right outside the job, so it is looked at again."""
        status.spent = _clock(job.status.spent, status.spent, ticking=running)
        if status.phase in (Phase.SUCCEEDED, Phase.FAILED):
            status.phase = Phase.PENDING
        job.write_status(status, refusal.reason, refusal.message, stalled=True)
        return POLL_SECONDS if running else _STALLED_RETRY_SECONDS

    def _load(self, job: Job) -> NodeLoad | None:
        try:
            load = self._prometheus.load()
        except LoadUnknown as unknown:
            job.set_condition("LoadKnown", False, unknown.reason, f"Tuning goes on without node load. {unknown}.")
            return None
        job.set_condition("LoadKnown", True, "PrometheusAnswered", "Node load comes from Prometheus.")
        return load


def _status(job: Job, study: Study, result: Result | None, ticking: bool) -> JobStatus:
    status = summarise(study, result)
    status.spent = _clock(job.status.spent, status.spent, ticking)
    status.prior, status.config_map = job.status.prior, job.status.config_map
    return status


def _clock(before: Spent, totals: Spent, ticking: bool) -> Spent:
    if ticking:
        return totals.model_copy(update={"seconds": before.seconds, "since": before.since or now()})
    return totals.model_copy(update={"seconds": round(before.seconds_at(now()), 1), "since": None})
