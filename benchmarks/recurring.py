"""A policy in Tune mode over the first 40 runs of simulated jobs, and its webhook against a real API server.

The jobs are models of published measurements: see docs/benchmarks.md. The last line is JSON.
"""

import argparse
import json
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from sparktune.search.config import RANKING

sys.path.insert(0, str(Path(__file__).parents[1]))
import numpy as np
import traced_jobs
from measured_jobs import MeasuredJob, read_tasks

from sparktune.api.trial import Cause
from testbed import ROOT, eventually
from testbed.production import Production, Ran, cost_of
from testbed.scheduler import Scheduler, policy_manifest
from testbed.scripted_spark import Script, ScriptedSpark
from testbed.servers import ControlPlane, Operator
from testbed.simulation import APPLICATION

RUNS = 40
STARTS = {"median": (0.45, 0.55), "good": (0, 0.05)}
"""Where the user's own settings rank by cost, among the measured ones."""
ADMISSIONS = 400


def draw_days(rng):
    """Each run's work, and the factors by which that work and chance stretch its time."""
    days = np.arange(RUNS)
    weekly = np.exp(rng.normal(0, rng.uniform(0.05, 0.2), 7)) * np.where(np.arange(7) < 5, 1, rng.uniform(0.5, 1))
    works = weekly[(days + rng.integers(7)) % 7] * np.exp(rng.uniform(0, 0.015) * days + rng.normal(0, 0.05, RUNS))
    outliers = np.where(rng.random(RUNS) < 0.03, rng.uniform(1.2, 2, RUNS), 1)
    return works, works ** rng.uniform(0.5, 1), outliers * np.exp(rng.normal(0, rng.uniform(0.02, 0.06), RUNS))


def history(job, start, rng):
    """Each run's cost and whether it regressed, with the policy and without. Both have the same inputs and luck."""
    own = job.by_cost[int(rng.uniform(*STARTS[start]) * len(job.by_cost))]
    works, usual, luck = draw_days(rng)
    dice, tells_work = rng.random(RUNS), rng.random() < 0.8
    production = Production(job.application(own), parameters=job.parameters(own))
    base_seconds, base_risk = job.outcome(own)
    rows = []
    for day in range(RUNS):
        run, untuned = production.begin(), base_seconds * usual[day] * luck[day]
        seconds, risk = job.outcome(own | run.settings)
        ran = Ran(
            seconds * usual[day] * luck[day], Cause.JOB_ERROR if dice[day] < risk else None, works[day] * tells_work
        )
        production.end(run, lambda _, ran=ran: ran)
        base_cost, bound = cost_of(production.plan.original, untuned), RANKING.regression * base_seconds * usual[day]
        # A failed run is paid for in full, and so is its rerun with the user's own settings.
        cost, base_failed = run.status.cost + base_cost * run.failed, dice[day] < base_risk
        rows.append(
            [cost, base_cost * (1 + base_failed), run.failed or ran.seconds > bound, base_failed or untuned > bound]
        )
    cost, base_cost, regressed, base_regressed = np.sum(rows, axis=0)
    good, last = production.history.progress.good.settings, job.outcome(own | production.history.progress.good.settings)
    true_ratio = production.plan.price_ratio(good) * last[0] / base_seconds
    claimed = production.history.saved / (production.history.saved + production.history.cost)
    return (
        1 - cost / base_cost,
        (regressed - base_regressed) / RUNS,
        1 - true_ratio,
        bool(good) and true_ratio >= 1,
        claimed,
    )


