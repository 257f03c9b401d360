"""`sparktune doctor`. It only reads, and asks the API server what an account may do."""

import json
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Literal

import typer

from sparktune.cli.connection import connected
from sparktune.controllers.cluster import (
    APPLICATION,
    CONFIG_MAP,
    HISTORY,
    JOB,
    MODEL,
    POD,
    POLICY,
    TRIAL,
    ApiError,
    Cluster,
    Kind,
)
from sparktune.spark.application import Json, dig
from sparktune.workloads.builtin import SparkImage

_DEPLOYMENT = Kind("apps/v1", "Deployment")
_ACCOUNT, _NAMESPACE = Kind("v1", "ServiceAccount"), Kind("v1", "Namespace")
_REVIEW = Kind("authorization.k8s.io/v1", "LocalSubjectAccessReview")
_NAMED = "app.kubernetes.io/name"
_DRIVER_NEEDS = [(verb, "pods") for verb in ("create", "list", "watch", "delete")] + [("create", "configmaps")]


@dataclass(frozen=True)
class Finding:
    state: Literal["ok", "warning", "unknown", "failed"]
    message: str
    remedy: str = ""


def run_doctor(namespace: str | None, context: str | None, service_account: str | None, as_json: bool) -> int:
    with connected(namespace, context) as (cluster, namespace):
        doctor = _Doctor(cluster, namespace, service_account)
        checks: dict[str, Callable[[], Finding]] = {
            "sparktune's CRDs": doctor.own_definitions,
            "sparktune's operator": doctor.own_operator,
            "Kubeflow's CRD": doctor.spark_definition,
            "Kubeflow's operator": doctor.spark_operator,
            "The driver's account": doctor.driver_account,
            "Prometheus": doctor.prometheus,
        }
        findings = {name: _attempt(check) for name, check in checks.items()}
    healthy = all(finding.state != "failed" for finding in findings.values())
    if as_json:
        typer.echo(json.dumps({"ok": healthy, "checks": [{"check": name} | asdict(f) for name, f in findings.items()]}))
    else:
        for name, finding in findings.items():
            typer.echo(
                f"{finding.state:8} {name}: {finding.message}" + (finding.remedy and f"\n{'':8} {finding.remedy}")
            )
    return 0 if healthy else 1


def _attempt(check: Callable[[], Finding]) -> Finding:
    try:
        return check()
    except ApiError as error:
        if error.status == 401:
            raise
        remedy = "Ask an administrator to run this." if error.status == 403 else ""
        return Finding("unknown", f"{error}.", remedy)


