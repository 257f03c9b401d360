"""The DeepCAT paper's experiments, replayed on its authors' measurements. The last line is JSON.

A tuner trains on three quarters of a workload's runs, then takes five steps among the rest, from the median.
Every figure is a geometric mean over workloads and seeds, and every comparison is paired.
"""

import argparse
import copy
import csv
import json
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import plots
import torch
from peers.cdbtune import CDBTune
from peers.ottertune import OtterTune
from replayed_deepcat import Cube, reward, screened
from threadpoolctl import threadpool_limits

from sparktune.cli.measured_csv import read_measured
from sparktune.search.measured import experience_of
from sparktune_rl.deepcat import DeepCAT, DeepCATConfig
from sparktune_rl.replay import Transition

STEPS, UPDATES = 5, 2000
CHECKPOINTS = list(range(400, 3601, 400))
BETAS = (0.1, 0.3, 0.5, 0.6, 0.7, 0.9)
THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5)
CONVERGED = 1.02
PAPER = DeepCATConfig()
NO_TWIN_Q = -np.inf


@dataclass(frozen=True)
class Step:
    transition: Transition
    seconds: float
    failed: bool


@cache
def tasks_of(path):
    """Returns each task's runs in order. A state is the load that was measured just before a run."""
    measured, _ = read_measured(path)
    with path.open(newline="") as file:
        loads = [
            [float(value) for name, value in row.items() if name.startswith("load.")] for row in csv.DictReader(file)
        ]
    states = {run.uid: np.log1p(load or [0]) for run, load in zip(measured, loads, strict=True)}
    cube, tasks = Cube([run.settings for run in measured]), {}
    for task in dict.fromkeys(run.task for run in measured):
        runs = experience_of(run for run in measured if run.task == task)
        triples = zip(runs, [*runs[1:], runs[-1]], cube.encode([run.settings for run in runs]), strict=True)
        tasks[task] = [
            Step(Transition(states[run.uid], action, reward(run), states[following.uid]), run.seconds, run.failed)
            for run, following, action in triples
        ]
    return tasks