def simulate(folder, histories, seed):
    files, results = read_tasks(folder), {}
    job_of = cache(lambda file, task: MeasuredJob(files[file][task]))
    for start in STARTS:
        rows = []
        for number in range(histories // 2):
            file, rng = number % len(files), np.random.default_rng([seed, number, start == "good"])
            rows.append(history(job_of(file, int(rng.integers(len(files[file])))), start, rng))
        results[start] = saving, regressions, final, false_wins, claimed = np.array(rows, dtype=float).T
        by_file = " ".join(f"{saving[file :: len(files)].mean():.1%}" for file in range(len(files)))
        print(
            f"From {start} settings: saved {saving.mean():.1%} ±{saving.std() / len(saving) ** 0.5:.1%} "
            f"(by file {by_file}; worst {saving.min():.1%}; the status said {claimed.mean():.1%}), "
            f"regressions {regressions.mean():.1%}, the last good settings save {final.mean():.1%}, "
            f"{false_wins.sum():.0f} of {len(saving)} are no better than the user's own",
            flush=True,
        )
    return {
        "saving": round(results["median"][0].mean(), 3),
        "saving_from_good": round(results["good"][0].mean(), 3),
        "measured_regression_rate": round(np.mean([each[1] for each in results.values()]), 4),
    }


def simulate_traces(folder, histories, seed, profiled, steady):
    jobs, rows = traced_jobs.read(folder), []
    for number in range(histories):
        rng = np.random.default_rng([seed, number, 2])
        job = jobs[number % len(jobs)]
        days = draw_days(rng)
        rows.append(traced_jobs.history(job, np.ones_like(days) if steady else days, rng, profiled))
    runs, reachable, final, saving, claimed, regressions, failures, false_wins = np.array(rows, dtype=float).T
    runs = runs[worthwhile := reachable >= traced_jobs.WORTHWHILE]
    print(
        f"On traces: {len(runs)} of {histories} histories can save {reachable[worthwhile].mean():.1%}, and end at "
        f"{final[worthwhile].mean():.1%}. {(runs <= 8).mean():.0%} of those have most of it by run 8, and "
        f"{(runs > RUNS).mean():.0%} never. All saved {saving.mean():.1%} (the status said {claimed.mean():.1%}), "
        f"and {false_wins.sum():.0f} end no better than the user's own. The traces cannot fail.",
        flush=True,
    )
    return {
        "runs_to_most_saving": float(np.median(runs)),
        "regression_rate": round(regressions.mean(), 4),
        "failed_rate": round(failures.mean(), 4),
    }


def webhook_p99_ms():
    """Of whole create requests that were changed, ten a second, while the operator follows the runs that they make."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        plane = ControlPlane(Path(folder), stack)
        spark = ScriptedSpark(plane, stack, follows_trials=False)
        stack.callback(Operator(plane).kill)
        plane.kubectl.apply("default", policy_manifest(mode="Tune", objective={"deadline": "10m"}))
        jobs = [Scheduler(spark, "default", APPLICATION, f"job{number}") for number in range(20)]
        for job in jobs:
            job.run(lambda _: Script(100))
        eventually(lambda: jobs[-1].create(dry_run=True)["metadata"].get("annotations"), "the webhook")
        times = []
        for number in range(ADMISSIONS):
            time.sleep(0.1)
            began = time.perf_counter()
            run = jobs[number % len(jobs)].create()
            times.append(time.perf_counter() - began)
            assert run["metadata"].get("annotations"), "the webhook did not answer in time"
    print(f"Creating a changed run takes {1000 * np.median(times):.1f} ms at the median.")
    return round(1000 * float(np.percentile(times, 99)), 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared/measured-runs", help="a folder of CSV files")
    parser.add_argument("--histories", type=int, default=120)
    parser.add_argument("--traces", type=Path, default=ROOT.parent / "shared/scaling-traces")
    parser.add_argument("--traced-histories", type=int, default=88)
    parser.add_argument("--no-profiles", action="store_true", help="play the traces without the runs' profiles")
    parser.add_argument("--steady", action="store_true", help="play the traces with one input and no noise")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-webhook", action="store_true")
    args = parser.parse_args()
    if args.histories and not list(args.data.glob("*.csv")):
        parser.error(f"there are no measurements in {args.data}: pass --data")
    if args.traced_histories and not list(args.traces.glob("*.jsonl.gz")):
        parser.error(f"there are no traces in {args.traces}: pass --traces")
    figures = simulate(args.data, args.histories, args.seed) if args.histories else {}
    if args.traced_histories:
        figures |= simulate_traces(args.traces, args.traced_histories, args.seed, not args.no_profiles, args.steady)
    print(json.dumps(figures | ({} if args.no_webhook else {"webhook_p99_ms": webhook_p99_ms()})))


if __name__ == "__main__":
    main()