class _Doctor:
    def __init__(self, cluster: Cluster, namespace: str, service_account: str | None) -> None:
        self._cluster, self._namespace, self._account = cluster, namespace, service_account

    def own_definitions(self) -> Finding:
        if missing := [kind.name for kind in (JOB, TRIAL, MODEL, POLICY, HISTORY) if not self._served(kind)]:
            return Finding("failed", f"{', '.join(missing)} missing.", "Install or upgrade the chart, or apply crds/.")
        return Finding("ok", "installed.")

    def spark_definition(self) -> Finding:
        if self._served(APPLICATION):
            return Finding("ok", "installed.")
        return Finding("failed", f"there is no {APPLICATION.api_version}.", "Install Kubeflow's Spark operator, 2.x.")

    def own_operator(self) -> Finding:
        if not self._releases:
            remedy = "Install the chart, or add the namespace to its value `namespaces`."
            return Finding("failed", f"no release serves {self._namespace}.", remedy)
        names = [f"{each['metadata']['namespace']}/{each['metadata']['name']}" for each, _ in self._releases]
        if len(names) > 1:
            return Finding("warning", f"{' and '.join(names)} both serve it.", "Uninstall one: their caps add up.")
        return _running(self._releases[0][0]) or Finding("ok", f"{names[0]} is running.")

    def spark_operator(self) -> Finding:
        selector = f"{_NAMED}=spark-operator,app.kubernetes.io/component=controller"
        if not (controllers := self._cluster.search(_DEPLOYMENT, labelSelector=selector)):
            remedy = "If it was installed another way, check by hand that it watches this namespace."
            return Finding("unknown", "no Deployment of Kubeflow's chart was found.", remedy)
        if not (watching := [each for each in controllers if self._watches(each)]):
            remedy = f"Add {self._namespace} to spark.jobNamespaces in the values of Kubeflow's chart."
            return Finding("failed", f"it does not watch {self._namespace}.", remedy)
        return _running(watching[0]) or Finding("ok", f"it watches {self._namespace}.")

    def driver_account(self) -> Finding:
        charted = (
            (dig(config, "hibench", "serviceAccount") for _, config in self._releases) if not self._account else ()
        )
        name, namespace = self._account or next(iter(charted), SparkImage.service_account), self._namespace
        remedy = f"List {namespace} by name in Kubeflow's spark.jobNamespaces, or name yours with --service-account."
        if not self._cluster.get(_ACCOUNT, namespace, name):
            return Finding("failed", f"there is no ServiceAccount {name} in {namespace}.", remedy)
        if lacking := [f"{verb} {plural}" for verb, plural in _DRIVER_NEEDS if not self._may(name, verb, plural)]:
            return Finding("failed", f"{name} may not {', '.join(lacking)}.", "Bind it to a Role that allows that.")
        return Finding("ok", f"{name} may manage executors.")

    def prometheus(self) -> Finding:
        if not self._releases:
            return Finding("unknown", "there is no operator to ask.")
        deployment, config = self._releases[0]
        if not dig(config, "prometheus", "url"):
            remedy = "Set the chart's prometheus.url, so that busy neighbours can be told from slow settings."
            return Finding("warning", "none is set.", remedy)
        namespace, labels = deployment["metadata"]["namespace"], deployment["spec"]["selector"]["matchLabels"]
        pods = self._cluster.search(POD, namespace, labelSelector=",".join(map("=".join, labels.items())))
        if not (pod := next((pod for pod in pods if dig(pod, "status", "phase") == "Running"), None)):
            return Finding("unknown", "there is no running operator to ask.")
        # Only the operator has its address, its credentials and its route.
        health = self._cluster.proxy(
            POD, namespace, f"{pod['metadata']['name']}:{config.get('healthPort', 8081)}", "healthz"
        )
        if (state := json.loads(health).get("prometheus")) == "ok":
            return Finding("ok", "it gives node load.")
        return Finding(
            "failed", f"{state}.", "Check the chart's prometheus values: url, credentialsSecret, caSecret, tenant."
        )

    @cached_property
    def _releases(self) -> list[tuple[Json, Json]]:
        """Each operator that serves the namespace, with its config."""
        found = []
        for deployment in self._cluster.search(_DEPLOYMENT, labelSelector=f"{_NAMED}=sparktune"):
            stored = self._cluster.get(CONFIG_MAP, deployment["metadata"]["namespace"], deployment["metadata"]["name"])
            config = json.loads(dig(stored, "data", "config.json") or "{}")
            if self._namespace in (config.get("namespaces") or [self._namespace]):
                found.append((deployment, config))
        return found

    def _served(self, kind: Kind) -> bool:
        try:
            self._cluster.search(kind, self._namespace, limit="1")
        except ApiError as error:
            if error.status == 404:
                return False
            raise
        return True

    def _watches(self, controller: Json) -> bool:
        arguments = [
            each
            for container in controller["spec"]["template"]["spec"]["containers"]
            for each in container.get("args", [])
        ]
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


def _running(deployment: Json) -> Finding | None:
    """None if it is."""
    if dig(deployment, "status", "availableReplicas"):
        return None
    namespace, name = deployment["metadata"]["namespace"], deployment["metadata"]["name"]
    return Finding("failed", f"{name} has no ready pod.", f"See why: kubectl -n {namespace} describe deployment,pods")
