"""The CRDs and the chart, against a real API server."""

import json
import re
import shutil
import subprocess

import pytest
import yaml

from sparktune.api.job import JobSpec
from sparktune.controllers.config import Config
from sparktune.errors import UserError
from sparktune.servers.spec import read_spec
from testbed import ROOT, SPARKTUNE, kubeflow_files
from testbed.namespace import job_manifest
from testbed.scripted_spark import Script
from testbed.servers import CHART, Operator
from testbed.simulation import APPLICATION
from tests.fixtures import needs_kubeflow_files

PAGERANK = {"hibench": {"name": "pagerank"}}
BAD_SPECS = [
    ({"workload": {}}, "exactly one of"),
    ({"workload": PAGERANK | {"template": APPLICATION}}, "exactly one of"),
    ({"workload": {"hibench": {"name": "pagernk"}}}, "pagerank"),
    ({"budget": {"step": 3}}, "unknown field"),
    ({"budget": {"steps": -1}}, "steps"),
    ({"budget": {"time": "3 hours"}}, "time"),
    ({"budget": {"time": "0s"}}, "longer than zero"),
    ({"budget": {"coreHours": 0}}, "coreHours"),
    ({"budget": {"steps": 201}}, "200"),
    ({"training": {"trials": 2001}}, "2000"),
    ({"parameters": {f"spark.own.key{n}": {"pinned": True} for n in range(101)}}, "100"),
    ({"objective": {"minimize": "memory"}}, "minimize"),
    ({"limits": {"memory": "512m"}}, "memory"),
    ({"parameters": {"spark.sql.shuffle.partitions": {"pinned": True, "min": 3}}}, "takes no min"),
]
REFUSED_BY_THE_CRD = [
    ({"workload": {"template": APPLICATION}}, "safeToRerun"),
    ({"limits": {"cores": 0}}, "above zero"),
    ({"parameters": {"spark.sql.shuffle.partitions": {"min": 2000, "max": 50}}}, "min is above max"),
    ({"parameters": {"spark.executor.memory": {"min": "2Gi", "max": "1024mb"}}}, "min is above max"),
    ({"parameters": {"spark.memory.fraction": {"min": 0.7, "max": 0.4}}}, "min is above max"),
    ({"parameters": {"spark.locality.wait": {"min": "2s", "max": "500ms"}}}, "min is above max"),
    ({"parameters": {"spark.serializer": {"min": 1}}}, "unknown field"),
]


@pytest.mark.parametrize(("spec", "message"), BAD_SPECS + REFUSED_BY_THE_CRD)
def test_a_bad_spec_is_refused_at_apply(team, spec, message):
    done = team.apply(job_manifest(**spec), "--dry-run=server", check=False)
    assert done.returncode and message in done.stderr


@pytest.mark.parametrize(("spec", "message"), BAD_SPECS)
def test_the_commands_refuse_it_too(spec, message):
    with pytest.raises(UserError, match=message):
        JobSpec.parse(job_manifest(**spec)["spec"])


def test_the_server_defaults_a_spec_to_what_the_code_does(team):
    ranges = {"spark.memory.fraction": {"min": 0.4, "max": 0.7}, "spark.executor.memory": {"min": "1024m", "max": "2G"}}
    manifest = job_manifest(workload=PAGERANK, parameters=ranges, limits={"cores": "1500m"})
    stored = json.loads(team.apply(manifest, "--dry-run=server", "-o", "json").stdout)
    assert JobSpec.parse(stored["spec"]) == JobSpec.parse(manifest["spec"])


def test_every_example_is_accepted(team):
    team.kubectl("apply", "--dry-run=server", "--recursive", "-f", ROOT / "manifests")


