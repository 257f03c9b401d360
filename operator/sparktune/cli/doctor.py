"""`sparktune doctor` checks that a namespace is ready for tuning. It changes nothing in the cluster."""

import json
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal

import javaproperties
import typer
import urllib3

from sparktune.backends.apache import Apache
from sparktune.backends.base import ResourceBackend
from sparktune.backends.kubeflow import Kubeflow
from sparktune.cli import rollout
from sparktune.cli.connection import connected
from sparktune.controllers import kinds
from sparktune.kube.client import CONFIG_MAP, POD, ApiError, Cluster, Kind, ignoring
from sparktune.spark.documents import Json, dig
from sparktune.workloads.builtin import SparkImage

_DEPLOYMENT = Kind("apps/v1", "Deployment")
_ACCOUNT, _NAMESPACE = Kind("v1", "ServiceAccount"), Kind("v1", "Namespace")
_REVIEW = Kind("authorization.k8s.io/v1", "LocalSubjectAccessReview")
_CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition")
_OWN_KINDS = kinds.JOB, kinds.TRIAL, kinds.MODEL, kinds.POLICY, kinds.HISTORY
_WEBHOOKS = Kind("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration")
_NAME_LABEL, _COMPONENT_LABEL = "app.kubernetes.io/name", "app.kubernetes.io/component"
_APACHE_ACCOUNT = "spark"
_DRIVER_NEEDS = [(verb, "pods") for verb in ("create", "list", "watch", "delete")] + [("create", "configmaps")]

# These say how long to wait for things that are still starting.
_POLL_SECONDS = 1
_TOTAL_SECONDS = 90
_ROLLOUT_SECONDS = 60
_API_SERVER_SECONDS = 10  # It needs this long to serve a new CRD, reach a new pod or stop throttling.
_PROMETHEUS_SECONDS = 25  # The operator asks three questions, and each may time out.


@dataclass(frozen=True)
class CheckResult:
    state: Literal["ok", "warning", "unknown", "failed"]
    message: str
    remedy: str = ""
    retry_seconds: float = 0  # It is above zero for a problem that may go away by itself.


def run_doctor(namespace: str | None, context: str | None, service_account: str | None, as_json: bool) -> int:
    with connected(namespace, context) as (cluster, namespace):
        results = _wait_for(lambda: _Doctor(cluster, namespace, service_account).run_checks())
    healthy = all(result.state != "failed" for result in results.values())
    if as_json:
        checks = [
            {"check": name, "state": each.state, "message": each.message, "remedy": each.remedy}
            for name, each in results.items()
        ]
        typer.echo(json.dumps({"ok": healthy, "checks": checks}))
    else:
        for name, each in results.items():
            typer.echo(f"{each.state:8} {name}: {each.message}" + (each.remedy and f"\n{'':8} {each.remedy}"))
    return 0 if healthy else 1


def _wait_for(run_checks: Callable[[], dict[str, CheckResult]]) -> dict[str, CheckResult]:
    """Repeats the checks while something is still starting, unless another check has failed for good."""
    give_up, first_seen = time.monotonic() + _TOTAL_SECONDS, dict[tuple[str, str], float]()
    while True:
        results, now = run_checks(), time.monotonic()
        pending = {
            name: replace(result, state="unknown", remedy="It may still be starting: run this again.")
            for name, result in results.items()
            if now < min(first_seen.get((name, result.message), now) + result.retry_seconds, give_up)
        }
        if not pending or any(result.state == "failed" for result in (results | pending).values()):
            return results | pending
        for name, result in pending.items():
            if first_seen.setdefault((name, result.message), now) == now:
                typer.echo(f"Waiting for {name}: {result.message}", err=True)
        time.sleep(_POLL_SECONDS)


def _attempt(check: Callable[[], CheckResult]) -> CheckResult:
    try:
        return check()
    except ApiError as error:
        if error.status == 401:
            raise
        remedy = "Ask an administrator to run this." if error.status == 403 else ""
        return CheckResult("unknown", f"{error}.", remedy, _API_SERVER_SECONDS if error.status in (429, 503) else 0)


