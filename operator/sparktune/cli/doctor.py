"""`sparktune doctor`. It only reads, and asks the API server what an account may do."""

import json
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal, TypeVar

import typer
import urllib3

from sparktune.backends.kubeflow import Kubeflow
from sparktune.cli import rollout
from sparktune.cli.connection import connected
from sparktune.controllers.kinds import HISTORY, JOB, MODEL, POLICY, TRIAL
from sparktune.kube.client import CONFIG_MAP, POD, ApiError, Cluster, Kind
from sparktune.spark.documents import Json, dig
from sparktune.workloads.builtin import SparkImage

T = TypeVar("T")

_DEPLOYMENT = Kind("apps/v1", "Deployment")
_ACCOUNT, _NAMESPACE = Kind("v1", "ServiceAccount"), Kind("v1", "Namespace")
_REVIEW = Kind("authorization.k8s.io/v1", "LocalSubjectAccessReview")
_DEFINITION = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition")
_NAMED = "app.kubernetes.io/name"
_DRIVER_NEEDS = [(verb, "pods") for verb in ("create", "list", "watch", "delete")] + [("create", "configmaps")]
_PAUSE_SECONDS = 1
_LONGEST_WAIT_SECONDS = 90
_ROLLOUT_SECONDS = 60
_SETTLING_SECONDS = 10
# The operator's query may take its whole timeout, and kopf then repeats the old report for 10 s.
_FIRST_ANSWER_SECONDS = 25


@dataclass(frozen=True)
class Finding:
    state: Literal["ok", "warning", "unknown", "failed"]
    message: str
    remedy: str = ""
    patience: float = 0
    """For how many seconds it is worth checking again, if this may pass by itself."""


def run_doctor(namespace: str | None, context: str | None, service_account: str | None, as_json: bool) -> int:
    with connected(namespace, context) as (cluster, namespace):
        findings = _settled(lambda: _Doctor(cluster, namespace, service_account).findings())
    healthy = all(finding.state != "failed" for finding in findings.values())
    if as_json:
        checks = [
            {"check": name, "state": each.state, "message": each.message, "remedy": each.remedy}
            for name, each in findings.items()
        ]
        typer.echo(json.dumps({"ok": healthy, "checks": checks}))
    else:
        for name, finding in findings.items():
            typer.echo(
                f"{finding.state:8} {name}: {finding.message}" + (finding.remedy and f"\n{'':8} {finding.remedy}")
            )
    return 0 if healthy else 1


def _settled(examine: Callable[[], dict[str, Finding]]) -> dict[str, Finding]:
    """Checks again while something is still starting, unless a failure has already decided the answer."""
    give_up, deadlines = time.monotonic() + _LONGEST_WAIT_SECONDS, dict[tuple[str, str], float]()
    while True:
        findings, waiting = examine(), []
        for name, finding in findings.items():
            deadline = deadlines.get((name, finding.message), time.monotonic() + finding.patience)
            if finding.patience and time.monotonic() < min(deadline, give_up):
                waiting.append((name, finding.message, deadline))
        pending = {name for name, _, _ in waiting}
        if not pending or any(findings[name].state == "failed" for name in findings.keys() - pending):
            remedy = "It may still be starting: run this again."
            return findings | {name: replace(findings[name], state="unknown", remedy=remedy) for name in pending}
        for name, message, deadline in waiting:
            if (name, message) not in deadlines:
                deadlines[name, message] = deadline
                typer.echo(f"Waiting for {name}: {message}", err=True)
        time.sleep(_PAUSE_SECONDS)


def _attempt(check: Callable[[], Finding]) -> Finding:
    try:
        return check()
    except ApiError as error:
        if error.status == 401:
            raise
        remedy = "Ask an administrator to run this." if error.status == 403 else ""
        return Finding("unknown", f"{error}.", remedy, _SETTLING_SECONDS if error.status in (429, 503) else 0)


