"""Runs `deepcat` on misconfigured jobs on real local Spark, with the job's twin and without it.

Each result is the best of its steps, with no proof. It is then timed afresh, beside the baseline and the known fix. The
machine must be idle. Run it again to resume. The last line is JSON.
"""

import json
import math
import statistics
import time

from live_runs import Bench, parser_for, read_jobs
from local_logs import JOBS

from sparktune.search.deepcat import DeepCat
from sparktune.search.experience import ExperienceStore

SHARED_JOBS = JOBS.parents[2] / "shared" / "misconfigured-jobs" / "jobs"


class WithoutTwin(DeepCat):
    enough_runs = 0


def tune(bench, strategy, steps, seed):
    """Returns the study, and the longest time that a step took to choose. The first step includes the training."""
    waits = [0.0]

    def suggest(request):
        started = time.perf_counter()
        suggestion = strategy(ExperienceStore()).suggest(request)
        waits.append(time.perf_counter() - started)
        return suggestion

    study = bench.search(bench.study(steps, seed, "deepcat"), suggest)
    if not study.baseline:
        raise SystemExit(f"the baseline of {bench.name} failed: {study.trials[-1].status.message}")
    return study, max(waits)


def timed(bench, arms, repeats):
    """Arms with the same settings share their runs. One that fails would be withdrawn, and counts as the baseline."""
    names, runs = list(arms), {name: [] for name in arms}
    for repeat in range(repeats):
        first = repeat % len(names)  # rotated, so that drift favours none
        for name in names[first:] + names[:first]:
            runs[name].append(bench.fresh_seconds(arms[name], repeat))
    return {name: statistics.median(runs["base"] if None in each else each) for name, each in runs.items()}


def main():
    parser = parser_for(__doc__, SHARED_JOBS if SHARED_JOBS.is_dir() else JOBS, "every job that has a known fix")
    parser.add_argument("--steps", type=int, default=5)
    parser.add_argument("--repeats", type=int, default=1, help="fresh runs of each result")
    args, rows, training, steps = parser.parse_args(), [], [], []
    for job in read_jobs(args.jobs, args.names):
        bench = Bench(job, args.scale, args.cache)
        for seed in range(args.seeds):
            study, seconds = tune(bench, DeepCat, args.steps, seed)
            found, plain = study.incumbent, tune(bench, WithoutTwin, args.steps, seed)[0].incumbent
            arms = {"base": {}, "twin": found.settings, "fixed": job.fixed, "without": plain.settings}
            row = timed(bench, arms, args.repeats)
            rows += [row] if job.fixed else []
            training.append(seconds)
            steps.append(len(study.trials) - 1)
            print(f"{bench.name:18}", *(f"{arm} {each:.1f} s" for arm, each in row.items()), sep="  ")
            print(f"    {steps[-1]} steps, {seconds:.1f} s of training, {len(plain.settings)} changes without the twin")
            for key, value in found.settings.items():
                print(f"    {key}={value}: {found.spec.reasons.get(key, '')}", flush=True)
    gain = {arm: sum(math.log(row["base"] / row[arm]) for row in rows) for arm in ("twin", "without", "fixed")}
    share = {arm: round(each / gain["fixed"], 3) if gain["fixed"] > 0 else None for arm, each in gain.items()}
    print(f"No result went through a proof. Each time is the median of {args.repeats} fresh runs.")
    figures = {"gain_share": share["twin"], "gain_share_without_twin": share["without"]}
    print(
        json.dumps(figures | {"training_seconds": round(max(training), 1), "steps": round(statistics.mean(steps), 1)})
    )


if __name__ == "__main__":
    main()
