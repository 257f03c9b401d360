"""A shared cluster on a real API server: other people's objects, policies and tunings, and a store and drivers that
accept connections and never answer. Spark's runs are scripted.
"""

import heapq
import itertools
import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

import httpx

from sparktune.controllers.job.trials import Trials
from sparktune.spark.documents import dig, merge
from testbed import eventually
from testbed.namespace import job_manifest
from testbed.scheduler import RESOURCES, Scheduler, policy_manifest
from testbed.scripted_spark import APPLICATIONS, Script
from testbed.servers import Operator, s3_environment, serve_silence
from testbed.simulation import APPLICATION

OWN_RUNS = 3
"""A policy that tunes for cost takes its first step after this many runs."""


@dataclass(frozen=True)
class Size:
    applications: int = 50_000
    pods: int = 10_000
    namespaces: int = 5
    policies: int = 10
    jobs: int = 500
    tunings: int = 50
    capped_tunings: int = 10
    """These of the tunings have a baseline that never ends."""
    cap_seconds: int = 40
    steps: int = 7
    run_seconds: tuple[float, float] = (20, 40)


class BusyCluster:
    def __init__(self, plane, spark, stack, size, prefix="busy"):
        """`spark` must not follow trials in these namespaces itself."""
        self.plane, self.spark, self.size, self._stack = plane, spark, size, stack
        self.namespaces = [f"{prefix}-{number}" for number in range(size.namespaces)]
        self.jobs, self.reactions, self.overruns, self.errors = [], [], [], []
        """A reaction is a pair: when a run ended, and how much later the operator had acted on that."""
        self._silent_port = serve_silence(stack)
        conf = {"spark.eventLog.enabled": "true", "spark.eventLog.dir": "s3a://logs/all"}
        conf["spark.ui.port"] = str(self._silent_port)
        self.template = merge(APPLICATION, {"executor": {"instances": 2}, "sparkConf": conf})
        self._players, self._due, self._numbers = ThreadPoolExecutor(4), [], itertools.count()
        self._ended_at, self._trials, self._stopped, self._lock = {}, set(), False, threading.Lock()
        stack.callback(self._players.shutdown, cancel_futures=True)
        stack.callback(setattr, self, "_stopped", True)

    def add_other_peoples_objects(self):
        """They share the namespaces of the policies and the tunings."""
        for name in self.namespaces:
            self._post("/api/v1/namespaces", {"metadata": {"name": name}})

        def add(number):
            namespace, name = self.namespaces[number % len(self.namespaces)], f"other-{number}"
            metadata = {"name": name, "labels": {"team": "others"}}
            kind = {"apiVersion": "sparkoperator.k8s.io/v1beta2", "kind": "SparkApplication"}
            path = f"{APPLICATIONS}/namespaces/{namespace}/sparkapplications"
            self._post(path, kind | {"metadata": metadata, "spec": self.template})
            if number < self.size.pods:
                metadata["labels"] |= {"spark-role": "driver", "sparkoperator.k8s.io/app-name": name}
                spec = {"containers": [{"name": "spark-kubernetes-driver", "image": "spark"}]}
                self._post(f"/api/v1/namespaces/{namespace}/pods", {"metadata": metadata, "spec": spec})

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(add, range(self.size.applications)))

    def start_operator(self, **options):
        environment = s3_environment(f"http://127.0.0.1:{self._silent_port}")
        settings = {"eventLogs": {"locations": ["s3a://logs/all"]}, "maxRunningTrials": 0} | options
        self.operator = Operator(self.plane, environment=environment, **settings)
        self._stack.callback(self.operator.kill)
        watches = {
            f"{APPLICATIONS}/sparkapplications?labelSelector=sparktune.dev/trial&watch=1": self._on_trial,
            f"{RESOURCES}/sparktuninghistories?watch=1": self._on_history,
        }
        for path, take in watches.items():
            threading.Thread(target=self._watch, args=(path, take), daemon=True).start()
        threading.Thread(target=self._run_when_due, daemon=True).start()

    def add_policies(self):
        """Half of them hold a deadline, and half tune for cost. Every job gets its first runs."""
        for number in range(self.size.policies):
            selector = {"matchLabels": {"team": f"team-{number}"}}
            objective = {"minimize": "cost"} if number % 2 else {"deadline": "10m"}
            policy = policy_manifest(f"policy-{number}", selector=selector, objective=objective, mode="Tune")
            self._post(f"{RESOURCES}/namespaces/{self._namespace(number)}/sparktuningpolicies", policy)
        for number in range(self.size.jobs):
            policy = number % self.size.policies
            labels = {"team": f"team-{policy}", "sparktune.dev/tune": "true"}
            self.jobs.append(
                Scheduler(self.spark, self._namespace(policy), self.template, f"job{number}", True, labels)
            )
        for count in range(1, OWN_RUNS + 1):
            list(self._players.map(lambda job: self.spark.play(job.create(), Script(100)), self.jobs))
            eventually(lambda count=count: self.finished_runs() >= count * len(self.jobs), "the runs", 3600, pause=1)
        eventually(lambda: all(each["state"] != "Choosing" for each in self.histories()), "the steps", 3600, pause=1)

    def schedule(self, jobs, seconds):
        """Starts the tunings, and one run of each of these jobs evenly over `seconds`. One run in twenty fails."""
        size, now = self.size, time.monotonic()
        for number, job in enumerate(jobs):
            self._at(now + seconds * number / len(jobs), self._start_run, job, number % 20 == 19)
        for number in range(size.tunings - size.capped_tunings):
            self._at(now + seconds / 4 * number / size.tunings, self._start_tuning, number, {"steps": size.steps})
        # One of them is due to be stopped just after the middle, which is the worst time for a restart.
        for number in range(size.capped_tunings):
            start = (seconds / 2 + Trials.lookahead_seconds + 1 - size.cap_seconds) * 2 * number / size.capped_tunings
            self._at(now + start, self._start_tuning, size.tunings - 1 - number, {"time": f"{size.cap_seconds}s"})

    def has_reacted(self, until):
        """Tells whether the operator has acted on every cap, and on every run that had ended by then."""
        assert not self.errors, self.errors[0]
        over = self.finished_tunings()
        waiting = [key for key, ended_at in dict(self._ended_at).items() if ended_at < until and key not in over]
        return not waiting and len(self.overruns) == self.size.capped_tunings

    def finished_tunings(self):
        tunings = self._list("sparktuningjobs")
        return {each["metadata"]["name"] for each in tunings if dig(each, "status", "phase") in ("Succeeded", "Failed")}

    def injected(self, job):
        annotations = job.create(dry_run=True)["metadata"].get("annotations", {})
        return json.loads(annotations.get("sparktune.dev/injected", "{}")).get("settings")

    def finished_runs(self):
        return sum(dig(each, "status", "runs") or 0 for each in self._list("sparktuningpolicies"))

    def histories(self):
        return [each["spec"] for each in self._list("sparktuninghistories")]

    def _list(self, plural):
        listed = self.plane.http.get(f"{RESOURCES}/{plural}").json()["items"]
        return [each for each in listed if each["metadata"]["namespace"] in self.namespaces]

    def _namespace(self, number):
        return self.namespaces[number % len(self.namespaces)]

    def _post(self, path, body):
        self.plane.http.post(path, json=body).raise_for_status()

    def _start_run(self, job, fails):
        run = job.create()
        self._play(run, run["metadata"]["uid"], Script(100, *(("FAILED", "java.lang.Error\n") if fails else ())))

    def _start_tuning(self, number, budget):
        workload = {"template": self.template, "safeToRerun": True}
        manifest = job_manifest(f"tuning-{number}", workload=workload, budget=budget)
        self._post(f"{RESOURCES}/namespaces/{self._namespace(number)}/sparktuningjobs", manifest)

    def _play(self, run, key, ending):
        def end():
            self._ended_at[key] = time.monotonic()
            self.spark.play(run, ending)

        self.spark.play(run, Script(0, "RUNNING", pod_ip="127.0.0.1"))
        if ending:
            # All of a tuning's trials take as long, so that none looks like a gain.
            rng = random.Random(key if key.startswith("tuning-") else run["metadata"]["name"])
            self._at(time.monotonic() + rng.uniform(*self.size.run_seconds), end)

    def _on_trial(self, event, run):
        metadata = run["metadata"]
        tuning = metadata["labels"]["sparktune.dev/job"]
        capped = int(tuning.rpartition("-")[2]) >= self.size.tunings - self.size.capped_tunings
        if event == "DELETED" and capped:
            began = datetime.fromisoformat(metadata["creationTimestamp"]).timestamp()
            self.overruns.append(time.time() - began - self.size.cap_seconds)
        elif event == "ADDED" and metadata["uid"] not in self._trials:
            self._trials.add(metadata["uid"])
            self._reacted(tuning)
            self._at(0, self._play, run, tuning, None if capped else Script(100))

    def _on_history(self, _, history):
        for run in history["spec"]["runs"]:
            if "outcome" in run["status"]:
                self._reacted(run["uid"])

    def _reacted(self, key):
        if ended_at := self._ended_at.pop(key, None):
            self.reactions.append((ended_at, time.monotonic() - ended_at))

    def _watch(self, path, take):
        while not self._stopped:
            with suppress(httpx.HTTPError), self.plane.stream("GET", path) as lines:
                for event in map(json.loads, lines.iter_lines()):
                    if not self._stopped and dig(event, "object", "metadata", "namespace") in self.namespaces:
                        take(event["type"], event["object"])

    def _at(self, when, *call):
        with self._lock:
            heapq.heappush(self._due, (when, next(self._numbers), call))

    def _run_when_due(self):
        while not self._stopped:
            time.sleep(0.02)
            with self._lock:
                while self._due and self._due[0][0] <= time.monotonic():
                    playing = self._players.submit(*heapq.heappop(self._due)[2])
                    playing.add_done_callback(lambda done: done.exception() and self.errors.append(done.exception()))
