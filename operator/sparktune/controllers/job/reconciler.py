"""Reconciles one job: it observes, decides, records, acts and summarises. Any step may safely be repeated."""

import time
from contextlib import suppress
from dataclasses import replace

import urllib3

from sparktune.api.job import NOT_SAFE_MESSAGE
from sparktune.api.status import JobStatus, Phase, Spent
from sparktune.api.trial import NodeLoad, Trial, TrialSpec
from sparktune.backends.base import ResourceBackend
from sparktune.backends.results import result_files
from sparktune.controllers import learner, metrics
from sparktune.controllers.index import of_tuning
from sparktune.controllers.job import baseline, output
from sparktune.controllers.job.resource import Job, settled
from sparktune.controllers.job.trials import TrialObservers, Trials, abandon
from sparktune.controllers.kinds import JOB, TRIAL
from sparktune.controllers.observer import POLL_SECONDS
from sparktune.controllers.resource import now
from sparktune.controllers.services import Services
from sparktune.errors import UserError
from sparktune.kube.calls import Pending
from sparktune.kube.client import ApiError, Conflict
from sparktune.policy.identity import fingerprint
from sparktune.search.experience import ExperienceStore, runs_of
from sparktune.search.plan import Plan
from sparktune.search.strategy import KEEP_WEIGHTS, Suggestion, SuggestionRequest
from sparktune.spark.documents import Json
from sparktune.telemetry.promql import NoAnswer
from sparktune.tuning.decide import next_action
from sparktune.tuning.result import Result, summarise
from sparktune.tuning.study import Study

_STALLED_RETRY_SECONDS = 15.0
_FIRST_LOAD_SECONDS = 0.2
_PLAN_KEPT_SECONDS = 300
_LINGERING_SECONDS = 60
_LONGEST_WAIT_FOR_SLOT_SECONDS = 60


