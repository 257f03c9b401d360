"""Counts the runs that Optuna's samplers need to reach the result of `auto`, on misconfigured jobs on real local Spark.

Each sampler starts from the baseline, searches a space that holds the known fix, has slow runs cut off as ours are, and
pays for neither event logs nor a proof. One lucky run near our result is enough for it. Every count includes the
baseline. The machine must be idle. Run it again to resume. The last line is JSON.
"""

import json
import statistics

from live_runs import Bench, parser_for, read_jobs
from local_logs import JOBS
from peers import optuna_search

from sparktune.api.trial import Role
from sparktune.search.auto import Auto
from sparktune.search.experience import ExperienceStore

NEAR = 1.05


def ours(bench, steps, seed):
    """Returns the study, the published settings and their time. The proof's runs were not picked for being fast."""
    study, result = bench.run_to_end(bench.study(steps, seed), Auto(ExperienceStore()).suggest)
    if not study.baseline:
        raise SystemExit(f"the baseline of {bench.name} failed: {result.message}")
    runs = [trial for trial in study.trials if trial.settings == result.settings and trial.status.measured]
    proof = [trial for trial in runs if trial.role == Role.CONFIRMATION]
    return study, result.settings, statistics.median(trial.status.seconds for trial in proof or runs)


def peer(bench, sampler, cap, seed, goal):
    """Returns the runs that it took to reach `goal`, or None. The baseline reaches it if we changed nothing."""

    def reached(study):
        return bool(study.best and (goal is None or study.best.status.seconds <= goal))

    def suggest(request):
        wide = request.reaching(bench.job.fixed)
        if barred := wide.plan.violations(bench.job.fixed, wide.evidence):
            raise SystemExit(f"Optuna could not try the known fix of {bench.name}: {barred[0]}")
        return optuna_search.suggest(sampler, wide)

    study = bench.study(cap - 1, seed)
    study = bench.search(study, suggest, lambda study: reached(study) or len(study.trials) >= cap, logs=False)
    return len(study.trials) if reached(study) else None


def main():
    parser = parser_for(__doc__, JOBS, "every job that has a known fix")
    parser.add_argument("--cap", type=int, default=10, help="the most runs that a tuner may search with")
    args = parser.parse_args()
    jobs, searched, proven = read_jobs(args.jobs, args.names), [], []
    needed = {sampler: [] for sampler in optuna_search.SAMPLERS}
    for job in jobs:
        bench = Bench(job, args.scale, args.cache)
        for seed in range(args.seeds):
            study, settings, seconds = ours(bench, args.cap - 1, seed)
            searched.append(sum(trial.role != Role.CONFIRMATION for trial in study.trials))
            proven.append(len(study.trials))
            print(f"{bench.name}: from {study.baseline.status.seconds:.1f} s to {seconds:.1f} s with {settings}")
            print(f"    auto: {searched[-1]} runs, and {proven[-1]} with the proof", flush=True)
            for sampler, counts in needed.items():
                counts.append(peer(bench, sampler, args.cap, seed, NEAR * seconds if settings else None))
                outcome = f"{counts[-1]} runs" if counts[-1] else f"did not get there, and is charged {args.cap} runs"
                print(f"    {sampler}: {outcome}", flush=True)
    charged = {sampler: sum(count or args.cap for count in counts) for sampler, counts in needed.items()}
    best = min(charged, key=charged.get)
    if capped := needed[best].count(None):
        print(f"{best} was charged the cap in {capped} of {len(proven)} tunings, so the ratios are lower bounds.")
    figures = {
        "run_ratio": round(charged[best] / sum(searched), 2),
        "run_ratio_with_proof": round(charged[best] / sum(proven), 2),
        "best_peer": best,
        "peer_runs": round(charged[best] / len(proven), 1),
        "runs": round(statistics.mean(searched), 1),
        "runs_with_proof": round(statistics.mean(proven), 1),
        "peer_capped": f"{capped}/{len(proven)}",
        "cap": args.cap,
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
