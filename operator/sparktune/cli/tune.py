"""`sparktune tune` runs a study on local Spark."""

import hashlib
import json
import signal
import tempfile
import time
import uuid
from dataclasses import replace
from pathlib import Path

import psutil
import typer

from sparktune import files
from sparktune.api.base import name_stem
from sparktune.api.documents import JOB_KIND
from sparktune.api.job import FROZEN_ONCE_STARTED, NOT_SAFE_MESSAGE, JobSpec
from sparktune.api.trial import Cause, Trial, TrialSpec, TrialStatus
from sparktune.backends import local
from sparktune.backends.builtin import local_source
from sparktune.backends.kubeflow import Kubeflow
from sparktune.backends.results import result_conf, result_files, result_flags
from sparktune.cli import local_store
from sparktune.cli.local_store import Summary
from sparktune.cli.manifests import find_job, find_source, select
from sparktune.cli.progress import Progress, outcome_text
from sparktune.errors import UserError
from sparktune.search.experience import runs_of
from sparktune.search.plan import Plan
from sparktune.search.strategy import load_strategy
from sparktune.spark import units
from sparktune.spark.capacity import Capacity
from sparktune.spark.documents import Json, digest
from sparktune.spark.prices import Prices
from sparktune.tuning import supervision
from sparktune.tuning.lifecycle import Runner, Supervisor
from sparktune.tuning.result import Result, summarise
from sparktune.tuning.study import Study

_INTERRUPTED_EXIT_CODE = 130
_MEMORY_SHARE = 0.8


def run_tune(file: Path, chosen: str | None, output: Path | None, models: Path, as_json: bool) -> int:
    documents = select(file, chosen, [JOB_KIND])
    if not (job := find_job(documents)):
        raise UserError("InvalidFile", f"{file} holds no SparkTuningJob: `sparktune init` writes one")
    name, spec = job
    home = file.resolve().parent
    source, plan = _local_plan(spec, documents, home)
    local.check_java()
    folder = output or Path(spec.output.config_map or f"{name}-tuned")
    for hangup in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(hangup, signal.default_int_handler)
    with local_store.locked(folder, wait=False):
        tuning = _Tuning(name, source, plan, home, folder, models / f"{spec.model}.json")
        try:
            result = tuning.tune()
        except KeyboardInterrupt:
            tuning.abandon_run(Cause.SUSPENDED)
            typer.echo("Stopped. Run the same command to resume.", err=True)
            return _INTERRUPTED_EXIT_CODE
    if as_json:
        typer.echo(json.dumps(_report(tuning.study, result, folder)))
    else:
        typer.echo(outcome_text(summarise(tuning.study, result), result.message))
        if result.settings:
            typer.echo(f"As options of spark-submit: {result_flags(plan, result.settings)}")
        typer.echo(f"{'Results and logs' if result.verdict else 'Logs'} are in {folder}.")
    return 0 if result.verdict else 1


def _local_plan(spec: JobSpec, documents: list[Json], home: Path) -> tuple[local.Local, Plan]:
    if not (spec.workload.hibench or spec.workload.safe_to_rerun):
        raise UserError("NotSafeToRerun", NOT_SAFE_MESSAGE)
    if spec.suspend:
        raise UserError("Suspended", "the job is suspended: set spec.suspend to false")
    given = local_source(spec.workload.hibench) if spec.workload.hibench else find_source(spec, documents)
    if not isinstance(given, Kubeflow):
        raise UserError("InvalidSpec", "to run this job on local Spark, describe it under spec.workload.template")
    threads = local.machine_threads()
    # A built-in workload's limits are for its pods, and here there is only the one JVM.
    if spec.limits.cores and spec.workload.hibench:
        spec = spec.model_copy(update={"limits": spec.limits.model_copy(update={"cores": None})})
    elif spec.limits.cores:
        threads = max(1, min(threads, int(units.quantity(spec.limits.cores))))
    memory = int(psutil.virtual_memory().total * _MEMORY_SHARE)
    machine = {"status": {"allocatable": {"cpu": threads, "memory": memory}}}
    source = local.Local.running(given, threads)
    plan = source.plan(spec.model_copy(update={"parallelism": 1}), Prices(), Capacity([machine]))
    main_file = local.local_path(plan.baseline.main_file, home)
    if "://" not in main_file and not Path(main_file).is_file():
        raise UserError("InvalidApplication", f"mainApplicationFile {main_file} does not exist")
    if violation := plan.capacity_violation({}):
        raise UserError("DoesNotFit", f"the baseline cannot run here: {violation}")
    return source, plan


