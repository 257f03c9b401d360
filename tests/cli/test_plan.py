import json
import subprocess
import sys

import pytest
import yaml
from typer.testing import CliRunner

from sparktune.cli.main import app
from testbed import ROOT, kubeflow_files
from testbed.simulation import APPLICATION
from tests.fixtures import needs_kubeflow_files

SOURCE = {
    "apiVersion": "sparkoperator.k8s.io/v1beta2",
    "kind": "SparkApplication",
    "metadata": {"name": "etl"},
    "spec": APPLICATION | {"arguments": ["2030-01-01", "12:30"], "sparkConf": {"spark.db.password": "hunter2"}},
}
JOB = {
    "apiVersion": "sparktune.dev/v1alpha1",
    "kind": "SparkTuningJob",
    "metadata": {"name": "etl"},
    "spec": {"workload": {"applicationRef": {"name": "etl"}, "safeToRerun": True}},
}
CLEAN = yaml.safe_dump_all([JOB, SOURCE])


@pytest.fixture
def run(tmp_path):
    def run(command, content, *flags):
        path = tmp_path / "input.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return CliRunner().invoke(app, [command, str(path), *flags], catch_exceptions=False)

    return run


def test_plan_shows_the_baseline_the_space_and_the_masked_trial(run):
    done = run("plan", CLEAN, "--json", "--set", "spark.executor.memory=2G")
    report = json.loads(done.stdout)
    assert (report["baseline"], report["maxLaunches"]) == ({"cores": 9, "memoryMiB": 20452}, 29)
    assert report["parameters"]["spark.executor.cores"] == {"baseline": "2", "min": "1", "max": "8"}
    assert report["trial"]["spec"]["executor"]["memory"] == "2048m"
    assert "hunter2" not in done.output + run("plan", CLEAN).output


def live(document):
    noise = {
        "uid": "1",
        "resourceVersion": "2",
        "managedFields": [{"manager": "kubectl"}],
        "creationTimestamp": "2030-01-01T00:00:00Z",
    }
    annotations = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(document)}
    return document | {"metadata": document["metadata"] | noise | {"annotations": annotations}, "status": {"a": 1}}


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("cores: 2", "cores: '2'"),
        CLEAN.replace("'2030-01-01'", "2030-01-01").replace("'12:30'", "12:30"),
        "---\n# nothing\n---\nkind: ConfigMap\ndata: {page: '{{ x }}'}\n---\n" + CLEAN + "---\n",
        yaml.safe_dump({"kind": "List", "items": [live(SOURCE), live(JOB)]}),
        json.dumps({"kind": "List", "items": [SOURCE, JOB]}, indent=4),
    ],
)
def test_a_file_as_people_save_it_plans_like_a_clean_one(run, saved):
    assert json.loads(run("plan", saved, "--json").stdout) == json.loads(run("plan", CLEAN, "--json").stdout)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("spark:4.0.4", "{{ .Values.image }}"), "unrendered template"),
        (CLEAN.replace("spark:4.0.4", '"{{ .Values.image }}"'), "unrendered template"),
        (CLEAN.replace("spark:4.0.4", "${IMAGE}"), "unrendered template"),
        ("{{- if .Values.enabled }}\n" + CLEAN, "unrendered template"),
        (CLEAN.replace("safeToRerun", "safeToReRun"), "did you mean safeToRerun?"),
        (CLEAN.replace("sparkoperator.k8s.io/v1beta2", "spark.stackable.tech/v1alpha1"), "spark.stackable.tech"),
        (CLEAN.replace("hunter2", "hunter2: [x"), "not valid YAML: line"),
        (CLEAN.replace("memory: 4g", "memory: lots"), "spark.executor.memory"),
        (yaml.safe_dump(JOB), "add it to the file"),
        ("", "found 0"),
        (b"\xff\x00\x01", "not text"),
    ],
)
def test_bad_input_gets_an_error_that_names_the_cause(run, content, message):
    done = run("plan", content)
    assert done.exit_code == 1 and message in done.stderr and "hunter2" not in done.output


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("spark.executor.memroy=1g", "did you mean spark.executor.memory"),
        ("spark.executor.memory=1.5g", "whole number"),
        ("x", "KEY=VALUE"),
    ],
)
def test_a_bad_setting_is_refused(run, assignment, message):
    assert message in json.loads(run("plan", CLEAN, "--json", "--set", assignment).stdout)["error"]


def test_init_writes_a_job_that_plans_and_leaves_safety_to_the_user(run):
    source = yaml.safe_dump(SOURCE)
    printed = run("init", source).stdout
    assert yaml.safe_load(printed)["spec"]["workload"] == {
        "applicationRef": {"kind": "SparkApplication", "name": "etl"},
        "safeToRerun": False,
    }
    report = json.loads(run("plan", f"{printed}---\n{source}", "--json").stdout)
    assert report["limits"] == report["baseline"] and "safeToRerun" in str(report["notes"])


@pytest.mark.parametrize(
    "path",
    sorted(path for path in ROOT.glob("manifests/**/*.yaml") if path.parent.name != "recurring"),
    ids=lambda path: path.name,
)
def test_our_examples_plan(run, path):
    assert run("plan", path.read_bytes()).exit_code == 0


@needs_kubeflow_files
@pytest.mark.parametrize("path", kubeflow_files("examples"), ids=lambda path: path.name)
def test_kubeflows_examples_plan(run, path):
    content = path.read_text()
    if "{IMAGE_REGISTRY}" in content:
        assert "unrendered template" in run("plan", content).stderr
        content = content.format(IMAGE_REGISTRY="registry", IMAGE_REPOSITORY="team")
    job = run("init", content, "--safe-to-rerun").stdout
    assert len(json.loads(run("plan", f"{job}---\n{content}", "--json").stdout)["parameters"]) >= 18


def test_neither_the_commands_nor_the_operators_own_process_load_torch():
    code = "import sys, sparktune.cli.main, sparktune.controllers.manager; print('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"


def test_a_file_that_is_meant_for_local_tuning_needs_no_type_or_version(tmp_path):
    workload = {"template": {"mainApplicationFile": "job.py"}, "safeToRerun": True}
    job = {"apiVersion": "sparktune.dev/v1alpha1", "kind": "SparkTuningJob", "metadata": {"name": "mine"}}
    (file := tmp_path / "job.yaml").write_text(json.dumps(job | {"spec": {"workload": workload}}))
    report = json.loads(CliRunner().invoke(app, ["plan", str(file), "--json"]).stdout)
    assert report["trial"]["spec"]["type"] == "Python"
    assert any("also needs type and sparkVersion" in note for note in report["notes"])
