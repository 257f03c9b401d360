"""The real operator, API server and Prometheus with 200 jobs at once, and then 2,000. Spark's runs are scripted.

Each job has a baseline and one step by `auto`, of one to two minutes each. The last line is JSON.
"""

import argparse
import json
import random
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import numpy as np
import psutil

from sparktune.spark.documents import merge
from testbed import eventually
from testbed.scheduler import RESOURCES
from testbed.scripted_spark import APPLICATIONS, Script, ScriptedSpark
from testbed.servers import ControlPlane, Operator, start_prometheus
from testbed.simulation import APPLICATION

NAMESPACES = 10
RUN_SECONDS = (60, 120)
QUIET_SECONDS = 10
TEMPLATE = merge(APPLICATION, {"executor": {"instances": 1}})


class Runs:
    """Starts each trial's pods when it is created, and ends them when its time is up."""

    def __init__(self, plane, stack):
        self._plane, self._spark = plane, ScriptedSpark(plane, stack, follows_trials=False)
        self._players, self._due, self._ended_at, self._seen = ThreadPoolExecutor(4), {}, {}, set()
        self.reactions, self.ended, self._stopped = [], 0, False
        stack.callback(setattr, self, "_stopped", True)
        for work in (self._watch, self._end_when_due):
            threading.Thread(target=work, daemon=True).start()

    def _watch(self):
        while not self._stopped:
            with (
                suppress(Exception),
                self._plane.stream("GET", f"{APPLICATIONS}/sparkapplications?watch=1") as events,
            ):
                for event in map(json.loads, events.iter_lines()):
                    if event["type"] == "ADDED" and event["object"]["metadata"]["uid"] not in self._seen:
                        self._begin(event["object"])

    def _begin(self, app):
        self._seen.add(app["metadata"]["uid"])
        job = app["metadata"]["labels"]["sparktune.dev/job"]
        if job in self._ended_at:
            self.reactions.append(time.monotonic() - self._ended_at[job])
        seconds = round(random.Random(job).uniform(*RUN_SECONDS))
        started = self._players.submit(self._spark.play, app, Script(0, "RUNNING"))
        started.add_done_callback(lambda _: self._due.setdefault(job, (time.monotonic() + seconds, app, seconds)))

    def _end_when_due(self):
        while not self._stopped:
            time.sleep(0.05)
            for job in [job for job, (due, _, _) in list(self._due.items()) if due <= time.monotonic()]:
                self._players.submit(self._end, job, *self._due.pop(job)[1:])

    def _end(self, job, app, seconds):
        self._ended_at[job] = time.monotonic()
        self._spark.play(app, Script(seconds))
        self.ended += 1


def measure(jobs):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        plane = ControlPlane(Path(folder), stack)
        prometheus, runs = start_prometheus(Path(folder), stack), Runs(plane, stack)
        for number in range(NAMESPACES):
            plane.http.post("/api/v1/namespaces", json={"metadata": {"name": f"team-{number}"}})
        operator = Operator(plane, prometheus={"url": prometheus}, maxRunningTrials=0, pendingTimeout="1h")
        stack.callback(operator.kill)
        main, peak_rss = psutil.Process(operator.process.pid), 0

        def cpu_seconds():
            return sum(sum(each.cpu_times()[:2]) for each in (main, *main.children(recursive=True)))

        def create(name, namespace, **spec):
            spec = {"workload": {"template": TEMPLATE, "safeToRerun": True}, "budget": {"steps": 1}} | spec
            body = {"apiVersion": "sparktune.dev/v1alpha1", "kind": "SparkTuningJob", "metadata": {"name": name}}
            plane.http.post(
                f"{RESOURCES}/namespaces/{namespace}/sparktuningjobs", json=body | {"spec": spec}
            ).raise_for_status()

        def all_finished():
            nonlocal peak_rss
            peak_rss = max(peak_rss, sum(each.memory_info().rss for each in (main, *main.children(recursive=True))))
            return operator.count("sparktune_jobs_finished_total") >= jobs

        began, spent_before = time.monotonic(), cpu_seconds()
        for number in range(jobs):
            create(f"job-{number}", f"team-{number % NAMESPACES}")
        eventually(all_finished, "the jobs", seconds=3600 + 2 * jobs, pause=2)
        trials = operator.count("sparktune_trials_total")
        figures = {
            "jobs": jobs,
            "trials": round(trials),
            "errors": round(operator.count("sparktune_reconcile_errors_total")),
            "seconds": round(time.monotonic() - began),
            "reaction_median_s": round(float(np.median(runs.reactions)), 2),
            "reaction_p95_s": round(float(np.percentile(runs.reactions, 95)), 2),
            "rss_mib": round(peak_rss / 2**20),
            "cpu_ms_a_trial": round(1000 * (cpu_seconds() - spent_before) / trials),
        }
        time.sleep(QUIET_SECONDS)
        passes = operator.count("sparktune_reconcile_seconds_count")
        time.sleep(QUIET_SECONDS)
        figures["passes_once_finished"] = round(operator.count("sparktune_reconcile_seconds_count") - passes)
    print(json.dumps(figures), flush=True)
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, nargs="+", default=[200, 2000])
    measured = list(map(measure, parser.parse_args().jobs))
    few, many = measured[0], measured[-1]
    growth = round(many["cpu_ms_a_trial"] / few["cpu_ms_a_trial"], 2)
    print(json.dumps({"reaction_p95_s": few["reaction_p95_s"], "rss_mib": few["rss_mib"], "growth": growth}))


if __name__ == "__main__":
    main()
