"""Stands in for Kubeflow's operator and a kubelet: writes the pods, statuses and logs that they would."""

import json
import ssl
import threading
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import httpx

from testbed.servers import serve
from testbed.simulation import application_of

APPLICATIONS = "/apis/sparkoperator.k8s.io/v1beta2"
MERGE = {"Content-Type": "application/merge-patch+json"}


@dataclass
class Script:
    """A run that took `seconds`. It is written at once, with times that lie in the past."""

    seconds: float = 100
    state: str | None = "COMPLETED"
    log: str = "done\n"
    evicted: bool = False
    lost_executor_code: int | None = None
    pod_ip: str | None = None


def stamp(seconds_ago=0):
    return (datetime.now(UTC).replace(microsecond=0) - timedelta(seconds=seconds_ago)).strftime("%Y-%m-%dT%H:%M:%SZ")


def container_status(role, times, exit_code):
    """Returns the status of a pod that ran between `times`, or that still runs if it has no exit code."""
    state, phase = {"running": {"startedAt": times[0]}}, "Running"
    if exit_code is not None:
        reason, phase = ("Error", "Failed") if exit_code else ("Completed", "Succeeded")
        state = {"terminated": {"exitCode": exit_code, "reason": reason, "startedAt": times[0], "finishedAt": times[1]}}
    return {"phase": phase, "containerStatuses": [{"name": f"spark-kubernetes-{role}", "state": state}]}


class ScriptedSpark:
    def __init__(self, plane, stack, follows_trials=True):
        self.http = plane.http
        self.scripts, self.launched, self.errors = {}, {}, []
        self.logs, self._seen, self._stopped = {}, set(), not follows_trials
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(plane.certificate, plane.certificate.with_suffix(".key"))
        kubelet = serve(lambda path: self.logs[tuple(path.split("/")[2:4])], tls)
        stack.callback(kubelet.shutdown)
        status = {
            "allocatable": {"cpu": "32", "memory": "128Gi"},
            "capacity": {"cpu": "32", "memory": "128Gi"},
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet.server_port}},
        }
        self.http.post("/api/v1/nodes", json={"metadata": {"name": "a"}, "status": status}).raise_for_status()
        thread = threading.Thread(target=self._loop, daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, self, "_stopped", True)

    def serve(self, namespace, script):
        """`script` is given each trial's Application. Returns the list that gathers what was launched."""
        self.scripts[namespace] = script
        return self.launched.setdefault(namespace, [])

    def _loop(self):
        while not self._stopped:
            time.sleep(0.05)
            try:
                listed = self.http.get(f"{APPLICATIONS}/sparkapplications?labelSelector=sparktune.dev/trial").json()
            except (httpx.TransportError, ValueError):
                continue  # some tests take the API server, or the CRD, away
            for app in listed.get("items", []):
                namespace, uid = app["metadata"]["namespace"], app["metadata"]["uid"]
                if uid not in self._seen and namespace in self.scripts:
                    self._seen.add(uid)
                    try:
                        self.play(app, self.scripts[namespace](application_of(app["spec"])))
                    except Exception as error:
                        self.errors.append(error)
                    self.launched[namespace].append(app)

    def play(self, app, script):
        if script.state is None:
            return
        namespace, name = app["metadata"]["namespace"], app["metadata"]["name"]
        self.logs[namespace, f"{name}-driver"] = script.log
        code = {"COMPLETED": 0, "FAILED": 143 if script.evicted else 1, "RUNNING": None}[script.state]
        times = stamp(round(script.seconds)), stamp()
        for number in range(application_of(app["spec"]).initial_executors):
            lost = script.lost_executor_code if number == 0 else None
            pod = self._pod(app, f"{name}-exec-{number + 1}", "executor", times, lost or (None if code is None else 0))
            if lost or code is not None:
                self.http.delete(pod)
        self._pod(app, f"{name}-driver", "driver", times, code, script.pod_ip)
        error = {"errorMessage": f"driver container failed with ExitCode: {code}, Reason: Error"} if code else {}
        status = {
            "applicationState": {"state": script.state, **error},
            "submissionID": app["metadata"]["uid"],
            "sparkApplicationId": "spark-1",
            "driverInfo": {},
        }
        path = f"{APPLICATIONS}/namespaces/{namespace}/sparkapplications/{name}/status"
        reply = self.http.patch(path, content=json.dumps({"status": status}), headers=MERGE)
        assert reply.status_code in (200, 404), reply.text  # A trial may have been stopped meanwhile.

    def _pod(self, app, name, role, times, exit_code, ip=None):
        metadata, container = app["metadata"], f"spark-kubernetes-{role}"
        owner = {"apiVersion": app["apiVersion"], "kind": app["kind"], "name": metadata["name"], "uid": metadata["uid"]}
        pods = f"/api/v1/namespaces/{metadata['namespace']}/pods"
        resources = {"requests": {"cpu": "1m", "memory": "1Mi"}}
        pod = {
            "metadata": {
                "name": name,
                "labels": metadata["labels"] | {"spark-role": role, "sparkoperator.k8s.io/app-name": metadata["name"]},
                "ownerReferences": [owner],
            },
            "spec": {
                "nodeName": "a",
                "restartPolicy": "Never",
                "terminationGracePeriodSeconds": 0,
                "containers": [{"name": container, "image": "spark", "resources": resources}],
            },
        }
        self.http.post(pods, json=pod)
        status = container_status(role, times, exit_code)
        status |= {"podIP": ip, "podIPs": [{"ip": ip}]} if ip else {}
        self.http.patch(f"{pods}/{name}/status", content=json.dumps({"status": status}), headers=MERGE)
        return f"{pods}/{name}"
