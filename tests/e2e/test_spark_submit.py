"""Real spark-submit from a CronJob, on the cluster in KUBECONFIG. It needs no Spark operator."""

import json
import re
import statistics

import javaproperties
import pytest

from sparktune.backends.spark_submit import config_map_name
from testbed import eventually
from tests.e2e.cluster import LONGEST_SECONDS, NAMESPACE, example, get, history_when, kubectl, operator_down, show

pytestmark = pytest.mark.e2e
OPT_IN = "--conf=spark.kubernetes.driver.label.sparktune.dev/tune=true"
OWN_SIZE = {"spark.executor.instances": "3", "spark.executor.memory": "2g"}


@pytest.fixture
def drivers():
    selector = "spark-role=driver,spark-app-name=pi"
    yield lambda: {pod["metadata"]["name"]: pod for pod in get("pods", "-l", selector)["items"]}
    kubectl("delete", "pods", "-n", NAMESPACE, "-l", selector)


def test_an_oversized_job_gets_cheaper_and_no_other_run_is_touched(drivers, create, values):
    text = json.dumps(example("recurring/spark-submit.yaml")).replace("apache/spark:4.0.4", values["hibench"]["image"])
    *rights, cron_job, policy = json.loads(text)
    for manifest in (*rights, policy, cron_job):
        create(manifest)
    history = history_when(lambda history: history["progress"]["good"]["settings"] or history["finished"] >= 14)
    show(history)
    ended = [run for run in history["runs"] if "outcome" in run["status"]]
    own, tuned = (
        statistics.median(run["status"]["cost"] for run in ended if run["settings"] == settings)
        for settings in ({}, history["progress"]["good"]["settings"])
    )
    assert tuned < 0.9 * own
    assert all(run["status"]["outcome"] == "Succeeded" and "memoryLoss" not in run["status"] for run in ended)

    def next_run(wanted=lambda pod: True):
        """Returns the driver and the ConfigMap of a run that starts from now on, once it has succeeded."""
        before = drivers()

        def succeeded():
            new = (pod for name, pod in drivers().items() if name not in before and wanted(pod))
            return next((pod for pod in new if pod["status"]["phase"] == "Succeeded"), None)

        pod = eventually(succeeded, "a run", LONGEST_SECONDS, pause=2)
        return pod, get("configmap", config_map_name(pod))

    with operator_down():
        pod, unattended = next_run()
    assert_as_submitted(unattended)
    history_when(lambda later: any(run["name"] == pod["metadata"]["name"] for run in later["runs"]))

    [container] = cron_job["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    container["args"].remove(OPT_IN)
    kubectl("replace", "-n", NAMESPACE, "-f", "-", given=json.dumps(cron_job))
    _, unlabelled = next_run(lambda pod: "sparktune.dev/tune" not in pod["metadata"]["labels"])
    assert_as_submitted(unlabelled)
    # Spark wrote the first file while no webhook ran, so the second may differ only in its label, ids and times.
    assert lines_of(unlabelled) == lines_of(unattended) - {OPT_IN.removeprefix("--conf=")}


def assert_as_submitted(config_map):
    conf = javaproperties.loads(config_map["data"]["spark.properties"])
    assert conf.items() >= OWN_SIZE.items() and "annotations" not in config_map["metadata"]


def lines_of(config_map):
    lines = config_map["data"]["spark.properties"].split("\n")
    return {re.sub(r"[0-9a-f]{13,}|^#\w{3} \w{3} \d.*", "", line) for line in lines}
