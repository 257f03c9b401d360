"""Trials and a policy's runs measure their memory, and nothing else shows it."""

import pytest

from sparktune.api.history import Choice
from sparktune.backends import injection
from sparktune.backends.kubeflow import Kubeflow
from sparktune.backends.results import result_files
from sparktune.policy.identity import fingerprint
from sparktune.spark.application import Application
from sparktune.spark.catalogue import INSTANCES
from sparktune.spark.memory_metrics import POLLING_INTERVAL, PROCESS_TREE, STAGE_METRICS, metrics_settings
from testbed.simulation import APPLICATION, plan_for


@pytest.mark.parametrize(
    ("version", "conf", "settings"),
    [
        ("2.4.8", {}, {}),
        ("3.5.3", {}, {POLLING_INTERVAL: "100ms", STAGE_METRICS: "true"}),
        ("3.5.7", {}, {POLLING_INTERVAL: "1s", STAGE_METRICS: "true", PROCESS_TREE: "true"}),
        ("4.1.0", {}, {POLLING_INTERVAL: "100ms", STAGE_METRICS: "true", PROCESS_TREE: "true"}),
        ("4.1.0", {POLLING_INTERVAL: "5s", PROCESS_TREE: "false"}, {STAGE_METRICS: "true"}),
    ],
)
def test_the_settings_fit_the_release_and_yield_to_the_users(version, conf, settings):
    assert metrics_settings(Application(conf, spark_version=version)) == settings


def test_the_baseline_is_measured_but_the_result_and_the_fingerprint_are_as_without():
    source, plan = Kubeflow(APPLICATION), plan_for()
    baseline = source.for_trial(plan, {}, "t").application
    assert POLLING_INTERVAL in baseline.conf and fingerprint(baseline) == fingerprint(source.application)
    assert POLLING_INTERVAL not in str(result_files(source, plan, {INSTANCES: "2"}))


def test_a_measured_production_run_gives_back_the_users_own():
    run = {"apiVersion": Kubeflow.RUN.api_version, "metadata": {}, "spec": dict(APPLICATION)}
    source = Kubeflow.of(run)
    assert not injection.admission_patch(run, source, Choice(), "p")
    for step in injection.admission_patch(run, source, Choice(), "p", measure=True):
        _, part, name = step["path"].split("/")
        run[part][name] = step["value"]
    own, choice = injection.as_submitted(run)
    assert POLLING_INTERVAL in run["spec"]["sparkConf"]
    assert (own.application.conf, choice) == (source.application.conf, Choice())
