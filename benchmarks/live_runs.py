"""Runs misconfigured jobs on real local Spark, and keeps every measurement so that a benchmark can resume."""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import yaml
from local_logs import dataset, submit

from sparktune.api.job import JobSpec
from sparktune.api.trial import Role, Trial, TrialSpec, TrialStatus
from sparktune.backends import local
from sparktune.spark.capacity import Capacity
from sparktune.spark.catalogue import Settings
from sparktune.spark.documents import digest
from sparktune.spark.prices import Prices
from sparktune.tuning import supervision
from sparktune.tuning.config import TUNING
from sparktune.tuning.decide import Suggest, next_action
from sparktune.tuning.lifecycle import Runner, Supervisor
from sparktune.tuning.study import Study


@dataclass(frozen=True)
class Job:
    script: Path
    baseline: Settings
    fixed: Settings


def parser_for(description: str, jobs: Path, names: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {names}")
    parser.add_argument("--jobs", type=Path, default=jobs, metavar="DIR", help="jobs.yaml, and a script for each job")
    parser.add_argument("--cache", type=Path, default=Path(".bench/live"), metavar="DIR", help="data and runs so far")
    parser.add_argument("--scale", type=int, default=1, help="of the input")
    parser.add_argument("--seeds", type=int, default=1)
    return parser


def read_jobs(folder: Path, names: list[str]) -> list[Job]:
    """With no names, returns every job that has a known fix."""
    if not (listing := folder / "jobs.yaml").is_file():
        raise SystemExit(f"{listing} does not exist")
    entries = yaml.load(listing.read_text(), yaml.BaseLoader)
    if unknown := sorted(set(names) - entries.keys()):
        raise SystemExit(f"no job is named {', '.join(unknown)}: there are {', '.join(entries)}")
    return [
        Job(folder.resolve() / f"{name}.py", entries[name]["baseline"], entries[name].get("fixed", {}))
        for name in names or [name for name, entry in entries.items() if "fixed" in entry]
    ]


class Bench(Runner):
    """Tuners share a measurement for as long as they have made the same runs, so they all share the baseline."""

    lookahead_seconds = 2 * local.POLL_SECONDS

    def __init__(self, job: Job, scale: int, cache: Path) -> None:
        self.job, self.name, self._cache = job, job.script.stem, cache.resolve()
        self._cache.mkdir(parents=True, exist_ok=True)
        arguments = ["run", str(dataset(job.script, scale, cache)), "out"]
        self._share_classes(arguments)
        template = {"mainApplicationFile": str(job.script), "arguments": arguments, "sparkConf": job.baseline}
        self._source = local.Local(
            template | {"sparkVersion": metadata.version("pyspark")}, threads=local.machine_threads()
        )
        self._logs_steps = True

    def study(self, steps: int, seed: int, strategy: str = "auto") -> Study:
        spec = {"workload": {"template": self._source.spec, "safeToRerun": True}, "budget": {"steps": steps}}
        return Study(
            self._source.plan(JobSpec.parse(spec | {"seed": seed, "strategy": strategy}), Prices(), Capacity()), []
        )

    def search(
        self, study: Study, suggest: Suggest, until: Callable[[Study], bool] = lambda _: False, logs: bool = True
    ) -> Study:
        """Runs the baseline and the steps, and no proof. A tuner that reads no event logs does not pay for them."""
        self._logs_steps = logs
        while not until(study) and isinstance(action := next_action(study, suggest), TrialSpec):
            if action.role == Role.CONFIRMATION:
                break
            study = self.start(study, action)
        self._logs_steps = True
        return study

    def fresh_seconds(self, settings: Settings, repeat: int) -> float | None:
        """Times a run that no tuner has seen. Returns None if it fails."""
        job = self._source.for_trial(self.study(0, 0).plan, settings, "fresh")
        status = self._measure(self._key(settings, repeat), job, False, lambda _: None)
        return status.seconds if status.measured else None

    def record(self, study: Study, spec: TrialSpec) -> Trial:
        uid = self._key(spec.settings, [self._logs_steps or not spec.settings, [trial.uid for trial in study.trials]])
        return Trial(name=f"run-{spec.number}", uid=uid, spec=spec)

    def run(self, study: Study, trial: Trial, supervise: Supervisor) -> TrialStatus:
        logged = (self._logs_steps or not trial.settings) and supervision.collects_metrics(study, trial)
        job = self._source.for_trial(study.plan, trial.settings, trial.name)
        return self._measure(trial.uid, job, logged, supervise)

    def save(self, trial: Trial, status: TrialStatus) -> None:
        pass

    def redact(self, message: str) -> str:
        return message

    def _key(self, settings: Settings, occasion: object) -> str:
        return digest([self._source.spec, self._source.threads, sorted(settings.items()), occasion], 24)

    def _measure(self, key: str, job: local.Local, logged: bool, supervise: Supervisor) -> TrialStatus:
        if not (kept := self._cache / f"{self.name}-{key}.json").exists():
            with tempfile.TemporaryDirectory() as folder:
                run = local.run_with_metrics if logged else local.run
                status = run(job, Path(folder), Path(folder, "driver.log"), False, supervise)
            if (status.neighbour_cpu or 0) > TUNING.neighbour_tolerance:
                print(f"Other processes used {status.neighbour_cpu:.0%} of the CPU during {kept}.", file=sys.stderr)
            # A tuning would repeat a disturbed run, and no tuner should be charged for that.
            status.neighbour_cpu = status.node_cpu = None
            (partial := kept.with_suffix(".partial")).write_text(json.dumps(status.document()))
            partial.rename(kept)
        return TrialStatus.model_validate_json(kept.read_text())

    def _share_classes(self, arguments: list[str]) -> None:
        """Loading classes is much of a run this short, and no tuner can change it."""
        if not (archive := self._cache / "classes.jsa").exists():
            os.environ["SPARK_SUBMIT_OPTS"] = f"-XX:ArchiveClassesAtExit={(partial := archive.with_suffix('.partial'))}"
            submit(self.job.script, arguments, self.job.baseline | self.job.fixed)
            partial.rename(archive)
        os.environ["SPARK_SUBMIT_OPTS"] = f"-XX:SharedArchiveFile={archive}"
