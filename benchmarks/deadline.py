"""A policy with a deadline, over 60 runs of simulated jobs whose input triples. The last line is JSON."""

import argparse
import json
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from sparktune.analysis.stored_profile import stored_metrics
from sparktune.spark.documents import merge

sys.path.insert(0, str(Path(__file__).parents[1]))
from testbed.production import Production, Ran, cost_of
from testbed.scheduled_run import StagePlan, profile_of
from testbed.simulation import APPLICATION, application_of

RUNS, DEADLINE, GROWTH, MET = 60, 1800, 3, 0.95
WAVES, INPUT_MIB = 6, 50_000
CASES = {"neither": (False, False), "work": (False, True), "profiles": (True, False), "both": (True, True)}
"""Whether runs have profiles, and whether they say at admission how much work they have."""


@dataclass(frozen=True)
class Job:
    """Some time is fixed. The rest grows with the input, and falls with executors, if less than in proportion."""

    fixed_seconds: float
    executors: int
    scaling: float
    inputs: np.ndarray
    luck: np.ndarray

    @classmethod
    def drawn(cls, rng):
        """At first it takes 80% of its deadline on its heaviest weekday."""
        days = np.arange(RUNS)
        weekly = np.exp(rng.normal(0, rng.uniform(0, 0.1), 7))
        inputs = GROWTH ** (days / (RUNS - 1)) * (weekly / weekly.max())[days % 7]
        outliers = np.where(rng.random(RUNS) < 0.01, rng.uniform(1.2, 1.6, RUNS), 1)
        luck = outliers * np.exp(rng.normal(0, rng.uniform(0.02, 0.05), RUNS))
        return cls(rng.uniform(0.05, 0.4) * DEADLINE, int(rng.integers(4, 21)), rng.uniform(0.6, 1), inputs, luck)

    def seconds(self, executors, work):
        stretchy = (0.8 * DEADLINE - self.fixed_seconds) * work * (self.executors / executors) ** self.scaling
        return self.fixed_seconds + stretchy

    def ran(self, app, work, luck, profiled, tells_work):
        """Its profile is one stage of equal tasks in whole waves. The fixed time is the driver's."""
        seconds, metrics = self.seconds(app.executors, work) * luck, None
        if profiled:
            tasks = WAVES * app.slots
            stage = StagePlan(
                [(seconds - self.fixed_seconds * luck) / WAVES] * tasks,
                mib=INPUT_MIB * work / tasks,
                operators=["HadoopRDD"],
            )
            metrics = stored_metrics(profile_of([stage], executors=app.executors, cores=app.cores_per_jvm))
        return Ran(seconds, work=work if tells_work else None, metrics=metrics)

    def sized_for_peak(self):
        """In hindsight, the fewest executors that are in time on the largest input, as often as is asked of us."""
        unlucky = np.quantile(self.luck, MET)
        return next(n for n in range(1, 10_000) if self.seconds(n, self.inputs.max()) * unlucky <= DEADLINE)


def sized(executors):
    return merge(APPLICATION, {"executor": {"instances": executors}})


def history(job, profiled, tells_work):
    objective, limits = {"minimize": "cost", "deadline": f"{DEADLINE}s"}, {"cores": 1000, "memory": "4Ti"}
    production, peak = Production(sized(job.executors), objective=objective, limits=limits), job.sized_for_peak()
    rows = []
    for work, luck in zip(job.inputs, job.luck, strict=True):
        run = production.run(
            partial(job.ran, work=work, luck=luck, profiled=profiled, tells_work=tells_work),
            work if tells_work else None,
        )
        executors = int(run.settings.get("spark.executor.instances", job.executors))
        at_peak = cost_of(application_of(sized(peak)), job.seconds(peak, work) * luck)
        untuned_met = job.seconds(job.executors, work) * luck <= DEADLINE
        # No controller can beat the fewest executors that each run needed, had it known the run's time beforehand.
        fewest = next((n for n in range(1, peak) if job.seconds(n, work) * luck <= DEADLINE), peak)
        bound = cost_of(application_of(sized(fewest)), job.seconds(fewest, work) * luck)
        rows.append([run.status.seconds <= DEADLINE, untuned_met, executors / peak, run.status.cost, bound, at_peak])
    met, untuned_met, share, cost, bound, at_peak = np.mean(rows, axis=0)
    return met, untuned_met, share, cost / at_peak, bound / at_peak


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    args = parser.parse_args()
    jobs = [Job.drawn(np.random.default_rng([args.seed, number])) for number in range(args.jobs)]
    names = ("met_rate", "untuned_met_rate", "executors_ratio", "cost_ratio", "clairvoyant_cost_ratio")
    figures = {}
    for case in args.cases:
        means = np.mean([history(job, *CASES[case]) for job in jobs], axis=0)
        figures[case] = dict(zip(names, means.round(3).tolist(), strict=True))
        print(case, figures[case], flush=True)
    print(json.dumps(figures[args.cases[-1]] | {"cases": figures}))


if __name__ == "__main__":
    main()
