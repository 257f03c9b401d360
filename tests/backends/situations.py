"""Expands each entry of situations.yaml into the objects that a recording of a real run holds."""

from pathlib import Path

import yaml

SITUATIONS = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text())
CREATED, STARTED, FINISHED = (f"2026-03-01T02:{time}Z" for time in ("00:00", "00:05", "02:00"))
SPEC = {
    "type": "Scala",
    "sparkVersion": "4.0.4",
    "mainApplicationFile": "local:///orders.jar",
    "driver": {"cores": 1, "memory": "1g"},
    "executor": {"instances": 1, "cores": 1, "memory": "1g"},
}


def as_recording(name):
    situation = SITUATIONS[name]
    state = {"state": situation["state"], "errorMessage": situation.get("error", "")}
    application = {
        "apiVersion": "sparkoperator.k8s.io/v1beta2",
        "kind": "SparkApplication",
        "metadata": {"name": "orders", "creationTimestamp": CREATED},
        "spec": SPEC | situation.get("spec", {}),
        "status": {"applicationState": state, "submissionID": "latest"},
    }
    pods = [_pod("orders-driver", "driver", situation["driver"])] if "driver" in situation else []
    pods += [_pod(f"orders-exec-{n}", "executor", pod) for n, pod in enumerate(situation.get("executors", []), 1)]
    return {
        "applications": [application],
        "pods": pods,
        "driverLog": situation.get("log"),
        "warnings": situation.get("warnings"),
    }


def _pod(name, role, pod):
    labels = {"spark-role": role, "sparkoperator.k8s.io/app-name": "orders"}
    container = {"name": f"spark-kubernetes-{role}"}
    return {
        "metadata": {"name": name, "labels": labels, "creationTimestamp": CREATED},
        "spec": {"containers": [container | {"resources": {"requests": pod.get("requests")}}]},
        "status": _pod_status(pod, container),
    }


def _pod_status(pod, container):
    scheduled = {"type": "PodScheduled", "status": "True", "lastTransitionTime": CREATED}
    if "unschedulable" in pod:
        refusal = {"status": "False", "reason": "Unschedulable", "message": pod["unschedulable"]}
        return {"phase": "Pending", "conditions": [scheduled | refusal]}
    if "waiting" in pod:
        phase, state = "Pending", {"waiting": {"reason": pod["waiting"]}}
    elif "running" in pod:
        phase, state = "Running", {"running": {"startedAt": STARTED}}
    else:
        phase, reason = ("Failed", "Error") if pod["exit"] else ("Succeeded", "Completed")
        ended = {"exitCode": pod["exit"], "reason": pod.get("reason", reason)}
        state = {"terminated": ended | {"startedAt": STARTED, "finishedAt": FINISHED}}
    evicted = [{"type": "DisruptionTarget", "status": "True"}] if "evicted" in pod else []
    return {"phase": phase, "conditions": [scheduled, *evicted], "containerStatuses": [container | {"state": state}]}
