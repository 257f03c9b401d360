"""Tunes TPC-H queries on real local Spark: `auto` against Optuna's samplers, random search and a rule of thumb.

It takes over an hour, and waits whenever the machine is busy. Run it again to resume. The last line is JSON.
"""

import argparse
import json
import statistics
import sys
from functools import partial
from pathlib import Path

import numpy as np
import plots
from live_runs import Bench
from peers import optuna_search

from sparktune.api.trial import Role, TrialSpec
from sparktune.tuning.decide import next_action
from sparktune.tuning.study import Study

sys.path.insert(0, str(Path(__file__).parents[1]))
from testbed.simulation import strategy_of

QUERIES = ("q3", "q13", "q18")
PEERS = tuple(optuna_search.SAMPLERS)
NEAR = 1.03


def tune(bench, query, seed, tuner):
    """The baseline and the steps. `auto` has only its starting model, and pays for its event logs."""
    ours = tuner == "auto"
    suggest = strategy_of() if ours else partial(optuna_search.suggest, tuner)
    study = Study(bench.plan(query, seed), [])
    while isinstance(action := next_action(study, suggest), TrialSpec) and action.role != Role.CONFIRMATION:
        study = Study(study.plan, [*study.trials, bench.run(study, action, seed, look_inside=ours)])
    return study


def answer(tuner, study):
    return study.incumbent if tuner == "auto" else study.best


def rule_of_thumb(plan):
    """Spark's tuning guide: two or three tasks a core, Kryo, and memory enough not to spill."""
    return {
        "spark.sql.shuffle.partitions": str(2 * plan.baseline.slots),
        "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
        "spark.driver.memory": "4096m",
    }


def remeasure(bench, query, answers, rounds):
    """Each answer's time over the baseline's. A round runs them all, in an order of its own."""
    study, seconds = Study(bench.plan(query, 0), []), {name: [] for name in answers}
    for round_number in range(rounds):
        for place in np.random.default_rng(round_number).permutation(len(answers)):
            name = list(answers)[place]
            spec = TrialSpec(number=0, role=Role.CONFIRMATION, settings=answers[name])
            status = bench.run(study, spec, ["again", round_number]).status
            seconds[name].append(None if status.cause else status.seconds)
    # An answer that fails would be withdrawn, which leaves the user with the baseline.
    means = {
        name: statistics.geometric_mean(seconds["baseline"] if None in each else each) for name, each in seconds.items()
    }
    return {name: mean / means["baseline"] for name, mean in means.items()}


def seconds_to_reach(study, result, goal):
    """Our tuning time until a trial is as good as `goal`, or None.

    Trials are put on the scale of the fresh runs through our answer's own trial. That one was lucky by
    construction, so earlier trials look worse than they were.
    """
    spent, scale = 0, result / study.incumbent.status.seconds
    for trial in study.trials:
        spent += trial.status.wall_seconds
        if result <= goal and study.eligible(trial) and trial.status.seconds * scale <= goal:
            return spent
    return None


def tuning_seconds(study):
    return sum(trial.status.wall_seconds for trial in study.trials)


def best_so_far(study):
    times = [trial.status.seconds if study.eligible(trial) else np.inf for trial in study.trials]
    return np.minimum.accumulate(times) / times[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path(".bench/live"), help="for the data and the runs so far")
    parser.add_argument("--scale", type=float, default=0.5, help="TPC-H's scale factor")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=2, help="fresh runs of each final answer")
    parser.add_argument("--plot", type=Path)
    args = parser.parse_args()
    bench, tuners = Bench(args.folder, args.scale, args.steps), ("auto", *PEERS)
    cases = [(query, seed) for seed in range(args.seeds) for query in QUERIES]
    studies = {(tuner, *case): tune(bench, *case, tuner) for case in cases for tuner in tuners}
    results = {}
    for query in QUERIES:
        answers = {key: answer(key[0], study).spec.settings for key, study in studies.items() if key[1] == query}
        fresh = remeasure(
            bench, query, answers | {"baseline": {}, "rule": rule_of_thumb(bench.plan(query, 0))}, args.rounds
        )
        results |= {key: fresh[key] for key in answers} | {
            ("rule", query, seed): fresh["rule"] for seed in range(args.seeds)
        }
    overall = {name: statistics.geometric_mean(results[name, *case] for case in cases) for name in (*tuners, "rule")}
    for name, ratio in overall.items():
        by_query = (statistics.geometric_mean(results[name, *case] for case in cases if case[0] == q) for q in QUERIES)
        own = [study for key, study in studies.items() if key[0] == name]
        spending = own and (
            f"tuning {statistics.mean(map(tuning_seconds, own)):.0f} s, "
            f"{statistics.mean(len(answer(name, study).spec.settings) for study in own):.1f} settings changed"
        )
        print(
            f"{name:7} {ratio:.3f} of the baseline's time",
            *(f"{each:.3f}" for each in by_query),
            spending or "",
            sep="   ",
        )
    peer = min(PEERS, key=overall.get)
    reached = [seconds_to_reach(studies["auto", *c], results["auto", *c], NEAR * results[peer, *c]) for c in cases]
    # A tuning that never came near is charged all of its time.
    ours = sum(seconds or tuning_seconds(studies["auto", *case]) for seconds, case in zip(reached, cases, strict=True))
    logs = np.log([results["auto", *case] / results[peer, *case] for case in cases])
    if args.plot:
        curves = {name: np.exp(np.log([best_so_far(studies[name, *c]) for c in cases]).mean(axis=0)) for name in tuners}
        plots.save(args.plot, {"TPC-H on local Spark": curves}, "Step", "Best single run over the baseline's")
    figures = {
        "best_peer": peer,
        "result_ratio": round(float(np.exp(logs.mean())), 3),
        "result_error": round(float(logs.std(ddof=1) / len(logs) ** 0.5), 3),
        "time_ratio": round(ours / sum(tuning_seconds(studies[peer, *case]) for case in cases), 3),
        "reached": f"{sum(map(bool, reached))}/{len(cases)}",
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
