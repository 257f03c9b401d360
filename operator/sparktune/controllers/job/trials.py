"""A job's trials in the cluster: recorded, launched, watched, stopped and cleared away."""

from collections.abc import Callable, Collection

from sparktune.api.base import TRIAL_LABEL
from sparktune.api.trial import Cause, Outcome, Trial, TrialSpec, TrialStatus
from sparktune.backends import registry, run_status
from sparktune.backends.base import ResourceBackend, RunState
from sparktune.controllers import metrics
from sparktune.controllers.index import of_tuning
from sparktune.controllers.job.resource import Job
from sparktune.controllers.kinds import TRIAL
from sparktune.controllers.observer import POLL_SECONDS, Observer
from sparktune.controllers.resource import now
from sparktune.controllers.run_cache import RunCache
from sparktune.controllers.services import Services
from sparktune.kube.calls import Pending
from sparktune.kube.client import POD, Conflict, Kind, owner_reference
from sparktune.search.plan import Plan
from sparktune.spark import units
from sparktune.spark.documents import Json, dig
from sparktune.tuning import deleted, supervision
from sparktune.tuning.lifecycle import Runner, Supervisor
from sparktune.tuning.study import Study

_STOPPING_SECONDS = 2.0


def recorded(job: Job, cache: RunCache) -> list[Trial]:
    return sorted(
        map(Trial.of, filter(job.owns, cache.all(of_tuning(job.namespace, job.uid), TRIAL))),
        key=lambda trial: trial.spec.number,
    )


def abandon(job: Job, cache: RunCache, message: str) -> None:
    """Stops every run, when the job can no longer supervise them."""
    for trial in recorded(job, cache):
        if not trial.status.outcome:
            for kind in registry.trial_kinds():
                job.cluster.delete(kind, job.namespace, trial.name)
            _save(job, cache, trial, trial.status.ended(Cause.DELETED, message))


class TrialObservers:
    def __init__(self, services: Services, namespace: str, wake: Callable[[], object]) -> None:
        self._services, self._namespace, self._wake = services, namespace, wake
        self._observers: dict[str, Observer] = {}

    def of(self, kind: Kind, trial: str) -> Observer:
        if trial not in self._observers:
            selector = f"{TRIAL_LABEL}={trial}"
            self._observers[trial] = Observer(self._services, kind, self._namespace, trial, selector, self._wake)
        return self._observers[trial]

    def close(self, but: Collection[str]) -> None:
        for trial in self._observers.keys() - but:
            self._observers.pop(trial).close()