def split(steps, seed):
    shuffled = [steps[place] for place in np.random.default_rng(seed).permutation(len(steps))]
    return shuffled[len(steps) // 4 :], shuffled[: len(steps) // 4]


def without_load(steps):
    blank = np.zeros_like(steps[0].transition.state)
    return [replace(step, transition=step.transition._replace(state=blank, next_state=blank)) for step in steps]


def trained(history, seed, updates=UPDATES, learner=DeepCAT, **config):
    first = history[0].transition
    agent = learner(len(first.state), len(first.action), seed, *([replace(PAPER, **config)] if config else []))
    agent.train([step.transition for step in history], updates)
    return agent


def play(candidates, pick, tell):
    """Returns the best time found and the mean time of a step, both divided by the best candidate's time.

    A failed run counts as taking at least the median time.
    """
    finished = sorted((step for step in candidates if not step.failed), key=lambda step: step.seconds)
    tried = [current := finished[len(finished) // 2]]
    left = [step for step in candidates if step is not current]
    for _ in range(STEPS):
        tell(tried[-1].transition)
        tried.append(
            left.pop(pick(tried[-1].transition.next_state, np.array([step.transition.action for step in left])))
        )
    spent = np.mean([max(step.seconds, current.seconds * step.failed) for step in tried[1:]])
    return np.array([min(step.seconds for step in tried if not step.failed), spent]) / finished[0].seconds


def play_deepcat(agent, candidates, threshold=PAPER.twin_q.threshold):
    agent = copy.deepcopy(agent)
    return play(candidates, partial(screened, agent.td3, threshold=threshold), agent.fine_tune)


def play_peers(history, candidates, seed):
    ddpg, rng = trained(history, seed, learner=CDBTune), np.random.default_rng(seed)
    process = OtterTune(
        *map(np.array, zip(*((s.transition.action, s.transition.reward) for s in history), strict=True))
    )
    return {
        "cdbtune": play(
            candidates,
            lambda state, actions: int(np.linalg.norm(actions - ddpg.act(state), axis=1).argmin()),
            lambda transition: ddpg.train([transition], PAPER.updates_per_step),
        ),
        "ottertune": play(
            candidates, lambda _, actions: process.pick(actions), lambda t: process.tell(t.action, t.reward)
        ),
        "random": play(candidates, lambda _, actions: int(rng.integers(len(actions))), lambda _: None),
    }


def workload_case(data, task, seed):
    tasks = tasks_of(data / "deepcat.csv")
    history, candidates = split(tasks[task], seed)
    results = play_peers(history, candidates, seed)
    # With no run in the high pool, replay is uniform.
    agents = {"rdper": trained(history, seed, 0), "uniform": trained(history, seed, 0, reward_threshold=np.inf)}
    for (name, agent), updates in product(agents.items(), CHECKPOINTS):
        agent.train([], updates - agent.td3.updates)
        results[f"{name} {updates}"] = play_deepcat(agent, candidates, NO_TWIN_Q)
        if (name, updates) == ("rdper", UPDATES):
            usual = copy.deepcopy(agent)
    results |= {f"threshold {q}": play_deepcat(usual, candidates, q) for q in THRESHOLDS}
    results["deepcat"] = results[f"beta {PAPER.high_share}"] = results[f"threshold {PAPER.twin_q.threshold}"]
    results["no twin-q"] = results[f"rdper {UPDATES}"]
    for beta in set(BETAS) - {PAPER.high_share}:
        results[f"beta {beta}"] = play_deepcat(trained(history, seed, high_share=beta), candidates)
    results["no load"] = play_deepcat(trained(without_load(history), seed), without_load(candidates))
    others = [play_deepcat(usual, split(steps, seed)[1]) for other, steps in tasks.items() if other != task]
    return results | {"another workload": np.exp(np.log(others).mean(axis=0))}


def cluster_case(data, task, seed):
    """The tuners train on the same input on the other clusters, without any run that has a candidate's settings."""
    tasks = tasks_of(data / "mftune-tpch.csv")
    candidates = split(tasks[task], seed)[0]
    taken = {step.transition.action.tobytes() for step in candidates}
    elsewhere = [step for other, steps in tasks.items() if other != task and other[1] == task[1] for step in steps]
    history = split([step for step in elsewhere if step.transition.action.tobytes() not in taken], seed)
    history = history[0] + history[1]
    return play_peers(history, candidates, seed) | {"deepcat": play_deepcat(trained(history, seed), candidates)}


def one_thread():
    torch.set_num_threads(1)
    threadpool_limits(1)


def report(title, cases):
    """Prints each tuner's figures, and returns their logarithms as {name: [case, found or spent]}."""
    logs = {name: np.log([case[name] for case in cases]) for name in sorted(cases[0])}
    print(f"{title}: regret and overspend, with standard errors, over {len(cases)} tunings")
    for name, values in logs.items():
        means, errors = np.expm1(values.mean(axis=0)), values.std(axis=0, ddof=1) / len(values) ** 0.5
        print(f"  {name:18}", *(f"{mean:7.1%} ±{error:5.1%}" for mean, error in zip(means, errors, strict=True)))
    return logs


def ratio(logs, over, under, column=0):
    differences = logs[over][:, column] - logs[under][:, column]
    return [round(float(x), 3) for x in (np.exp(differences.mean()), differences.std(ddof=1) / len(differences) ** 0.5)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of deepcat.csv and mftune-tpch.csv")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--processes", type=int)
    parser.add_argument("--plot", type=Path)
    args = parser.parse_args()
    with ProcessPoolExecutor(args.processes, get_context("spawn"), one_thread) as pool:

        def run(case, tasks):
            return list(pool.map(partial(case, args.data), *zip(*product(tasks, range(args.seeds)), strict=True)))

        logs = report("Workloads", run(workload_case, tasks_of(args.data / "deepcat.csv")))
        moved = report("Clusters", run(cluster_case, tasks_of(args.data / "mftune-tpch.csv")))
    curves = {name: np.exp([logs[f"{name} {n}"][:, 0].mean() for n in CHECKPOINTS]) for name in ("rdper", "uniform")}
    # Both count as converged when they come near the best result that uniform replay ever reaches.
    reached = {name: np.flatnonzero(curve <= CONVERGED * curves["uniform"].min()) for name, curve in curves.items()}
    if args.plot:
        regrets = {name: 100 * (curve - 1) for name, curve in curves.items()}
        plots.save(args.plot, {"Replay memories, with no Twin-Q": regrets}, "Offline updates", "Regret, %", CHECKPOINTS)
    figures = {
        "updates_to_converge": {name: CHECKPOINTS[at[0]] if len(at) else None for name, at in reached.items()},
        "twin_q_tuning_time": ratio(logs, "deepcat", "no twin-q", 1),
        "over_cdbtune": ratio(logs, "cdbtune", "deepcat"),
        "over_ottertune": ratio(logs, "ottertune", "deepcat"),
        "another_workload": ratio(logs, "another workload", "deepcat"),
        "without_load": ratio(logs, "no load", "deepcat"),
        "other_cluster_over": {name: ratio(moved, name, "deepcat") for name in ("cdbtune", "ottertune", "random")},
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
