"""Jobs and policies that the first release began go on after a `helm upgrade` to this tree.

The two releases share no internal names, so these tests use only what a user sees through the API server.
There is one upgrade. Each scenario has a namespace of its own, and belongs to one test.
"""

import json

import pytest
import yaml

from testbed import ROOT, eventually
from testbed.namespace import Namespace
from testbed.scheduler import LABELS, Scheduler, policy_manifest
from testbed.scripted_spark import Script
from testbed.simulation import APPLICATION

PARTITIONS = "spark.sql.shuffle.partitions"
INSTANCES = "spark.executor.instances"
PARALLELISM = "spark.default.parallelism"
POD_SIZES = [f"spark.{role}.{size}" for role in ("driver", "executor") for size in ("cores", "memory")]
NEW_IMAGE = APPLICATION | {"image": "spark:next"}


def executors(run):
    return run["spec"]["executor"]["instances"]


def purpose(run):
    return json.loads(run["metadata"].get("annotations", {}).get("sparktune.dev/injected", "{}")).get("purpose", "Own")


def pinned(*keys):
    return {key: {"pinned": True} for key in keys}


def totals(history):
    return {key: history[key] for key in ("seen", "finished", "cost", "saved")}


class RunningJob:
    """A SparkTuningJob whose second trial of the given role is still running."""

    def __init__(self, team, role, parameters):
        self.team, self.role, self.running_script = team, role, None
        self.launched = team.tune(self.script, budget={"steps": 4}, parameters=parameters)
        eventually(lambda: self.running_script and team.trials()[-1].get("status", {}).get("driver"), "the trial")
        self.trials = team.trials()
        self.running = eventually(lambda: self.launched[len(self.trials) - 1 :], "its launch")[0]

    def script(self, app):
        # The runs are long, so that the time which the upgrade adds to one of them hardly counts.
        script = Script(4000 if app.count(PARTITIONS, 200) >= 200 else 2000)
        roles = [trial["spec"]["role"] for trial in self.team.trials()]
        if not self.running_script and roles.count(self.role) == 2:
            self.running_script = script
            return Script(script.seconds, "RUNNING")
        return script


class TunePolicy:
    """A policy that has promoted 3 executors in place of 4, and has launched its next step."""

    def __init__(self, team, step_ended):
        team.apply(policy_manifest(mode="Tune", parameters=pinned(*POD_SIZES)))
        self.team, self.job = team, Scheduler(team.spark, team.name, APPLICATION)
        for _ in range(3):
            self.run()
        eventually(lambda: purpose(self.job.create(dry_run=True)) == "Step", "the webhook")
        for _ in range(5):
            self.run()
        assert self.promoted() == {INSTANCES: "3"}
        self.step = self.job.create()
        assert (purpose(self.step), executors(self.step)) == ("Step", 2)
        if step_ended:
            self.finish(self.step)
        else:
            team.spark.play(self.step, Script(1, "RUNNING"))
            self.job.until(lambda history: history["seen"] == 9 and history["runs"][-1]["status"].get("driver"))
        self.before = totals(self.job.history())

    def finish(self, run):
        """The job takes as long on any number of executors, so fewer are cheaper."""
        self.job.finish(run, lambda app: Script(100))
        return run

    def run(self):
        return self.finish(self.job.create())

    def promoted(self):
        [result] = self.team.list("configmaps", "/api/v1")
        return json.loads(result["data"]["conf.json"])


class DeadlinePolicy:
    """A policy that holds more executors than the manifest has. Airflow has deleted all of its runs."""

    def __init__(self, team):
        limits = {"cores": 64, "memory": "256Gi"}
        team.apply(policy_manifest(mode="Tune", objective={"deadline": "100s"}, limits=limits, groupBy="dag"))
        self.team = team
        self.job = Scheduler(team.spark, team.name, APPLICATION, schedule=False, labels=LABELS | {"dag": "etl"})
        self.run()
        eventually(lambda: purpose(self.job.create(dry_run=True)) == "Deadline", "the webhook")
        for _ in range(3):
            self.run()
        self.held, self.before = executors(self.job.create(dry_run=True)), totals(self.job.history())
        assert self.held > executors({"spec": APPLICATION}) and not team.applications()

    def run(self):
        run = self.job.run(lambda app: Script(round(680 / app.executors)))
        self.job.http.delete(f"{self.job.path}/{run['metadata']['name']}").raise_for_status()
        return run