class _Doctor:
    def __init__(self, cluster: Cluster, namespace: str, service_account: str | None) -> None:
        self._cluster, self._namespace, self._account = cluster, namespace, service_account

    def run_checks(self) -> dict[str, CheckResult]:
        checks = {"sparktune's CRDs": self.own_crds, "sparktune's operator": self.own_operator}
        if self._is_installed(Kubeflow.RUN):
            checks |= {
                "Kubeflow's CRD": partial(self.spark_crd, Kubeflow),
                "Kubeflow's operator": self.kubeflow_operator,
            }
        if self._is_installed(Apache.RUN):
            checks |= {"Apache's CRD": partial(self.spark_crd, Apache), "Apache's operator": self.apache_operator}
        if not (has_operator := len(checks) > 2):
            checks["A Spark operator"] = self.no_operator
        if has_operator or self._account:
            checks["The driver's account"] = self.driver_account
        checks |= {"spark-submit": self.spark_submit, "Prometheus": self.prometheus}
        return {name: _attempt(check) for name, check in checks.items()}

    def own_crds(self) -> CheckResult:
        return self._crds(_OWN_KINDS, "Install or upgrade the chart, or apply crds/.")

    def spark_crd(self, backend: type[ResourceBackend]) -> CheckResult:
        return self._crds([backend.RUN], f"Upgrade {backend.OPERATOR}.", f"there is no {backend.RUN.api_version}.")

    def no_operator(self) -> CheckResult:
        remedy = "For SparkTuningJobs, install Kubeflow's Spark operator, 2.1 or later, or Apache's."
        return CheckResult("warning", "there is none, so only policies on spark-submit can work.", remedy)

    def spark_submit(self) -> CheckResult:
        if not self._releases:
            return CheckResult("unknown", "there is no operator to ask.")
        if not (webhook := self._releases[0][1].get("webhook")):
            return CheckResult("ok", "policies advise on its runs. To let them change runs, set webhook.enabled.")
        hooks = dig(self._cluster.get(_WEBHOOKS, None, webhook["name"]), "webhooks") or []
        if not (hook := next((each for each in hooks if each["name"] == "spark-submit.sparktune.dev"), None)):
            return CheckResult("failed", "the webhook is not asked about drivers' settings.", "Upgrade the chart.")
        if not hook["clientConfig"].get("caBundle"):
            remedy = "See why in the log of sparktune's operator."
            return CheckResult("failed", "the webhook has no certificate yet.", remedy, _ROLLOUT_SECONDS)
        return CheckResult("ok", "policies can change the runs that have opted in.")

    def own_operator(self) -> CheckResult:
        if not self._releases:
            remedy = "Install the chart, or add the namespace to its value `namespaces`."
            return CheckResult("failed", f"no release serves {self._namespace}.", remedy)
        names = [f"{each['metadata']['namespace']}/{each['metadata']['name']}" for each, _ in self._releases]
        if len(names) > 1:
            return CheckResult("warning", f"{' and '.join(names)} both serve it.", "Uninstall one: their caps add up.")
        return self._not_running(self._releases[0][0]) or CheckResult("ok", f"{names[0]} is running.")

    def kubeflow_operator(self) -> CheckResult:
        selector = f"{_NAME_LABEL}=spark-operator,{_COMPONENT_LABEL}=controller"
        controllers = self._cluster.search(_DEPLOYMENT, labelSelector=selector)
        return self._spark_operator(controllers, self._watches, "Kubeflow's chart", "spark.jobNamespaces")

    def apache_operator(self) -> CheckResult:
        deployments = self._cluster.search(_DEPLOYMENT, labelSelector=f"{_COMPONENT_LABEL}=operator-deployment")
        found = [each for each in deployments if "spark" in str(each["spec"]["template"]["spec"]["containers"])]
        return self._spark_operator(found, self._apache_watches, "Apache's chart", "workloadResources.namespaces.data")

    def _spark_operator(
        self, deployments: list[Json], watches: Callable[[Json], bool], chart: str, namespaces_key: str
    ) -> CheckResult:
        if not deployments:
            remedy = "If it was installed another way, check by hand that it watches this namespace."
            return CheckResult("unknown", f"no Deployment of {chart} was found.", remedy)
        if not (watching := list(filter(watches, deployments))):
            remedy = f"Add {self._namespace} to {namespaces_key} in the values of {chart}."
            return CheckResult("failed", f"it does not watch {self._namespace}.", remedy)
        return self._not_running(watching[0]) or CheckResult("ok", f"it watches {self._namespace}.")

    def driver_account(self) -> CheckResult:
        name, namespace = self._account, self._namespace
        if not name and not self._is_installed(Kubeflow.RUN):
            name = _APACHE_ACCOUNT
        if not name and self._releases:
            name = dig(self._releases[0][1], "hibench", "serviceAccount")
        name = name or SparkImage.service_account
        remedy = "Create it, or name yours with --service-account."
        if self._is_installed(Kubeflow.RUN):
            remedy = (
                f"List {namespace} by name in Kubeflow's spark.jobNamespaces, or name yours with --service-account."
            )
        if not self._cluster.get(_ACCOUNT, namespace, name):
            return CheckResult("failed", f"there is no ServiceAccount {name} in {namespace}.", remedy)
        if lacking := [f"{verb} {plural}" for verb, plural in _DRIVER_NEEDS if not self._may(name, verb, plural)]:
            return CheckResult("failed", f"{name} may not {', '.join(lacking)}.", "Bind it to a Role that allows that.")
        return CheckResult("ok", f"{name} may manage executors.")

    def prometheus(self) -> CheckResult:
        if not self._releases:
            return CheckResult("unknown", "there is no operator to ask.")
        deployment, config = self._releases[0]
        if not dig(config, "prometheus", "url"):
            remedy = "Set the chart's prometheus.url, so that busy neighbours can be told from slow settings."
            return CheckResult("warning", "none is set.", remedy)
        running = [pod for pod in self._pods(deployment) if dig(pod, "status", "phase") == "Running"]
        if not running or not rollout.is_available(deployment):
            return CheckResult("unknown", "there is no running operator to ask.")
        # Ask the operator, since only it has Prometheus's address and credentials, and a route to it.
        namespace, name = running[0]["metadata"]["namespace"], running[0]["metadata"]["name"]
        remedy = "Check that no NetworkPolicy or firewall keeps the API server from the pod's health port."
        silent = CheckResult("unknown", "the operator's pod does not answer through the API server.", remedy)
        try:
            health = self._cluster.proxy(POD, namespace, f"{name}:{config.get('healthPort', 8081)}", "healthz")
        except urllib3.exceptions.HTTPError:
            return silent
        except ApiError as error:
            if error.status in (401, 403):
                raise
            return replace(silent, retry_seconds=_API_SERVER_SECONDS)
        if (state := str(json.loads(health).get("prometheus"))) == "ok":
            return CheckResult("ok", "it gives node load.")
        if state.startswith("NotAskedYet"):
            remedy = f"See why: kubectl -n {namespace} logs {name}"
            return CheckResult("unknown", "the operator has had no answer yet.", remedy, _PROMETHEUS_SECONDS)
        remedy = "Check the chart's prometheus values: url, credentialsSecret, caSecret, tenant."
        return CheckResult("failed", f"{state}.", remedy)

    def _pods(self, deployment: Json) -> list[Json]:
        """Returns the Deployment's pods, except those that are terminating."""
        selector = ",".join(map("=".join, deployment["spec"]["selector"].get("matchLabels", {}).items()))
        pods = self._cluster.search(POD, deployment["metadata"]["namespace"], labelSelector=selector)
        return [pod for pod in pods if not dig(pod, "metadata", "deletionTimestamp")]

    def _not_running(self, deployment: Json) -> CheckResult | None:
        if rollout.is_available(deployment):
            return None
        namespace, name = deployment["metadata"]["namespace"], deployment["metadata"]["name"]
        remedy = f"See why: kubectl -n {namespace} describe deployment,pods"
        pods = []
        with ignoring(403):  # The pods only add detail, so the user need not be allowed to read them.
            pods = self._pods(deployment)
        if obstacle := rollout.obstacle(deployment, pods):
            return CheckResult("failed", f"{name} has no ready pod: {obstacle}.", remedy)
        return CheckResult("failed", f"{name} has no ready pod yet.", remedy, _ROLLOUT_SECONDS)

    def _crds(self, wanted: Sequence[Kind], remedy: str, message: str = "") -> CheckResult:
        if not (missing := [kind for kind in wanted if not self._served(kind)]):
            return CheckResult("ok", "installed.")
        names = ", ".join(kind.name for kind in missing)
        if not all(map(self._has_crd, missing)):
            return CheckResult("failed", message or f"{names} missing.", remedy)
        # The API server needs a moment to serve a new CRD.
        remedy = "See why: kubectl describe crd"
        return CheckResult("failed", f"{names} not established yet.", remedy, _API_SERVER_SECONDS)

    def _is_installed(self, kind: Kind) -> bool:
        """Anyone may ask which API groups there are. A CRD that was just created may not be among them yet."""
        with ignoring(429), ignoring(503):
            return self._cluster.serves_group(kind.group) or self._has_crd(kind)
        return True

    def _apache_watches(self, deployment: Json) -> bool:
        selector = f"{_COMPONENT_LABEL}=operator-config"
        stored = self._cluster.search(CONFIG_MAP, deployment["metadata"]["namespace"], labelSelector=selector)
        texts = [dig(each, "data", "spark-operator.properties") or "" for each in stored]
        listed = javaproperties.loads("\n".join(texts)).get("spark.kubernetes.operator.watchedNamespaces", "default")
        names = {name.strip() for name in listed.split(",")} - {""}
        return not names or bool(names & {"*", self._namespace})

    def _has_crd(self, kind: Kind) -> bool:
        with ignoring(403):
            versions = dig(self._cluster.get(_CRD, None, f"{kind.plural}.{kind.group}"), "spec", "versions") or []
            return any(f"{kind.group}/{each['name']}" == kind.api_version and each["served"] for each in versions)
        return False

    @cached_property
    def _releases(self) -> list[tuple[Json, Json]]:
        """Finds each operator that serves the namespace, with its config."""
        found = []
        for deployment in self._cluster.search(_DEPLOYMENT, labelSelector=f"{_NAME_LABEL}=sparktune"):
            stored = self._cluster.get(CONFIG_MAP, deployment["metadata"]["namespace"], deployment["metadata"]["name"])
            config = json.loads(dig(stored, "data", "config.json") or "{}")
            if self._namespace in (config.get("namespaces") or [self._namespace]):
                found.append((deployment, config))
        return found

    def _served(self, kind: Kind) -> bool:
        with ignoring(404):
            next(self._cluster.pages(kind, self._namespace, limit="1"))
            return True
        return False

    def _watches(self, controller: Json) -> bool:
        containers = controller["spec"]["template"]["spec"]["containers"]
        arguments = [each for container in containers for each in container.get("args", [])]
        flags = {match[1]: match[2].strip("\"'") for each in arguments if (match := re.fullmatch("--(.*?)=(.*)", each))}
        listed, selector = flags.get("namespaces"), flags.get("namespace-selector")
        if listed == "" or self._namespace in (listed or "").split(","):
            return True
        if not selector:
            return listed is None
        own = f"metadata.name={self._namespace}"
        return bool(self._cluster.search(_NAMESPACE, labelSelector=selector, fieldSelector=own))

    def _may(self, account: str, verb: str, plural: str) -> bool:
        namespace = self._namespace
        question = {
            "user": f"system:serviceaccount:{namespace}:{account}",
            "groups": ["system:authenticated", "system:serviceaccounts", f"system:serviceaccounts:{namespace}"],
            "resourceAttributes": {"namespace": namespace, "verb": verb, "resource": plural},
        }
        return bool(dig(self._cluster.create(_REVIEW, namespace, {"spec": question}), "status", "allowed"))
