"""Rebuilds the starting model from real Spark runs of the built-in workloads. Run it on a quiet machine.

    python hack/starting_model.py local      # on local Spark
    python hack/starting_model.py cluster    # on the cluster in KUBECONFIG, where sparktune is installed

Each replaces its own half of the model. Settings are drawn at random, so that no tuner's taste shapes them.
"""

import argparse
import json
import subprocess
import tempfile
import time
import uuid
from collections.abc import Iterator
from importlib import resources
from pathlib import Path

from sparktune.api.base import API_VERSION
from sparktune.api.job import JobSpec
from sparktune.api.model import Run
from sparktune.api.trial import Role, Trial, TrialSpec, TrialStatus
from sparktune.backends import local
from sparktune.backends.builtin import local_source
from sparktune.search.experience import ExperienceStore, runs_of, starting_runs
from sparktune.search.sampling import explore
from sparktune.spark.capacity import Capacity
from sparktune.spark.prices import Prices
from sparktune.tuning import supervision
from sparktune.tuning.decide import next_action
from sparktune.tuning.study import Study

WORKLOADS = ("pagerank", "terasort", "wordcount", "kmeans")
ON_A_CLUSTER = WORKLOADS[:3]
FILE = Path(str(resources.files("sparktune.search").joinpath("starting_model.jsonl")))


def job_spec(workload: str, trials: int) -> dict:
    spec = {"workload": {"hibench": {"name": workload, "size": "tiny"}}, "seed": WORKLOADS.index(workload)}
    return spec | {"training": {"trials": trials}, "budget": {"steps": 0}}


def local_runs(workload: str, trials: int) -> list[Run]:
    spec = JobSpec.parse(job_spec(workload, trials))
    source = local.Local.running(local_source(spec.workload.hibench), local.machine_threads())
    study = Study(source.plan(spec, Prices(), Capacity()), [])
    while isinstance(action := next_action(study, explore), TrialSpec) and action.role != Role.CONFIRMATION:
        study = study.with_trial(_run(source, study, Trial(name=str(action.number), uid=uuid.uuid4().hex, spec=action)))
    return runs_of(study.request())


def _run(source: local.Local, study: Study, trial: Trial) -> Trial:
    def supervise(status: TrialStatus):
        return supervision.stop_cause(study, trial.with_status(status), 0)

    with tempfile.TemporaryDirectory() as folder:
        app = source.for_trial(study.plan, trial.settings, trial.name)
        status = local.run_with_metrics(app, Path(folder), Path(folder, "log"), True, supervise)
    return trial.with_status(supervision.review(study, trial.with_status(status)))


def cluster_runs(workload: str, trials: int) -> list[Run]:
    name, spec = f"starting-{workload}-{uuid.uuid4().hex[:6]}", job_spec(workload, trials)
    # Two slots at most, so that on a two-core node it learns of executors and not of crowding.
    small = {"coreRequest": "200m"}
    spec["workload"]["hibench"]["application"] = {"driver": small, "executor": small}
    spec |= {"limits": {"cores": "600m", "memory": "12Gi"}, "model": name}
    spec["parameters"] = {key: {"min": 1, "max": 2} for key in ("spark.executor.instances", "spark.executor.cores")}
    spec["parameters"]["spark.driver.cores"] = {"pinned": True}
    job = {"apiVersion": API_VERSION, "kind": "SparkTuningJob", "metadata": {"name": name}, "spec": spec}
    _kubectl("create", "-f", "-", given=json.dumps(job))
    try:
        for phase in _phases(name):
            if phase == "Confirming":
                # No proof is wanted. With its time spent the job ends, and adds to its model.
                _kubectl("patch", "stj", name, "--type=merge", "-p", '{"spec": {"budget": {"time": "1s"}}}')
        return ExperienceStore.read(json.loads(_kubectl("get", "stm", name, "-o", "json"))["spec"]).runs
    finally:
        _kubectl("delete", "--ignore-not-found", f"stj/{name}", f"stm/{name}", f"configmap/{name}-tuned")


def _phases(name: str) -> Iterator[str]:
    while (phase := _kubectl("get", "stj", name, "-o", "jsonpath={.status.phase}")) not in ("Succeeded", "Failed"):
        yield phase
        time.sleep(5)


def _kubectl(*arguments: str, given: str | None = None) -> str:
    return subprocess.run(["kubectl", *arguments], input=given, stdout=subprocess.PIPE, text=True, check=True).stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("where", choices=("local", "cluster"))
    parser.add_argument("--trials", type=int, default=6, help="for each workload, beside its baseline")
    args = parser.parse_args()
    runs = starting_runs(local=args.where != "local")
    for workload in WORKLOADS if args.where == "local" else ON_A_CLUSTER:
        made = (local_runs if args.where == "local" else cluster_runs)(workload, args.trials)
        print(workload, [run.seconds or run.outcome.value for run in made], flush=True)
        runs = runs + made
    # To every user these are runs from another cluster, whose load says nothing of theirs.
    runs = [run.model_copy(update={"cluster": "starting-model", "load": None, "next_load": None}) for run in runs]
    FILE.write_text("".join(f"{json.dumps(run.document())}\n" for run in sorted(runs, key=lambda run: run.local)))


if __name__ == "__main__":
    main()