@pytest.fixture(scope="module")
def upgraded(plane, spark, released_tree, start_operator):
    released = start_operator(released_tree)
    policies = {
        "candidate": TunePolicy(Namespace(plane, spark), step_ended=True),
        "running step": TunePolicy(Namespace(plane, spark), step_ended=False),
        "candidate, new image": TunePolicy(Namespace(plane, spark), step_ended=True),
        "deadline": DeadlinePolicy(Namespace(plane, spark)),
        "deadline, new image": DeadlinePolicy(Namespace(plane, spark)),
    }
    # The first release also tries settings that are now refused as unsafe, so two of the jobs search only a safe one.
    catalogue = yaml.safe_load((released_tree / "operator/sparktune/spark/catalogue.yaml").read_text())
    safe = pinned(*catalogue.keys() - {PARTITIONS})
    jobs = {
        "step": RunningJob(Namespace(plane, spark), "Step", safe),
        "confirmation": RunningJob(Namespace(plane, spark), "Confirmation", safe),
        "unsafe winner": RunningJob(Namespace(plane, spark), "Confirmation", {}),
    }
    released.kill()
    plane.helm_upgrade()
    operator = start_operator(ROOT)
    gauges = [f'sparktune_policy_runs{{namespace="{each.team.name}"' for each in policies.values()]
    eventually(lambda: all(map(operator.metrics().__contains__, gauges)), "each policy to be reconciled")
    yield policies | jobs
    assert not spark.errors


def finish(job):
    """Ends the running trial, and checks that the job finishes with no trial lost, changed or launched twice."""
    job.team.spark.play(job.running, job.running_script)
    status, trials = job.team.finished(), job.team.trials()
    *ended, running = job.trials
    assert [(each["spec"], each["status"]) for each in trials[: len(ended)]] == [
        (each["spec"], each["status"]) for each in ended
    ]
    resumed = trials[len(ended)]
    assert (resumed["metadata"]["uid"], resumed["status"]["outcome"]) == (running["metadata"]["uid"], "Succeeded")
    assert [trial["spec"]["number"] for trial in trials] == list(range(status["trials"]))
    assert [run["metadata"]["name"] for run in job.launched] == [trial["metadata"]["name"] for trial in trials]
    assert status["phase"] == "Succeeded"
    return status, json.loads(job.team.config_map()["data"]["conf.json"])


@pytest.mark.parametrize("running", ["step", "confirmation"])
def test_a_job_goes_on_from_its_running_trial_to_a_confirmed_result(upgraded, running):
    job = upgraded[running]
    status, conf = finish(job)
    assert status["verdict"] == "Improved", status["Ready"]["message"]
    assert status["trials"] > len(job.trials) and int(conf[PARTITIONS]) < 200


def test_a_job_reaches_a_verdict_without_publishing_a_setting_that_is_now_known_to_be_unsafe(upgraded):
    """The first release fixed the parallelism of a job that had left it to grow with its input."""
    job = upgraded["unsafe winner"]
    assert any(PARALLELISM in trial["spec"]["settings"] for trial in job.trials[-2:])
    status, conf = finish(job)
    assert status["verdict"] and PARALLELISM not in conf


def test_a_candidate_is_confirmed_and_promoted_and_outlives_a_new_image(upgraded):
    policy = upgraded["candidate"]
    assert totals(policy.job.history()) == policy.before and policy.promoted() == {INSTANCES: "3"}
    runs = [policy.run() for _ in range(4)]
    assert (purpose(runs[0]), executors(runs[0])) == ("Confirmation", 2)
    assert policy.promoted() == {INSTANCES: "2"}
    after = totals(policy.job.history())
    assert after["seen"] == after["finished"] == policy.before["finished"] + len(runs)
    assert after["saved"] > policy.before["saved"] > 0 and after["cost"] > policy.before["cost"]
    policy.job.spec = NEW_IMAGE
    assert executors(policy.run()) == 2


def test_a_running_step_is_counted_once_and_a_run_beside_it_has_the_promoted_settings(upgraded):
    policy = upgraded["running step"]
    assert totals(policy.job.history()) == policy.before
    beside = policy.job.create()
    assert (purpose(beside), executors(beside)) == ("Proven", 3)
    policy.finish(beside)
    policy.finish(policy.step)
    history = policy.job.history()
    assert history["seen"] == history["finished"] == policy.before["seen"] + 1
    following = policy.run()
    assert (purpose(following), executors(following)) == ("Confirmation", 2)


def test_promoted_settings_outlive_an_image_that_comes_with_the_upgrade(upgraded):
    policy = upgraded["candidate, new image"]
    policy.job.spec = NEW_IMAGE
    run = policy.run()
    assert (purpose(run), executors(run), policy.promoted()) == ("Proven", 3, {INSTANCES: "3"})
    assert policy.job.history()["saved"] > policy.before["saved"]


def test_a_deadline_is_held_from_the_next_run_on_and_through_a_new_image(upgraded):
    policy = upgraded["deadline"]
    assert totals(policy.job.history()) == policy.before
    assert executors(policy.run()) == policy.held
    policy.job.spec = NEW_IMAGE
    assert [executors(policy.run()) for _ in range(2)] == [policy.held] * 2
    after = totals(policy.job.history())
    assert after["seen"] == after["finished"] == policy.before["finished"] + 3
    assert after["cost"] > policy.before["cost"]


def test_an_image_that_comes_with_the_upgrade_costs_one_run_at_the_manifests_size(upgraded):
    """The first release's fingerprint includes the image, and no run is left from which to work out another."""
    policy = upgraded["deadline, new image"]
    policy.job.spec = NEW_IMAGE
    assert [executors(policy.run()) for _ in range(2)] == [NEW_IMAGE["executor"]["instances"], policy.held]