class JobReconciler:
    """It lives while its job is unfinished. All that it remembers can be read again."""

    def __init__(self, services: Services, body: Json) -> None:
        self.namespace: str = body["metadata"]["namespace"]
        self.name: str = body["metadata"]["name"]
        self._uid: str = body["metadata"]["uid"]
        self._services, self._cluster, self._cache = services, services.cluster, services.cache
        self._key = of_tuning(self.namespace, self._uid)
        self._observers = TrialObservers(services, self.namespace, lambda: services.queue.wake(self))
        self._request = learner.LearnerRequest(services.learner, lambda: services.queue.wake(self))
        self._planned: tuple[int, ResourceBackend, Plan] | None = None
        self._plan_due = 0.0

    def reconcile(self) -> float | None:
        body = self._cache.get(JOB, self.namespace, self.name)
        if not body or body["metadata"]["uid"] != self._uid or "deletionTimestamp" in body["metadata"] or settled(body):
            self._services.slots.release(self._uid)
            self._observers.close(but=())
            return None
        job = Job(self._cluster, body)
        try:
            return self._advance(job)
        except learner.SuggestionPending:
            return _STALLED_RETRY_SECONDS
        except Pending:
            return _FIRST_LOAD_SECONDS
        except (Conflict, ApiError, urllib3.exceptions.HTTPError, OSError):
            raise
        except Exception as error:
            # A retry will meet the same fault, so the user is told, and other jobs get the slot.
            fault = UserError(
                "InternalError", f"sparktune failed ({type(error).__name__}): the operator's log has the details"
            )
            running = any("outcome" not in trial.get("status", {}) for trial in self._cache.all(self._key, TRIAL))
            self._stall(job, job.status.model_copy(deep=True), fault, running)
            raise
        finally:
            if job.body is not body:
                self._cache.note(JOB, job.body)

    def _advance(self, job: Job) -> float | None:
        try:
            source, plan = self._plan(job, started=bool(self._cache.newest(self._key, TRIAL)))
        except UserError as user_error:
            abandon(job, self._cache, f"The job stalled: {user_error}")
            return self._stall(job, job.status.model_copy(deep=True), user_error)
        trials = Trials(job, source, plan, self._services, self._observers)
        study = trials.up_to_date()
        if study.reference:
            _say_where_metrics_come_from(job, study.reference)
        try:
            return self._proceed(job, trials, study)
        except UserError as user_error:
            running = bool(study.running)
            return self._stall(job, _status(job, study, None, ticking=running), user_error, running)

    def _plan(self, job: Job, started: bool) -> tuple[ResourceBackend, Plan]:
        if started and self._planned and self._planned[0] == job.generation and time.monotonic() < self._plan_due:
            return self._planned[1:]
        if not (job.spec.workload.hibench or job.spec.workload.safe_to_rerun):
            raise UserError("NotSafeToRerun", NOT_SAFE_MESSAGE)
        source = baseline.read_source(job, self._services.config.spark_image, started)
        plan = source.plan(job.spec, self._services.prices, self._services.capacity(job.namespace))
        self._planned, self._plan_due = (job.generation, source, plan), time.monotonic() + _PLAN_KEPT_SECONDS
        if job.spec.budget.steps and not job.spec.suspend:
            self._services.learner.warm_up()
        return source, plan

    def _proceed(self, job: Job, trials: Trials, study: Study) -> float | None:
        pods_linger = trials.clear(study)
        last_end = max((trial.status.finished_at for trial in study.trials if trial.status.finished_at), default=now())
        if pods_linger and not job.spec.suspend and (now() - last_end).total_seconds() < _LINGERING_SECONDS:
            return POLL_SECONDS  # they would compete with the next run for cores and quota
        action = next_action(study, lambda request: self._suggest(job, request))
        if isinstance(action, Result):
            self._finish(job, trials.source, study, action)
            return None
        if isinstance(action, TrialSpec) and job.spec.suspend:
            self._services.slots.release(job.uid)
            job.write_status(
                _status(job, study, None, ticking=False), "Suspended", "Set spec.suspend to false to go on."
            )
            return None
        if isinstance(action, TrialSpec):
            if not (place := self._services.slots.take(job.uid, len(study.running) + 1)):
                return self._launch(job, trials, study, action)
            if not study.running:
                message = "As many trials are running as the chart's maxRunningTrials allows."
                job.write_status(_status(job, study, None, ticking=False), "WaitingForSlot", message)
                return min(POLL_SECONDS * place, _LONGEST_WAIT_FOR_SLOT_SECONDS)
        _report_progress(job, study)
        return trials.quiet_seconds(study)

    def _suggest(self, job: Job, request: SuggestionRequest) -> Suggestion | None:
        def arguments() -> tuple[object, ...]:
            model = self._services.priors.of(job, job.spec.model)
            return job.spec.strategy, replace(request, load=self._node_load(job)), model

        key = job.generation, len(request.trials), request.plan.room.bounds
        return self._request.answer(key, learner.suggest, arguments)

    def _launch(self, job: Job, trials: Trials, study: Study, spec: TrialSpec) -> float:
        plan = study.plan
        if study.trials:
            room = self._services.capacity(job.namespace).limits_for(plan.baseline)
            self._planned = job.generation, trials.source, (plan := replace(plan, room=room))
            if room.bounds != study.plan.room.bounds:
                return 0  # the trial was chosen for another cluster than today's
        output.check_free(job)
        if capacity_violation := plan.capacity_violation(spec.settings):
            raise UserError("DoesNotFit", f"the baseline cannot run here: {capacity_violation}")
        unseen = [plan.size(trial.settings) for trial in study.running if not trial.status.executors]
        if shortage := plan.room.shortage(plan.size(spec.settings), unseen):
            if not study.running:
                self._services.slots.release(job.uid)
            status = _status(job, study, None, ticking=True)
            job.write_status(status, "WaitingForQuota", f"The next trial waits, since {shortage}.")
            return POLL_SECONDS if study.running else _STALLED_RETRY_SECONDS
        trials.check_accepted(study, spec)
        spec = spec.model_copy(update={"load": self._node_load(job)})
        if study.trials:
            self._check_unchanged(job)
        else:
            prior = ExperienceStore.parse(self._services.priors.of(job, job.spec.model, fresh=True))
            prior = prior.prior_for(study.request())
            self._begin(job, trials.source, study, prior)
            spec = spec.model_copy(update={"noise": prior.noise()})
        _report_progress(job, trials.start(study, spec))
        return 0

    def _check_unchanged(self, job: Job) -> None:
        """A watch may be late with the news that the job was suspended."""
        current = self._cluster.get(JOB, job.namespace, job.name)
        if not current or (current["metadata"]["uid"], current["metadata"]["generation"]) != (job.uid, job.generation):
            raise Conflict

    def _begin(self, job: Job, source: ResourceBackend, study: Study, prior: ExperienceStore) -> None:
        output.check_unclaimed(job)
        status = _status(job, study, None, ticking=True)
        status.prior = prior.summary()
        baseline.keep(job, source)
        # Counted before it exists: that freezes the spec, starts the clock and shows maxLaunches first.
        status.trials, status.phase = 1, Phase.BASELINE
        job.write_status(status, status.phase, "Running trial 0.")

    def _finish(self, job: Job, source: ResourceBackend, study: Study, result: Result) -> None:
        priors, request, weights = self._services.priors, study.request(), None
        if (runs := runs_of(request)) and job.spec.strategy in KEEP_WEIGHTS:
            with suppress(UserError):  # they are only a cache, and the result must not wait for them
                weights = self._request.answer(
                    len(runs),
                    learner.weights,
                    lambda: (job.spec.strategy, request, priors.of(job, job.spec.model), job.uid),
                )
        status = _status(job, study, result, ticking=False)
        if result.verdict:
            status.config_map = output.publish(job, result.verdict, result_files(source, study.plan, result.settings))
        if runs:
            priors.add(job, job.spec.model, runs, weights)
        job.write_status(status, result.reason, result.message, stalled=not result.verdict)
        self._services.slots.release(job.uid)
        metrics.JOBS.labels(job.namespace, result.verdict or Phase.FAILED).inc()

    def _stall(self, job: Job, status: JobStatus, user_error: UserError, running: bool = False) -> float:
        """The cause may be put right outside the job, so it is looked at again."""
        if not running:
            self._services.slots.release(job.uid)
        status.spent = _clock(job.status.spent, status.spent, ticking=running)
        if status.phase in (Phase.SUCCEEDED, Phase.FAILED):
            status.phase = Phase.PENDING
        job.write_status(status, user_error.reason, user_error.message, stalled=True)
        return POLL_SECONDS if running else _STALLED_RETRY_SECONDS

    def _node_load(self, job: Job) -> NodeLoad | None:
        if (load := self._services.node_load.latest) is None:
            raise Pending
        if isinstance(load, NoAnswer):
            job.set_condition("LoadKnown", False, load.reason, f"Tuning goes on without node load. {load}.")
            return None
        job.set_condition("LoadKnown", True, "PrometheusAnswered", "Node load comes from Prometheus.")
        return load


