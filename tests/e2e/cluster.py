"""What the end-to-end tests do with the cluster in KUBECONFIG."""

import os
from contextlib import contextmanager

import yaml

from testbed import ROOT, eventually
from testbed.servers import Kubectl

kubectl = Kubectl()
NAMESPACE = os.environ.get("E2E_NAMESPACE", "default")
LONGEST_SECONDS = 2400


def get(*arguments):
    return kubectl.get("-n", NAMESPACE, *arguments)


def example(path):
    return list(yaml.safe_load_all((ROOT / "manifests" / path).read_text()))


@contextmanager
def operator_down():
    operator = ["-n", "sparktune", "deployment/sparktune"]
    kubectl("scale", *operator, "--replicas=0")
    try:
        kubectl("wait", "-n", "sparktune", "--for=delete", "pods", "--all", "--timeout=2m")
        yield
    finally:
        kubectl("scale", *operator, "--replicas=1")
        kubectl("rollout", "status", *operator)


def history_when(holds):
    def probe():
        histories = [each["spec"] for each in get("sparktuninghistories")["items"]]
        return next(filter(holds, histories), None)

    return eventually(probe, "the history", LONGEST_SECONDS, pause=2)


def show(history):
    for run in history["runs"]:
        print(run["number"], run["purpose"], *map(run["status"].get, ("outcome", "seconds", "cost")), run["settings"])
    print(kubectl("get", "-n", NAMESPACE, "sparktuningpolicies,sparktuninghistories", "-o", "wide"))
