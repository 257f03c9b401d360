"""Real local Spark runs for the live benchmark: made on a quiet machine, and kept so that none is made twice."""

import json
import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import psutil

from sparktune.api.job import JobSpec
from sparktune.api.trial import Trial, TrialSpec, TrialStatus
from sparktune.backends import local
from sparktune.search.plan import Plan
from sparktune.spark.capacity import Capacity
from sparktune.spark.documents import digest
from sparktune.spark.prices import Prices
from sparktune.tuning import supervision
from sparktune.tuning.study import Study

SCRIPT = Path(__file__).parent / "live_jobs" / "tpch.py"
_QUIET_SHARE = 0.08
_QUIET_LOOK_SECONDS = 0.25


def _job(application: dict) -> local.Local:
    return local.Local(application, threads=local.machine_threads())


class Bench:
    def __init__(self, folder: Path, scale: float, steps: int) -> None:
        self._folder, self._steps = folder.resolve(), steps
        self._data = self._folder / f"tpch-{scale:g}"
        self._journal = self._folder / f"runs-{scale:g}.jsonl"
        self._folder.mkdir(parents=True, exist_ok=True)
        self._journal.touch()
        self._kept = dict(map(json.loads, self._journal.read_text().splitlines()))
        tables = ["--tables", "customer,orders,lineitem", "--output-dir", str(self._data)]
        generator = Path(sys.executable).with_name("tpchgen-cli")
        subprocess.run([generator, "parquet", "--scale-factor", str(scale), *tables], check=True, capture_output=True)
        self._shorten_start_up()

    def plan(self, query: str, seed: int) -> Plan:
        application = {
            "mainApplicationFile": str(SCRIPT),
            "arguments": [query, str(self._data)],
            "sparkVersion": metadata.version("pyspark"),
        }
        spec = {"workload": {"template": application, "safeToRerun": True}, "seed": seed}
        spec |= {"limits": {"memory": "12Gi"}, "budget": {"steps": self._steps}}
        return _job(application).plan(JobSpec.parse(spec), Prices(), Capacity())

    def run(self, study: Study, spec: TrialSpec, purpose: object, look_inside: bool = False) -> Trial:
        """Tuners that ask for the same settings for the same `purpose` share one measurement."""
        key = digest([study.plan.original.arguments[0], purpose, look_inside, spec.settings], 24)
        trial = Trial(name=f"run-{spec.number}", uid=key, spec=spec)
        if key not in self._kept:
            self._kept[key] = self._measure(study, trial, look_inside).document()
            with self._journal.open("a") as journal:
                print(json.dumps([key, self._kept[key]]), file=journal)
        return trial.with_status(supervision.review(study, trial.with_status(TrialStatus(**self._kept[key]))))

    def _measure(self, study: Study, trial: Trial, look_inside: bool) -> TrialStatus:
        def supervise(status: TrialStatus):
            running = trial.with_status(status)
            return supervision.stop_cause(Study(study.plan, [*study.trials, running]), running, 0)

        app = _job(study.plan.spec.workload.template).for_trial(study.plan, trial.settings, trial.name)
        while True:
            if psutil.cpu_percent(_QUIET_LOOK_SECONDS) > 200 * _QUIET_SHARE:
                continue
            status = (local.run_with_metrics if look_inside else local.run)(
                app, self._folder, self._folder / "last.log", False, supervise
            )
            if (status.neighbour_cpu or 0) <= _QUIET_SHARE:
                return status

    def _shorten_start_up(self) -> None:
        """Class loading and the optimising compiler are half of a run this short, and no tuner can change them."""
        archive, options = self._folder / "classes.jsa", "-XX:TieredStopAtLevel=1 -XX:{}={}"
        if not archive.exists():
            os.environ["SPARK_SUBMIT_OPTS"] = options.format("ArchiveClassesAtExit", archive)
            local.run(
                _job(self.plan("q18", 0).spec.workload.template),
                self._folder,
                self._folder / "last.log",
                False,
                lambda _: None,
            )
        os.environ["SPARK_SUBMIT_OPTS"] = options.format("SharedArchiveFile", archive)