def _report_progress(job: Job, study: Study) -> None:
    status = _status(job, study, None, ticking=True)
    job.write_status(status, status.phase, f"Running trial {study.running[-1].spec.number}.")


def _say_where_metrics_come_from(job: Job, baseline: Trial) -> None:
    found, error = baseline.status.metrics, baseline.status.event_log_error
    unread = f"The event log was not read: {error or 'the job writes none within the chart value eventLogs.locations'}."
    if found is None:
        reason, message = "NoMetrics", f"Tuning goes on without run metrics: the driver's REST API gave none. {unread}"
    elif found.source == "Rest":
        reason, message = "DriverAnswered", f"Run metrics come from the driver's REST API. {unread}"
    else:
        reason, message = "EventLogRead", "Run metrics come from the event log."
    job.set_condition("MetricsKnown", found is not None, reason, message)


def _status(job: Job, study: Study, result: Result | None, ticking: bool) -> JobStatus:
    status = summarise(study, result)
    status.spent = _clock(job.status.spent, status.spent, ticking)
    status.prior, status.config_map = job.status.prior, job.status.config_map
    status.fingerprint = fingerprint(study.plan.original)
    return status


def _clock(before: Spent, totals: Spent, ticking: bool) -> Spent:
    if ticking:
        return totals.model_copy(update={"seconds": before.seconds, "since": before.since or now()})
    return totals.model_copy(update={"seconds": round(before.seconds_at(now()), 1), "since": None})
