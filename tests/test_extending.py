"""The examples of docs/extending.md work with nothing changed but their registration."""

import json
from dataclasses import replace

import yaml
from typer.testing import CliRunner

from sparktune import advice
from sparktune.analysis.findings.base import Finding
from sparktune.api.history import Choice, Purpose
from sparktune.backends import injection, registry
from sparktune.backends.base import ResourceBackend, RunState
from sparktune.backends.results import result_files
from sparktune.cli.main import app
from sparktune.kube.client import Kind
from sparktune.search import strategy
from sparktune.search.experience import ExperienceStore
from sparktune.search.sampling import explore
from sparktune.spark.application import Application
from sparktune.spark.capacity import Capacity
from sparktune.spark.prices import Prices
from sparktune.tuning.study import Study
from testbed.simulation import Run, plan_for, simulate, strategy_of
from tests.search.test_diagnosis import SCAN, tune

INSTANCES = "spark.executor.instances"
MANIFEST = {
    "apiVersion": "example.org/v1",
    "kind": "SparkRun",
    "metadata": {"name": "nightly"},
    "spec": {"jar": "nightly.jar", "conf": {INSTANCES: "8", "spark.executor.memory": "4g"}},
}


class SparkRun(ResourceBackend):
    RUN = Kind("example.org/v1", "SparkRun")
    RUN_LABEL = "example.org/run"
    OPERATOR = "the example operator"

    def read(self):
        return Application(conf=dict(self.spec["conf"]), main_file=self.spec["jar"])

    def conf_patch(self, conf):
        return {"conf": conf} if conf else {}

    def redirected(self, arguments, environment):
        return replace(self, spec=self.spec | {"args": arguments or [], "env": environment})

    def run_once(self, most_seconds):
        return self.spec | {"timeout": most_seconds}

    @classmethod
    def state_of(cls, run):
        return RunState(run["status"]["phase"])


def test_a_new_launchers_job_is_planned_tuned_published_and_injected(monkeypatch, tmp_path):
    monkeypatch.setattr(registry, "OPERATORS", [*registry.OPERATORS, SparkRun])
    (file := tmp_path / "run.yaml").write_text(yaml.safe_dump(MANIFEST))
    planned = CliRunner().invoke(app, ["plan", str(file), "--set", f"{INSTANCES}=2", "--json"])
    trial = json.loads(planned.stdout)["trial"]
    assert (trial["kind"], trial["spec"]["conf"][INSTANCES]) == ("SparkRun", "2")

    source = registry.source_of(MANIFEST)
    plan = source.plan(plan_for(objective={"minimize": "cost"}).spec, Prices(), Capacity())
    _, result = simulate(Study(plan, []), lambda _: Run(600), strategy_of())
    patch = yaml.safe_load(result_files(source, plan, result.settings)["patch.yaml"])
    assert int(patch["spec"]["conf"][INSTANCES]) < 8

    steps = injection.admission_patch(MANIFEST, source, Choice(purpose=Purpose.STEP, settings={INSTANCES: "4"}), "p")
    assert (steps[0]["path"], steps[0]["value"][INSTANCES]) == ("/spec/conf", "4")


def slow_shuffle_writes(job):
    view = max(job.stages, key=lambda each: each.stage.metrics.shuffle_write_time)
    if (share := view.stage.metrics.shuffle_write_time / view.stage.metrics.task_time) > 0.3:
        message = f"Stage {view.stage.id} spent {share:.0%} of its time writing its shuffle. Use faster local disks."
        yield Finding("slow-disk", message, view.stage.id, lost_seconds=share * view.seconds)


def test_a_new_finding_is_reported_by_a_tuning(monkeypatch):
    monkeypatch.setattr(advice, "RULES", (*advice.RULES, slow_shuffle_writes))
    slow_disk = replace(SCAN, metrics={"Shuffle Write Metrics": {"Shuffle Write Time": 4 * 10**9}})
    _, _, status = tune(lambda _: ([slow_disk], None))
    assert status.remarks == ["Stage 0 spent 40% of its time writing its shuffle. Use faster local disks."]


class RandomSearch(strategy.Strategy):
    def suggest(self, request):
        return explore(request)


def test_a_new_strategy_chooses_the_steps(monkeypatch):
    monkeypatch.setitem(strategy.STRATEGIES, "random", f"{__name__}:RandomSearch")
    suggest = strategy.load_strategy("random", ExperienceStore()).suggest
    study, _ = simulate(Study(plan_for(budget={"steps": 2}), []), lambda _: Run(600), suggest)
    assert [trial.spec.origin for trial in study.searched] == ["random", "random"]