def test_every_example_in_the_docs_is_accepted(team, tmp_path):
    """A block of YAML is manifests, chart values or a control file."""
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    blocks = [block for page in pages for block in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.S)]
    manifests = [block for block in blocks if "apiVersion:" in block]
    assert len(manifests) >= 6
    for block in manifests:
        team.kubectl("apply", "--dry-run=server", "--validate=strict", "-f", "-", given=block)
    for block in set(blocks) - set(manifests):
        (tmp_path / "example.yaml").write_text(block)
        if "tiers:" in block:
            read_spec(tmp_path / "example.yaml")
        else:
            team.plane.kubectl.run("helm", "template", CHART, "--values", tmp_path / "example.yaml")


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not on PATH")
def test_the_optional_parts_are_off_by_default_and_valid_when_on(team, operator, tmp_path):
    def rendered(*values):
        text = team.plane.kubectl.run("helm", "template", "all", CHART, "-n", team.name, *values).stdout
        return [each for each in yaml.safe_load_all(text) if each and each["kind"] != "CustomResourceDefinition"]

    optional = {"MutatingWebhookConfiguration", "NetworkPolicy", "ServiceMonitor", "PrometheusRule"}
    assert not optional & {each["kind"] for each in rendered()}
    switches = [
        "webhook.enabled",
        "networkPolicy.enabled",
        *(f"monitoring.{n}" for n in ("serviceMonitor", "alertRules", "dashboard")),
    ]
    values = [f"{switch}=true" for switch in switches] + [
        "prometheus.credentialsSecret=a",
        "prometheus.caSecret=b",
        "prometheus.tenant=7",
    ]
    values += ["eventLogs.credentialsSecret=c", "eventLogs.volume.persistentVolumeClaim.claimName=d"]
    everything = rendered("--set", ",".join(values))
    assert optional <= {each["kind"] for each in everything}
    built_in = [each for each in everything if "coreos" not in each["apiVersion"]]
    team.apply({"apiVersion": "v1", "kind": "List", "items": built_in}, "--dry-run=server", "--validate=strict")
    data = {
        name: json.loads(text)
        for each in everything
        if each["kind"] == "ConfigMap"
        for name, text in each["data"].items()
    }
    assert Config.parse(data["config.json"]).prometheus.tenant == "7"

    [alerts] = [each["spec"] for each in everything if each["kind"] == "PrometheusRule"]
    queries = [
        re.sub(r"\$__\w+", "5m", target["expr"])
        for panel in data["sparktune.json"]["panels"]
        for target in panel["targets"]
    ]
    alerts["groups"].append(
        {"name": "dashboard", "rules": [{"record": f"q{n}", "expr": q} for n, q in enumerate(queries)]}
    )
    (tmp_path / "alerts.yaml").write_text(yaml.safe_dump(alerts))
    (tmp_path / "test.yaml").write_text((ROOT / "tests/controllers/operator/alerts_test.yaml").read_text())
    for arguments in (["check", "rules", "alerts.yaml"], ["test", "rules", "test.yaml"]):
        subprocess.run(["promtool", *arguments], cwd=tmp_path, check=True)
    exported = re.findall(r"# TYPE (\w+)", operator.metrics())
    assert {name.removesuffix("_bucket") for name in re.findall(r"sparktune_\w+", str(alerts))} <= set(exported)


@needs_kubeflow_files
def test_trials_pass_kubeflows_own_schema(team):
    # The pod template example has fields that Kubeflow's own CRD refuses.
    skipped = ("spark-pi-prometheus", "spark-pi-pod-template")
    files = [path for path in kubeflow_files("examples") if path.stem not in skipped] + sorted(
        ROOT.glob("manifests/*.yaml")
    )
    for path in files:
        changes = ["--set", "spark.executor.cores=2", "--set", "spark.executor.memory=2g"]
        trial = json.loads(team.plane.kubectl.run(SPARKTUNE, "plan", path, "--json", *changes).stdout)["trial"]
        team.apply(trial, "--dry-run=server", "--validate=strict")


@pytest.mark.parametrize(
    "request_",
    [
        "list secrets",
        "patch sparkapplications",
        "update scheduledsparkapplications",
        "create pods",
        "delete configmaps",
        "list configmaps",
    ],
)
def test_the_operator_has_no_right_that_it_does_not_need(team, request_):
    answer = team.kubectl(
        "auth", "can-i", *request_.split(), "--as=system:serviceaccount:sparktune:sparktune", check=False
    )
    assert answer.strip() == "no"


def test_the_pod_passes_the_restricted_security_standard(team):
    team.plane.kubectl("label", "namespace", team.name, "pod-security.kubernetes.io/enforce=restricted")
    template = team.plane.kubectl.get("deployment", "sparktune", "-n", "sparktune")["spec"]["template"]
    team.apply(
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "x"}, "spec": template["spec"]}, "--dry-run=server"
    )
    assert template["spec"]["containers"][0]["securityContext"]["readOnlyRootFilesystem"]


def test_the_account_and_the_pod_take_a_cloud_identity(plane):
    identity = {"azure.workload.identity/client-id": "0000"}
    values = {"serviceAccount": {"annotations": identity}, "podLabels": {"azure.workload.identity/use": "true"}}
    text = plane.kubectl.run("helm", "template", CHART, "--values", "-", given=json.dumps(values)).stdout
    objects = {each["kind"]: each for each in yaml.safe_load_all(text) if each}
    assert objects["ServiceAccount"]["metadata"]["annotations"] == identity
    assert objects["Deployment"]["spec"]["template"]["metadata"]["labels"].items() > values["podLabels"].items()


def test_the_values_schema_refuses_a_misspelt_value(plane):
    assert "ulr" in plane.kubectl.run("helm", "template", CHART, "--set", "prometheus.ulr=x", check=False).stderr


def test_namespaced_mode_tunes_with_no_cluster_rights_and_no_prometheus(team, operator):
    helm = team.plane.kubectl.run
    values = ["-n", "sparktune", "--set", f"namespaces={{{team.name}}},crds.install=false"]
    kinds = {each["kind"] for each in yaml.safe_load_all(helm("helm", "template", CHART, *values).stdout) if each}
    assert not [kind for kind in kinds if kind.startswith("Cluster")]
    helm("helm", "install", "sparktune-local", CHART, *values)
    operator.kill()
    namespaced = Operator(team.plane, "sparktune-local")
    try:
        team.tune(lambda app: Script(50 if "spark.sql.shuffle.partitions" in app.conf else 100))
        status = team.finished()
    finally:
        namespaced.kill()
        operator.start()
    assert (status["verdict"], status["LoadKnown"]["status"]) == ("Improved", "False")
    assert all("load" not in trial["spec"] for trial in team.trials())
    assert "Forbidden" not in namespaced.log.read_text()
    helm("helm", "uninstall", "sparktune-local", "-n", "sparktune")
    assert team.config_map()["data"]