class Trials(Runner):
    lookahead_seconds = POLL_SECONDS + _STOPPING_SECONDS

    def __init__(
        self, job: Job, source: ResourceBackend, plan: Plan, services: Services, observers: TrialObservers
    ) -> None:
        self._job, self._cluster, self._services = job, job.cluster, services
        self.source, self._plan, self._cache, self._observers = source, plan, services.cache, observers
        self._key = of_tuning(job.namespace, job.uid)
        self._just_recorded: str | None = None

    def check_accepted(self, study: Study, spec: TrialSpec) -> None:
        self._services.check_accepted(self._job.namespace, self.source, self._manifest(study, spec), self._plan)

    def record(self, study: Study, spec: TrialSpec) -> Trial:
        body = {"metadata": self._job.owned_metadata(self._name(spec)), "spec": spec.document()}
        self._just_recorded = self._name(spec)
        return _keep(self._cache, self._cluster.create(TRIAL, self._job.namespace, body))

    def run(self, study: Study, trial: Trial, supervise: Supervisor) -> TrialStatus:
        if trial.spec.origin == deleted.ORIGIN:
            return deleted.ending(study, trial, self._job.status, now())
        if not trial.status.launched_at:
            return self._launch(study, trial)
        try:
            return self._observe(study, trial, supervise)
        except Pending:
            return trial.status

    def save(self, trial: Trial, status: TrialStatus) -> None:
        _save(self._job, self._cache, trial, status)

    def redact(self, message: str) -> str:
        return self.source.redactor(self._plan)(message)

    def up_to_date(self) -> Study:
        """Gives each deleted trial a placeholder, looks at each running one, and ends those that must end."""
        study = Study(self._plan, recorded(self._job, self._cache))
        for spec in deleted.placeholders(study, self._job.status):
            self.record(study, spec)
        study = Study(self._plan, recorded(self._job, self._cache), self._job.status.spent.seconds_at(now()))
        for trial in study.running:
            study = self.advance(study, trial)
        self._observers.close(but={trial.name for trial in study.running})
        return study

    def quiet_seconds(self, study: Study) -> float:
        """Returns how long no running trial needs a look."""
        quiet = min(self._observer(trial).quiet_seconds(trial.status) for trial in study.running)
        for trial in study.running:
            later = trial.status.model_copy(update={"run_seconds": trial.status.run_seconds + quiet})
            if supervision.stop_cause(study, trial.with_status(later), quiet + self.lookahead_seconds):
                return POLL_SECONDS
        return quiet

    def clear(self, study: Study) -> bool:
        """Deletes the applications of finished trials. Says whether any of their pods still holds resources.

        One that failed by itself stays, for the sake of its driver's log.
        """
        finished = {trial.name for trial in study.trials if trial.status.outcome}
        live = [pod for pod in self._cache.all(self._key, POD) if dig(pod, "status", "phase") in ("Pending", "Running")]
        holding = finished & {pod["metadata"]["labels"].get(TRIAL_LABEL) for pod in live}
        with_sidecars = any(len(pod["spec"]["containers"]) > 1 for pod in live)
        for run in self._cache.all(self._key, self.source.RUN):
            name, failed = run["metadata"]["name"], self.source.state_of(run).phase == "Failed"
            # A sidecar outlives its failed driver, and would hold the pod's resources for good.
            if name in finished and (not failed or (name in holding and with_sidecars)):
                self._cluster.delete(self.source.RUN, self._job.namespace, name)
                self._cache.drop(self.source.RUN, run)
        return bool(holding)

    def _observer(self, trial: Trial) -> Observer:
        return self._observers.of(self.source.RUN, trial.name)

    def _name(self, spec: TrialSpec) -> str:
        return f"{self._job.stem}-{spec.number}"

    def _manifest(self, study: Study, spec: TrialSpec) -> Json:
        name = self._name(spec)
        trial = self.source.for_trial(self._plan, spec.settings, name)
        return trial.trial_manifest(name, self._job.labels | {TRIAL_LABEL: name}, supervision.most_seconds(study, spec))

    def _launch(self, study: Study, trial: Trial) -> TrialStatus:
        body = self._cache.get(TRIAL, self._job.namespace, trial.name)
        if trial.name != self._just_recorded:
            # A second operator may have seen this trial through since it was read.
            body = self._cluster.get(TRIAL, self._job.namespace, trial.name)
        if body is None or body.get("status"):
            raise Conflict
        manifest = self._manifest(study, trial.spec)
        manifest["metadata"]["ownerReferences"] = [owner_reference(TRIAL, trial.name, trial.uid)]
        if created := self._cluster.create(self.source.RUN, self._job.namespace, manifest):
            self._cache.note_run(created)
        return TrialStatus(launched_at=body["metadata"]["creationTimestamp"])

    def _observe(self, study: Study, trial: Trial, supervise: Supervisor) -> TrialStatus:
        """Raises Pending while a run that has ended waits for its logs or metrics."""
        observer, collects = self._observer(trial), supervision.collects_metrics(study, trial)
        launched = self.source.for_trial(self._plan, trial.settings, trial.name)
        app, telemetry, timeout = launched.application, observer.telemetry, self._plan.progress_timeout_seconds

        def look(state: RunState | None) -> TrialStatus:
            status = observer.look(trial.status, launched, state, self._plan.own_timer)
            if state and collects:
                status = telemetry.with_driver_metrics(status, app)
                if not status.outcome:
                    status.seconds_without_progress = observer.seconds_without_progress(status, app, timeout)
            stop = not status.outcome and supervise(status)
            return status.ended(*run_status.stop_ending(status, app, stop)) if stop else status

        cached = self._cache.get(self.source.RUN, self._job.namespace, trial.name)
        first = None if observer.may_have_ended(cached, trial.status) else look(registry.state_of(cached))
        if first and not first.outcome:
            return first
        state = registry.state_of(observer.refresh(cached, trial.status))
        if not (status := look(state)).outcome:
            return status
        # A run that is being stopped still costs money, so it waits for nothing unless its time will be compared.
        if state and state.ended and collects:
            status = telemetry.with_event_log(status, app, state.application_id)
        if (state and state.ended) or status.outcome == Outcome.TOO_SLOW:
            status = telemetry.with_node_cpu(status)
        return status.model_copy(update={"finished_at": now(), "executors": None})


def _keep(cache: RunCache, written: Json | None) -> Trial:
    if written is None:
        raise Conflict
    cache.note(TRIAL, written)
    return Trial.of(written)


def _save(job: Job, cache: RunCache, trial: Trial, status: TrialStatus) -> None:
    if status.facts() == trial.status.facts():
        return
    # If the trial has changed since `trial` was read, this status was worked out from stale news.
    if (
        not (body := cache.get(TRIAL, job.namespace, trial.name))
        or Trial.of(body).status.facts() != trial.status.facts()
    ):
        raise Conflict
    _keep(cache, job.cluster.replace(TRIAL, body | {"status": status.document()}, "status"))
    if status.outcome:
        metrics.TRIALS.labels(job.namespace, trial.role, status.outcome).inc()
        metrics.CORE_HOURS.labels(job.namespace).inc(status.core_hours)
        took = f"in {units.duration_text(status.seconds or 0)}"
        detail = f"({status.cause}). {status.message or ''}" if status.cause else took
        expected = status.outcome in (Outcome.SUCCEEDED, Outcome.TOO_SLOW)
        job.event(f"Trial{status.outcome}", f"{trial.role} {trial.name} ended {detail}", warning=not expected)
