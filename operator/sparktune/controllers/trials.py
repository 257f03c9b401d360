"""A job's trials in the cluster: recorded, launched, watched, stopped and cleared away."""

from contextlib import suppress
from dataclasses import replace

from sparktune.api.base import TRIAL_LABEL
from sparktune.api.trial import Cause, Outcome, Role, Trial, TrialSpec, TrialStatus
from sparktune.controllers import metrics
from sparktune.controllers.cluster import APPLICATION, EVENT, POD, TRIAL, ApiError, owner_reference
from sparktune.controllers.config import Config
from sparktune.controllers.insight import with_metrics
from sparktune.controllers.job import Job, now
from sparktune.controllers.pod_memory import PodMemory
from sparktune.errors import Refusal
from sparktune.runners import kubeflow
from sparktune.runners.prometheus import LoadUnknown, Prometheus
from sparktune.spark import units
from sparktune.spark.application import Json, dig
from sparktune.spark.source import trial_manifest
from sparktune.study import supervision
from sparktune.study.history import Study
from sparktune.study.plan import Plan

POLL_SECONDS = 3.0
_STOPPING_SECONDS = 2.0
_LOG_QUERY = {"tailLines": "20000", "limitBytes": str(16 * 2**20)}
# They change at every look and follow from the pods' records, so alone they are not worth a write.
_CLOCKS = {"run_seconds", "wall_seconds", "core_hours", "gib_hours"}


