"""Plays a recurring job from measured task times. docs/benchmarks.md says what is measured and what is assumed."""

import gzip
import json
import runpy
from collections import defaultdict
from dataclasses import replace
from functools import cache

import numpy as np

from sparktune.analysis.stored_profile import stored_metrics
from sparktune.search.config import RANKING
from sparktune.spark.catalogue import INSTANCES
from sparktune.spark.documents import merge
from testbed.production import Production, Ran, cost_of
from testbed.scheduled_run import StagePlan, profile_of
from testbed.simulation import APPLICATION, plan_for

MOST_SAVING, WORTHWHILE = 0.8, 0.1
LEAST_OWN_EXECUTORS = 20


class TracedJob:
    def __init__(self, runs, seconds_of):
        self._runs, self.sizes = runs, sorted(runs)
        self._scheduled = cache(lambda size, executors: seconds_of(runs[size]["stages"], executors))
        self.seconds = cache(self._seconds)

    def _seconds(self, executors):
        """The tasks of the measured sizes on either side are scheduled on these executors, and weighted by nearness."""
        below, above = max(n for n in self.sizes if n <= executors), min(n for n in self.sizes if n >= executors)
        logs = [np.log(self._scheduled(size, executors)) for size in (below, above)]
        return float(np.exp(np.interp(np.log(executors), np.log([below, above]), logs)))

    def _stages(self, size, stretch):
        return [
            StagePlan([stretch * ms / 1000 for ms in stage["task_ms"]], stage["parents"], mib=0, operators=["RDD"])
            for stage in self._runs[size]["stages"]
        ]

    def metrics(self, executors, seconds):
        """The run has the tasks of the nearest measured size, stretched so that it takes `seconds`."""
        nearest = min(self.sizes, key=lambda size: abs(np.log(size / executors)))
        stages = self._stages(nearest, seconds / self._scheduled(nearest, executors))
        return stored_metrics(profile_of(stages, executors=executors))


def read(folder):
    """The folder's own scheduler gives the truth."""
    jobs, seconds_of = defaultdict(dict), runpy.run_path(folder / "scaling.py")["seconds_of"]
    for file in sorted(folder.glob("*.jsonl.gz")):
        for run in map(json.loads, gzip.decompress(file.read_bytes()).splitlines()):
            jobs[run["job"], run["size"]][run["slots"]] = run
    return [TracedJob(jobs[key], seconds_of) for key in sorted(jobs)]


def history(job, days, rng, profiled):
    own, tells_work = int(rng.choice([size for size in job.sizes if size >= LEAST_OWN_EXECUTORS])), rng.random() < 0.8
    application = merge(APPLICATION, {"executor": {"instances": own, "cores": 1}})
    # The traces say nothing of any other setting.
    parameters = {key: {"pinned": True} for key in plan_for(application).space.parameters}
    production = Production(application, parameters=parameters | {INSTANCES: {"min": job.sizes[0], "max": own}})

    def saving(executors):
        return 1 - production.plan.price_ratio({INSTANCES: str(executors)}) * job.seconds(executors) / job.seconds(own)

    in_time = (n for n in range(job.sizes[0], own + 1) if job.seconds(n) <= RANKING.max_slowdown * job.seconds(own))
    reachable, rows = max(map(saving, in_time)), []
    for work, usual, luck in zip(*days, strict=True):
        run = production.begin()
        confirmed = saving(int(production.history.progress.good.settings.get(INSTANCES, own)))
        executors, untuned = int(run.settings.get(INSTANCES, own)), job.seconds(own) * usual * luck
        ran = Ran(job.seconds(executors) * usual * luck, work=work * tells_work)
        # Nothing reads the profiles of a resting job, and writing them takes most of the time.
        if profiled and not production.history.progress.converged:
            ran = replace(ran, metrics=job.metrics(executors, ran.seconds))
        production.end(run, lambda _, ran=ran: ran)
        bound = RANKING.regression * job.seconds(own) * usual
        regressed = int(ran.seconds > bound) - int(untuned > bound)
        rows.append([confirmed, run.status.cost, cost_of(production.plan.original, untuned), regressed, run.failed])
    confirmed, cost, base_cost, regressed, failed = np.array(rows).T
    # It must be confirmed, and stay in force for a week or to the end.
    most = confirmed >= MOST_SAVING * reachable
    runs = next((day + 1 for day in range(len(most)) if most[day : day + 7].all()), len(most) + 1)
    stored = production.history
    claimed, false_win = (
        stored.saved / (stored.saved + stored.cost),
        bool(stored.progress.good.settings) and confirmed[-1] <= 0,
    )
    return (
        runs,
        reachable,
        confirmed[-1],
        1 - cost.sum() / base_cost.sum(),
        claimed,
        regressed.mean(),
        failed.mean(),
        false_win,
    )