class _Doctor:
    def __init__(self, cluster: Cluster, namespace: str, service_account: str | None) -> None:
        self._cluster, self._namespace, self._account = cluster, namespace, service_account

    def findings(self) -> dict[str, Finding]:
        checks = {
            "sparktune's CRDs": self.own_definitions,
            "sparktune's operator": self.own_operator,
            "Kubeflow's CRD": self.spark_definition,
            "Kubeflow's operator": self.spark_operator,
            "The driver's account": self.driver_account,
            "Prometheus": self.prometheus,
        }
        return {name: _attempt(check) for name, check in checks.items()}

    def own_definitions(self) -> Finding:
        if missing := [kind for kind in (JOB, TRIAL, MODEL, POLICY, HISTORY) if not self._served(kind)]:
            message = f"{', '.join(kind.name for kind in missing)} missing."
            remedy = "Install or upgrade the chart, or apply crds/."
            return self._establishing(missing) or Finding("failed", message, remedy)
        return Finding("ok", "installed.")

    def spark_definition(self) -> Finding:
        if self._served(Kubeflow.RUN):
            return Finding("ok", "installed.")
        absent = Finding(
            "failed", f"there is no {Kubeflow.RUN.api_version}.", "Install Kubeflow's Spark operator, 2.x."
        )
        return self._establishing([Kubeflow.RUN]) or absent

    def own_operator(self) -> Finding:
        if not self._releases:
            remedy = "Install the chart, or add the namespace to its value `namespaces`."
            return Finding("failed", f"no release serves {self._namespace}.", remedy)
        names = [f"{each['metadata']['namespace']}/{each['metadata']['name']}" for each, _ in self._releases]
        if len(names) > 1:
            return Finding("warning", f"{' and '.join(names)} both serve it.", "Uninstall one: their caps add up.")
        return self._not_running(self._releases[0][0]) or Finding("ok", f"{names[0]} is running.")

    def spark_operator(self) -> Finding:
        selector = f"{_NAMED}=spark-operator,app.kubernetes.io/component=controller"
        if not (controllers := self._cluster.search(_DEPLOYMENT, labelSelector=selector)):
            remedy = "If it was installed another way, check by hand that it watches this namespace."
            return Finding("unknown", "no Deployment of Kubeflow's chart was found.", remedy)
        if not (watching := [each for each in controllers if self._watches(each)]):
            remedy = f"Add {self._namespace} to spark.jobNamespaces in the values of Kubeflow's chart."
            return Finding("failed", f"it does not watch {self._namespace}.", remedy)
        return self._not_running(watching[0]) or Finding("ok", f"it watches {self._namespace}.")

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
        running = [pod for pod in self._pods(deployment) if dig(pod, "status", "phase") == "Running"]
        if not running or not rollout.is_available(deployment):
            return Finding("unknown", "there is no running operator to ask.")
        # Only the operator has its address, its credentials and its route.
        namespace, name = running[0]["metadata"]["namespace"], running[0]["metadata"]["name"]
        silent = Finding(
            "unknown",
            "the operator's pod does not answer through the API server.",
            "Check that no NetworkPolicy or firewall keeps the API server from the pod's health port.",
        )
        try:
            health = self._cluster.proxy(POD, namespace, f"{name}:{config.get('healthPort', 8081)}", "healthz")
        except urllib3.exceptions.HTTPError:
            return silent
        except ApiError as error:
            if error.status in (401, 403):
                raise
            return replace(silent, patience=_SETTLING_SECONDS)
        if (state := str(json.loads(health).get("prometheus"))) == "ok":
            return Finding("ok", "it gives node load.")
        if state.startswith("NotAskedYet"):
            remedy = f"See why: kubectl -n {namespace} logs {name}"
            return Finding("unknown", "the operator has had no answer yet.", remedy, _FIRST_ANSWER_SECONDS)
        return Finding(
            "failed", f"{state}.", "Check the chart's prometheus values: url, credentialsSecret, caSecret, tenant."
        )

    def _pods(self, deployment: Json) -> list[Json]:
        """Without those that are on their way out."""
        selector = ",".join(map("=".join, deployment["spec"]["selector"].get("matchLabels", {}).items()))
        pods = self._cluster.search(POD, deployment["metadata"]["namespace"], labelSelector=selector)
        return [pod for pod in pods if not dig(pod, "metadata", "deletionTimestamp")]

    def _not_running(self, deployment: Json) -> Finding | None:
        if rollout.is_available(deployment):
            return None
        namespace, name = deployment["metadata"]["namespace"], deployment["metadata"]["name"]
        remedy = f"See why: kubectl -n {namespace} describe deployment,pods"
        if obstacle := rollout.obstacle(deployment, _if_allowed(lambda: self._pods(deployment)) or []):
            return Finding("failed", f"{name} has no ready pod: {obstacle}.", remedy)
        return Finding("failed", f"{name} has no ready pod yet.", remedy, _ROLLOUT_SECONDS)

    def _establishing(self, kinds: list[Kind]) -> Finding | None:
        """The API server serves a CRD a moment after it has stored it. None if that is not the cause."""
        for kind in kinds:
            group, version = kind.api_version.split("/")
            stored = _if_allowed(partial(self._cluster.get, _DEFINITION, None, f"{kind.plural}.{group}"))
            if not any(each["name"] == version and each["served"] for each in dig(stored, "spec", "versions") or []):
                return None
        message = f"{', '.join(kind.name for kind in kinds)} not established yet."
        return Finding("failed", message, "See why: kubectl describe crd", _SETTLING_SECONDS)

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


def _if_allowed(read: Callable[[], T]) -> T | None:
    """For details that only refine a finding, which stands without them."""
    try:
        return read()
    except ApiError as error:
        if error.status == 403:
            return None
        raise