class Trials:
    def __init__(self, job: Job, memory: PodMemory, prometheus: Prometheus, config: Config) -> None:
        self._job, self._cluster = job, job.cluster
        self._memory, self._prometheus, self._config = memory, prometheus, config
        listed = self._cluster.search(TRIAL, job.namespace, labelSelector=job.selector)
        self._bodies = {body["metadata"]["name"]: body for body in listed if job.owns(body)}
        self._pods = self._cluster.search(POD, job.namespace, labelSelector=job.selector)
        for pod in self._pods:
            memory.note(pod)

    def recorded(self) -> list[Trial]:
        return sorted(map(_trial_of, self._bodies.values()), key=lambda trial: trial.spec.number)

    def start(self, plan: Plan, spec: TrialSpec) -> Trial:
        """Records the intent first. The names are fixed, so after a crash the run is adopted, not repeated."""
        name = f"{self._job.stem}-{spec.number}"
        body = {"metadata": self._job.owned_metadata(name), "spec": spec.document()}
        created = self._cluster.create(TRIAL, self._job.namespace, body)
        if created is None:
            raise ApiError(409, f"creating trial {name}", "")
        self._bodies[name] = created
        trial = _trial_of(created)
        return self._save(trial, self._launch(plan, trial))

    def advance(self, study: Study) -> Study:
        """Brings every running trial up to date, and ends those that have finished or must stop."""
        for name in [trial.name for trial in study.running]:
            trial = next(trial for trial in study.trials if trial.name == name)
            status = self._observe(study.plan, trial) if trial.status.launched_at else self._launch(study.plan, trial)
            seen = trial.with_status(status)
            study = _with(study, seen)
            if not status.outcome and (stop := supervision.stop_cause(study, seen, POLL_SECONDS + _STOPPING_SECONDS)):
                app = study.plan.application(trial.spec.settings, name)
                status = status.ended(*kubeflow.stop_ending(status, app, stop))
            if status.outcome:
                status = self._finish(study, trial.with_status(status))
            study = _with(study, self._save(trial, status))
        self._memory.forget(self._job.uid, but={trial.name for trial in study.running})
        return study

    def clear(self, study: Study) -> bool:
        """Deletes the applications of finished trials. Says whether any of their pods still holds resources.

        One that failed by itself stays, for the sake of its driver's log.
        """
        finished = {trial.name for trial in study.trials if trial.status.outcome}
        live = [pod for pod in self._pods if dig(pod, "status", "phase") in ("Pending", "Running")]
        holding = finished & {pod["metadata"]["labels"].get(TRIAL_LABEL) for pod in live}
        with_sidecars = any(len(pod["spec"]["containers"]) > 1 for pod in live)
        for app in self._applications():
            name, failed = app["metadata"]["name"], dig(app, "status", "applicationState", "state") == "FAILED"
            # A sidecar outlives its failed driver, and would hold the pod's resources for good.
            if name in finished and (not failed or (name in holding and with_sidecars)):
                self._cluster.delete(APPLICATION, self._job.namespace, name)
        return bool(holding)

    def abandon(self, message: str) -> None:
        """Stops every run, when the job can no longer supervise them."""
        for trial in self.recorded():
            if not trial.status.outcome:
                self._cluster.delete(APPLICATION, self._job.namespace, trial.name)
                self._save(trial, trial.status.ended(Cause.DELETED, message))

    def _applications(self) -> list[Json]:
        return (
            self._cluster.search(APPLICATION, self._job.namespace, labelSelector=self._job.selector)
            if self._bodies
            else []
        )

    def _launch(self, plan: Plan, trial: Trial) -> TrialStatus:
        app = plan.application(trial.spec.settings, trial.name)
        labels = self._job.labels | {TRIAL_LABEL: trial.name}
        manifest = trial_manifest(plan.source, app, trial.name, labels)
        manifest["metadata"]["ownerReferences"] = [owner_reference(TRIAL, trial.name, trial.uid)]
        self._cluster.create(APPLICATION, self._job.namespace, manifest)
        return TrialStatus(launched_at=self._bodies[trial.name]["metadata"]["creationTimestamp"])

    def check_accepted(self, plan: Plan, spec: TrialSpec) -> None:
        """Asks the API server and its webhooks, so that a refusal costs neither a trial nor a retry."""
        name = f"{self._job.stem}-{spec.number}"
        manifest = trial_manifest(plan.source, plan.application(spec.settings, name), name, self._job.labels)
        try:
            self._cluster.create(APPLICATION, self._job.namespace, manifest, dryRun="All", fieldValidation="Strict")
        except ApiError as error:
            if error.status == 404:
                raise Refusal(
                    "SparkOperatorMissing",
                    "the cluster has no SparkApplication CRD: install Kubeflow's Spark operator",
                ) from None
            if error.status in (400, 403, 422) or "failed calling webhook" in error.message:
                raise Refusal(
                    "ApplicationRefused", f"the cluster refuses the trial: {plan.redact(error.message)}"
                ) from None
            raise

    def _observe(self, plan: Plan, trial: Trial) -> TrialStatus:
        namespace = self._job.namespace
        application = self._cluster.get(APPLICATION, namespace, trial.name)
        if dig(application, "status", "applicationState", "state") in ("COMPLETED", "FAILED"):
            # The pods were listed before the application was read, and may have ended in between.
            for pod in self._cluster.search(
                POD, namespace, labelSelector=f"{self._job.selector},{TRIAL_LABEL}={trial.name}"
            ):
                self._memory.note(pod)
        driver = next(iter(self._memory.recall(self._job.uid, trial.name, "driver")), trial.status.driver)

        app = plan.application(trial.spec.settings, trial.name)

        def log() -> str:
            container = app.containers("driver")[0].get("name", "spark-kubernetes-driver")
            try:
                return self._cluster.log(namespace, driver.name, container=container, **_LOG_QUERY) if driver else ""
            except ApiError as error:
                if error.status == 429:
                    raise
                return ""

        def warnings() -> list[str]:
            selector = f"involvedObject.name={driver and driver.name},type=Warning"
            return [
                event.get("message", "") for event in self._cluster.search(EVENT, namespace, fieldSelector=selector)
            ]

        seen = kubeflow.Sighting(
            application, driver, self._memory.recall(self._job.uid, trial.name, "executor"), log, warnings
        )
        status = kubeflow.observe(trial.status, seen, app, plan.own_timer, now(), self._config.pending_seconds)
        # Answering costs a driver time, and the proof must compare the runs that the user will have.
        if application and trial.spec.role != Role.CONFIRMATION:
            own = [pod for pod in self._pods if pod["metadata"]["labels"].get(TRIAL_LABEL) == trial.name]
            return with_metrics(status, app, application, own, self._config.event_logs.locations)
        return status

    def _finish(self, study: Study, trial: Trial) -> TrialStatus:
        status, driver = trial.status.model_copy(update={"finished_at": now()}), trial.status.driver
        if driver and driver.started_at:
            with suppress(LoadUnknown):
                ran = [driver, *(status.executors or [])]
                cpu = self._prometheus.cpu_during(self._job.namespace, ran, driver.started_at, driver.ended_at or now())
                status.node_cpu, status.neighbour_cpu = cpu.node, cpu.neighbours
        status = supervision.review(study, trial.with_status(status))
        status.message = status.message and study.plan.redact(status.message)
        status.executors = None
        return status

    def _save(self, trial: Trial, status: TrialStatus) -> Trial:
        if status.model_dump(exclude=_CLOCKS) != trial.status.model_dump(exclude=_CLOCKS):
            saved = self._cluster.replace(TRIAL, self._bodies[trial.name] | {"status": status.document()}, "status")
            if saved is None:
                raise ApiError(409, f"saving trial {trial.name}", "")
            self._bodies[trial.name] = saved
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


def _trial_of(body: Json) -> Trial:
    return Trial.model_validate({**body["metadata"], "spec": body["spec"], "status": body.get("status", {})})


def _with(study: Study, trial: Trial) -> Study:
    return replace(study, trials=[trial if other.name == trial.name else other for other in study.trials])
