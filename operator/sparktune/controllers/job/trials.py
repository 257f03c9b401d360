"""A job's trials in the cluster: recorded, launched, watched, stopped and cleared away."""

from contextlib import suppress
from dataclasses import replace

from sparktune.api.base import TRIAL_LABEL
from sparktune.api.trial import Cause, Outcome, Trial, TrialSpec, TrialStatus
from sparktune.backends import run_status
from sparktune.backends.trial_manifest import trial_manifest
from sparktune.controllers import metrics
from sparktune.controllers.job.resource import Job
from sparktune.controllers.observer import POLL_SECONDS, Observer
from sparktune.controllers.resource import now
from sparktune.controllers.services import Services
from sparktune.kube.cache import Cache
from sparktune.kube.client import APPLICATION, POD, Conflict, owner_reference
from sparktune.controllers.kinds import TRIAL
from sparktune.search.plan import Plan
from sparktune.spark import units
from sparktune.spark.documents import Json, dig
from sparktune.telemetry.promql import NoAnswer
from sparktune.tuning import deleted, supervision
from sparktune.tuning.study import Study

_STOPPING_SECONDS = 2.0


class Trials:
    def __init__(self, job: Job, services: Services, cache: Cache, observer: Observer) -> None:
        self._job, self._cluster, self._services = job, job.cluster, services
        self._cache, self._observer = cache, observer
        self._bodies = {body["metadata"]["name"]: body for body in cache.all(TRIAL) if job.owns(body)}

    def recorded(self) -> list[Trial]:
        return sorted(map(Trial.of, self._bodies.values()), key=lambda trial: trial.spec.number)

    def check_accepted(self, study: Study, spec: TrialSpec) -> None:
        self._services.check_accepted(self._job.namespace, self._manifest(study, spec), study.plan.redact)

    def start(self, study: Study, spec: TrialSpec) -> Trial:
        """Records the intent first. The names are fixed, so after a crash the run is adopted, not repeated."""
        trial = self._record(spec)
        return self._save(trial, self._launch(study, trial))

    def with_stand_ins(self, plan: Plan) -> list[Trial]:
        """The recorded trials, once each that was deleted has a stand-in."""
        recorded = self.recorded()
        made = [self._record(spec) for spec in deleted.stand_ins(Study(plan, recorded), self._job.status)]
        return self.recorded() if made else recorded

    def advance(self, study: Study) -> Study:
        """Brings every running trial up to date, and ends those that have finished or must stop."""
        for trial in list(study.running):
            if trial.spec.origin == deleted.ORIGIN:
                status = deleted.ending(study, trial, self._job.status, now())
            elif not trial.status.launched_at:
                status = self._resume_launch(study, trial)
            elif (status := self._observe(study, trial)).outcome:
                status = self._finish(_with(study, trial.with_status(status)), trial.with_status(status))
            study = _with(study, self._save(trial, status))
        self._observer.forget(but={trial.name for trial in study.running})
        return study

    def quiet_seconds(self, study: Study) -> float:
        """How long no running trial needs a look."""
        quiet = min(self._observer.quiet_seconds(trial.name, trial.status) for trial in study.running)
        for trial in study.running:
            later = trial.status.model_copy(update={"run_seconds": trial.status.run_seconds + quiet})
            if supervision.stop_cause(study, trial.with_status(later), quiet + POLL_SECONDS + _STOPPING_SECONDS):
                return POLL_SECONDS
        return quiet

    def clear(self, study: Study) -> bool:
        """Deletes the applications of finished trials. Says whether any of their pods still holds resources.

        One that failed by itself stays, for the sake of its driver's log.
        """
        finished = {trial.name for trial in study.trials if trial.status.outcome}
        live = [pod for pod in self._cache.all(POD) if dig(pod, "status", "phase") in ("Pending", "Running")]
        holding = finished & {pod["metadata"]["labels"].get(TRIAL_LABEL) for pod in live}
        with_sidecars = any(len(pod["spec"]["containers"]) > 1 for pod in live)
        for app in self._cache.all(APPLICATION):
            name, failed = app["metadata"]["name"], dig(app, "status", "applicationState", "state") == "FAILED"
            # A sidecar outlives its failed driver, and would hold the pod's resources for good.
            if name in finished and (not failed or (name in holding and with_sidecars)):
                self._cluster.delete(APPLICATION, self._job.namespace, name)
                self._cache.drop(APPLICATION, app)
        return bool(holding)

    def abandon(self, message: str) -> None:
        """Stops every run, when the job can no longer supervise them."""
        for trial in self.recorded():
            if not trial.status.outcome:
                self._cluster.delete(APPLICATION, self._job.namespace, trial.name)
                self._save(trial, trial.status.ended(Cause.DELETED, message))

    def _name(self, spec: TrialSpec) -> str:
        return f"{self._job.stem}-{spec.number}"

    def _manifest(self, study: Study, spec: TrialSpec) -> Json:
        plan, name = study.plan, self._name(spec)
        labels = self._job.labels | {TRIAL_LABEL: name}
        return trial_manifest(
            plan.source, plan.application(spec.settings, name), name, labels, supervision.most_seconds(study, spec)
        )

    def _record(self, spec: TrialSpec) -> Trial:
        body = {"metadata": self._job.owned_metadata(self._name(spec)), "spec": spec.document()}
        return self._keep(self._cluster.create(TRIAL, self._job.namespace, body))

    def _keep(self, written: Json | None) -> Trial:
        if written is None:
            raise Conflict
        self._bodies[written["metadata"]["name"]] = written
        self._cache.note(TRIAL, written)
        return Trial.of(written)

    def _resume_launch(self, study: Study, trial: Trial) -> TrialStatus:
        """A second operator may have seen this trial through since it was read."""
        current = self._cluster.get(TRIAL, self._job.namespace, trial.name)
        if current is None or current.get("status"):
            raise Conflict
        return self._launch(study, trial)

    def _launch(self, study: Study, trial: Trial) -> TrialStatus:
        manifest = self._manifest(study, trial.spec)
        manifest["metadata"]["ownerReferences"] = [owner_reference(TRIAL, trial.name, trial.uid)]
        if created := self._cluster.create(APPLICATION, self._job.namespace, manifest):
            self._cache.note(APPLICATION, created)
        return TrialStatus(launched_at=self._bodies[trial.name]["metadata"]["creationTimestamp"])

    def _observe(self, study: Study, trial: Trial) -> TrialStatus:
        app, observer = study.plan.application(trial.spec.settings, trial.name), self._observer

        def look(application: Json | None) -> TrialStatus:
            status = observer.look(trial.name, trial.status, app, application, study.plan.own_timer)
            if application and supervision.collects_metrics(study, trial):
                status = observer.with_metrics(trial.name, status, app, application)
                if not status.outcome:
                    timeout = study.plan.progress_timeout_seconds
                    status.seconds_without_progress = observer.seconds_without_progress(
                        trial.name, status, app, timeout
                    )
            seen = trial.with_status(status)
            stop = not status.outcome and supervision.stop_cause(
                _with(study, seen), seen, POLL_SECONDS + _STOPPING_SECONDS
            )
            return status.ended(*run_status.stop_ending(status, app, stop)) if stop else status

        cached = self._cache.get(APPLICATION, trial.name)
        if not observer.may_have_ended(trial.name, cached) and not (status := look(cached)).outcome:
            return status
        if application := observer.refresh(trial.name):
            self._cache.note(APPLICATION, application)
        return look(application)

    def _finish(self, study: Study, trial: Trial) -> TrialStatus:
        status, driver = trial.status.model_copy(update={"finished_at": now()}), trial.status.driver
        if driver and driver.started_at:
            with suppress(NoAnswer):
                ran, end = [driver, *(status.executors or [])], driver.ended_at or now()
                cpu = self._services.prometheus.cpu_during(self._job.namespace, ran, driver.started_at, end)
                status.node_cpu, status.neighbour_cpu = cpu.node, cpu.neighbours
        status = supervision.review(study, trial.with_status(status))
        status.executors = None
        return status

    def _save(self, trial: Trial, status: TrialStatus) -> Trial:
        if status.facts() != trial.status.facts():
            self._keep(self._cluster.replace(TRIAL, self._bodies[trial.name] | {"status": status.document()}, "status"))
            if status.outcome:
                self._announce(trial, status)
        return trial.with_status(status)

    def _announce(self, trial: Trial, status: TrialStatus) -> None:
        metrics.TRIALS.labels(self._job.namespace, trial.spec.role, status.outcome).inc()
        metrics.CORE_HOURS.labels(self._job.namespace).inc(status.core_hours)
        detail = (
            f"({status.cause}). {status.message or ''}"
            if status.cause
            else f"in {units.duration_text(status.seconds or 0)}"
        )
        expected = status.outcome in (Outcome.SUCCEEDED, Outcome.TOO_SLOW)
        self._job.event(
            f"Trial{status.outcome}", f"{trial.spec.role} {trial.name} ended {detail}", warning=not expected
        )


def _with(study: Study, trial: Trial) -> Study:
    return replace(study, trials=[trial if other.name == trial.name else other for other in study.trials])