class _Tuning(Runner):
    lookahead_seconds = 2 * local.POLL_SECONDS

    def __init__(self, name: str, source: local.Local, plan: Plan, home: Path, folder: Path, model: Path) -> None:
        self._name, self._source, self._plan = name, source, plan
        self._home, self._folder, self._model = home, folder, model
        self._state = local_store.read_state(folder, _fingerprint(source, plan, home))
        self._started_at = time.monotonic() - self._state.elapsed_seconds
        prior = local_store.read_model(model).prior_for(self.study.request())
        self._strategy = load_strategy(plan.spec.strategy, prior)
        self._noise = prior.noise()
        self._progress = Progress()
        self.abandon_run(Cause.UNKNOWN)

    @property
    def study(self) -> Study:
        return Study(self._plan, list(self._state.trials), time.monotonic() - self._started_at)

    def tune(self) -> Result:
        with self._progress:
            self._progress.show(self._state.trials)
            study, result = self.run_to_end(
                self.study, lambda request: self._strategy.suggest(replace(request, load=local.machine_load()))
            )
        if result.verdict:
            results = result_files(self._source, self._plan, result.settings)
            files.write_together({self._folder / name: text for name, text in results.items()})
        objective, status = self._plan.spec.objective.minimize, summarise(study, result)
        self._state.summary = Summary(name=self._name, objective=objective, message=result.message, status=status)
        self._write_state()
        request = study.request()
        local_store.add_to_model(self._model, runs_of(request), self._strategy.weights(request, self._state.uid))
        return result

    def abandon_run(self, cause: Cause) -> None:
        """Records a run that was cut short, so that it is charged to the budget and run again."""
        if self._state.trials and not (last := self._state.trials[-1]).status.outcome:
            self._state.trials[-1] = last.with_status(last.status.ended(cause, "The tuning was interrupted."))
            self._write_state()

    def record(self, study: Study, spec: TrialSpec) -> Trial:
        name = f"{name_stem(self._name, self._state.uid)}-{spec.number}"
        conditions = {"load": local.machine_load(), "noise": None if study.trials else self._noise}
        trial = Trial(name=name, uid=str(uuid.uuid4()), spec=spec.model_copy(update=conditions))
        self._state.trials.append(trial)
        self._state.summary = None
        self._write_state()
        return trial

    def run(self, study: Study, trial: Trial, supervise: Supervisor) -> TrialStatus:
        def watch(status: TrialStatus) -> tuple[Cause, str] | None:
            self._show(trial, status)
            local_store.check_room(log)
            return supervise(status)

        log = self._folder / "logs" / f"{trial.spec.number}.log"
        log.parent.mkdir(mode=0o700, exist_ok=True)
        job = self._source.for_trial(self._plan, trial.settings, trial.name)
        run = local.run_with_metrics if supervision.collects_metrics(study, trial) else local.run
        # A run on a full disk says nothing of its settings. It stays open, so that resuming runs it again.
        with files.naming(Path(tempfile.gettempdir())):
            status = run(job, self._home, log, self._plan.own_timer, watch)
        local_store.close_log(log)
        return status

    def save(self, trial: Trial, status: TrialStatus) -> None:
        self._show(trial, status)
        self._write_state()

    def redact(self, message: str) -> str:
        return self._source.redactor(self._plan)(message)

    def elapsed_seconds(self, study: Study, status: TrialStatus) -> float:
        return time.monotonic() - self._started_at

    def _show(self, trial: Trial, status: TrialStatus) -> None:
        self._state.trials[-1] = trial.with_status(status)
        self._progress.show(self._state.trials)

    def _write_state(self) -> None:
        self._state.elapsed_seconds = round(self.study.elapsed_seconds, 1)
        local_store.write_state(self._folder, self._state)


def _fingerprint(source: local.Local, plan: Plan, home: Path) -> str:
    spec = plan.spec.model_dump(mode="json", exclude_defaults=True, include=set(FROZEN_ONCE_STARTED))
    if plan.own_timer:
        return digest([spec, plan.baseline.local_threads], 32)
    main_file = Path(local.local_path(plan.baseline.main_file, home))
    code = hashlib.sha256(main_file.read_bytes()).hexdigest() if main_file.is_file() else None
    return digest([spec, plan.baseline.local_threads, source.spec, code], 32)


def _report(study: Study, result: Result, folder: Path) -> Json:
    status = summarise(study, result)
    # The speedup is that of the published settings, which are the baseline's unless a gain was confirmed.
    speedup = 1.0 if status.baseline and result.verdict else None
    if status.speedup and status.baseline and status.best:
        speedup = round(status.baseline.seconds / status.best.seconds, 3)
    shown = {"verdict", "baseline", "best", "gain", "changes", "saving", "notes", "remarks"}
    return status.model_dump(mode="json", by_alias=True, include=shown) | {
        "reason": result.reason,
        "message": result.message,
        "speedup": speedup,
        "conf": result_conf(study.plan, result.settings),
        "flags": result_flags(study.plan, result.settings),
        "trials": [{"name": trial.name} | trial.spec.document() | trial.status.document() for trial in study.trials],
        "output": str(folder),
    }
